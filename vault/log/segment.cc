#include "vault/log/segment.h"

#include <absl/strings/str_cat.h>
#include <zstd.h>

#include <utility>

#include "storage/crypto/aead.h"
#include "storage/crypto/kdf.h"
#include "vault/keys/envelope.h"
#include "vault/log/segment.pb.h"
#include "vault/members/membership.h"
#include "vault/members/not_yet.h"
#include "vault/parse_message.h"

namespace cipherfs {
namespace {

constexpr int kCompressionLevel = 1;
constexpr size_t kFixedBytes = kSaltBytes + sizeof(uint32_t);

static_assert(kPreambleBytes + kFixedBytes + kMaxSegmentHeaderBytes +
                  ZSTD_COMPRESSBOUND(kMaxSegmentPayloadBytes) + Aead::kTagBytes +
                  Signature::kSize <=
              kMaxSegmentBytes);

struct Parts {
  SegmentHeader header;
  std::string_view salt;
  std::string_view associated;
  std::string_view sealed;
};

StatusOr<Parts> Split(std::string_view bytes) {
  if (bytes.size() > kMaxSegmentBytes) return Damage("it is too long");
  CFS_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes, kSegmentMagic, Signature::kSize));
  if (body.size() < kFixedBytes) return Damage("it is cut short");
  const size_t header_bytes = LoadBigEndian<uint32_t>(&body[kSaltBytes]);
  if (body.size() - kFixedBytes < header_bytes + Aead::kTagBytes) return Damage("it is cut short");
  CFS_ASSIGN_OR_RETURN(SegmentHeader header,
                       SegmentHeader::Decode(body.substr(kFixedBytes, header_bytes)));
  return Parts{.header = std::move(header),
               .salt = body.substr(0, kSaltBytes),
               .associated = bytes.substr(0, kPreambleBytes + kFixedBytes + header_bytes),
               .sealed = body.substr(kFixedBytes + header_bytes)};
}

Aead SegmentCipher(const SecretKey& epoch_key, std::string_view salt) {
  return Aead(DeriveKey(epoch_key, salt, "cipherfs segment"));
}

StatusOr<std::string> Decompress(std::string_view frame) {
  // zstd's values for "unknown" and "invalid" are past the limit too.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxSegmentPayloadBytes) return Damage("its payload states no acceptable size");
  std::string payload(size, '\0');
  if (ZSTD_decompress(payload.data(), payload.size(), frame.data(), frame.size()) != size) {
    return Damage("its payload does not decompress");
  }
  return payload;
}

}  // namespace

StatusOr<SegmentHeader> SegmentHeader::Decode(std::string_view bytes) {
  pb::SegmentHeader message;
  SegmentHeader header;
  if (bytes.size() > kMaxSegmentHeaderBytes || !ParseMessage(bytes, message) ||
      !ReadField(message.grant(), header.grant) || !ReadField(message.epoch(), header.epoch) ||
      !ReadFields(message.frontier(), header.frontier) ||
      !ReadFields(message.abandoned(), header.abandoned) ||
      (message.has_vault_id() && !ReadField(message.vault_id(), header.vault_id.emplace())) ||
      message.has_previous() != (message.sequence() > 0) ||
      (message.has_previous() && !ReadField(message.previous(), header.previous.emplace()))) {
    return Damage("its header is malformed");
  }
  header.log = message.log();
  header.sequence = message.sequence();
  header.depth = message.depth();
  return header;
}

std::string SegmentHeader::Encode() const {
  pb::SegmentHeader message;
  message.set_grant(std::string(grant.view()));
  message.set_epoch(std::string(epoch.view()));
  message.set_log(log);
  message.set_sequence(sequence);
  if (previous) message.set_previous(std::string(previous->view()));
  for (const Digest& tip : frontier) message.add_frontier(std::string(tip.view()));
  message.set_depth(depth);
  if (vault_id) message.set_vault_id(std::string(vault_id->view()));
  for (const Digest& lost : abandoned) message.add_abandoned(std::string(lost.view()));
  return message.SerializeAsString();
}

std::vector<Digest> SegmentHeader::Dependencies() const {
  std::vector<Digest> dependencies = frontier;
  if (previous) dependencies.push_back(*previous);
  return dependencies;
}

StatusOr<std::string> SealSegment(const SegmentHeader& header, std::string_view payload,
                                  const SecretKey& epoch_key, const SigningKey& writer,
                                  Random& random) {
  const std::string encoded = header.Encode();
  if (payload.size() > kMaxSegmentPayloadBytes || encoded.size() > kMaxSegmentHeaderBytes) {
    return Fail(Failure::kBadInput,
                absl::StrCat("a segment cannot hold ", payload.size(), " bytes of records after ",
                             header.frontier.size() + header.abandoned.size(), " other segments"));
  }
  const std::string salt = random.NewSalt();
  std::string bytes = Preamble(kSegmentMagic) + salt;
  AppendBigEndian(static_cast<uint32_t>(encoded.size()), bytes);
  bytes += encoded;

  const size_t start = bytes.size();
  const size_t room = ZSTD_compressBound(payload.size());
  bytes.resize(start + room + Aead::kTagBytes + Signature::kSize);
  char* frame = &bytes[start];
  const size_t frame_bytes =
      ZSTD_compress(frame, room, payload.data(), payload.size(), kCompressionLevel);
  if (ZSTD_isError(frame_bytes) != 0) {
    return Fail(Failure::kOther,
                absl::StrCat("cannot compress a segment: ", ZSTD_getErrorName(frame_bytes)));
  }
  SegmentCipher(epoch_key, salt).Seal({}, {bytes.data(), start}, {frame, frame_bytes}, frame);
  bytes.resize(start + frame_bytes + Aead::kTagBytes);
  AppendSignature(writer, bytes);
  return bytes;
}

StatusOr<SegmentHeader> ParseSegmentHeader(std::string_view bytes) {
  CFS_ASSIGN_OR_RETURN(Parts parts, Split(bytes));
  return std::move(parts.header);
}

StatusOr<Segment> OpenSegment(std::string_view bytes, const Membership& membership) {
  CFS_ASSIGN_OR_RETURN(Parts parts, Split(bytes));
  if (parts.header.vault_id && *parts.header.vault_id != membership.vault_id()) {
    return Fail(Failure::kNotPermitted, "it is another vault's");
  }
  CFS_RETURN_IF_ERROR(membership.CheckSigned(bytes, parts.header.grant, Role::kWriter));
  const SecretKey* epoch_key = membership.epochs().KeyOf(parts.header.epoch);
  if (epoch_key == nullptr) return NotYet(Damage("this device lacks the key of its epoch"));
  std::string frame(parts.sealed.size() - Aead::kTagBytes, '\0');
  if (!SegmentCipher(*epoch_key, parts.salt)
           .Open({}, parts.associated, parts.sealed, frame.data())) {
    return Damage("its payload fails authentication");
  }
  CFS_ASSIGN_OR_RETURN(std::string payload, Decompress(frame));
  return Segment{.header = std::move(parts.header), .payload = std::move(payload)};
}

}  // namespace cipherfs
