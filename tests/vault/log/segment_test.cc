#include "vault/log/segment.h"

#include <gmock/gmock.h>
#include <zstd.h>

#include "storage/crypto/aead.h"
#include "tests/support/failure_checks.h"
#include "tests/support/status_checks.h"
#include "tests/vault/members/founded_vault.h"
#include "vault/keys/envelope.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

std::string Compress(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
  return frame;
}

class SegmentTest : public testing::Test {
 protected:
  StatusOr<std::string> Seal(std::string_view payload, const Identity& writer) {
    return SealSegment(header_, payload, vault_.epoch_key, writer.signing, vault_.random);
  }
  // Follows the documented layout without SealSegment, so that `frame` can be anything.
  std::string Assemble(std::string_view frame) {
    const std::string salt = vault_.random.NewSalt();
    std::string bytes = std::string("CFSSEGMT\0\0\0\1", 12) + salt;
    AppendBigEndian(static_cast<uint32_t>(header_.Encode().size()), bytes);
    bytes += header_.Encode();
    std::string sealed(frame.size() + Aead::kTagBytes, '\0');
    Aead(DeriveKey(vault_.epoch_key, salt, "cipherfs segment"))
        .Seal({}, bytes, frame, sealed.data());
    bytes += sealed;
    AppendSignature(vault_.device.signing, bytes);
    return bytes;
  }
  Status Verdict(std::string_view bytes) const {
    return OpenSegment(bytes, vault_.View()).status();
  }

  FoundedVault vault_{1};
  SegmentHeader header_{.grant = vault_.device_grant,
                        .epoch = vault_.epoch,
                        .log = 7,
                        .sequence = 2,
                        .previous = Sha256::Of("previous"),
                        .frontier = {Sha256::Of("one"), Sha256::Of("two")},
                        .depth = 9,
                        .abandoned = {Sha256::Of("lost")}};
};

TEST_F(SegmentTest, OpensAloneAtEverySizeUpToTheLimit) {
  for (const size_t size : {size_t{0}, size_t{1}, kMaxSegmentPayloadBytes}) {
    const std::string payload = vault_.random.Bytes(size);
    ASSERT_OK_AND_ASSIGN(const std::string bytes, Seal(payload, vault_.device));
    EXPECT_LE(bytes.size(), kMaxSegmentBytes);
    ASSERT_OK_AND_ASSIGN(const Segment segment, OpenSegment(bytes, vault_.View()));
    EXPECT_EQ(segment.header, header_);
    EXPECT_TRUE(segment.payload == payload);
  }
  EXPECT_EQ(FailureOf(Seal(std::string(kMaxSegmentPayloadBytes + 1, 'x'), vault_.device).status()),
            Failure::kBadInput);
}

TEST_F(SegmentTest, IsCompressedAndEncryptedUnderAKeyOfItsOwn) {
  const std::string secret = vault_.random.Bytes(64);
  const std::string payload = secret + std::string(kMiB, 'x');
  const std::string first = *Seal(payload, vault_.device);
  const std::string second = *Seal(payload, vault_.device);
  EXPECT_LT(first.size(), kKiB);
  EXPECT_EQ(first.find(secret), std::string::npos);
  EXPECT_EQ(second.find(first.substr(first.size() - Signature::kSize - 32, 16)), std::string::npos);
}

TEST_F(SegmentTest, NoFlipOrCutOpens) {
  const std::string bytes = *Seal("records", vault_.device);
  const Membership membership = vault_.View();
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= '\x80';
    EXPECT_TRUE(IsRejectedAsTampered(OpenSegment(flipped, membership))) << i;
    EXPECT_TRUE(FailsWith(OpenSegment(bytes.substr(0, i), membership), Failure::kDamage)) << i;
  }
}

TEST_F(SegmentTest, HoldingTheEpochKeyIsNotEnoughToWrite) {
  const Identity other(vault_.random.NewKey());
  EXPECT_THAT(MessageOf(Verdict(*Seal("records", other))), HasSubstr("signature"));
  header_.grant = vault_.AddGrant(other, Role::kWriter, vault_.device_grant, other);
  EXPECT_THAT(MessageOf(Verdict(*Seal("records", other))), HasSubstr("not a member"));
  header_.grant = vault_.AddGrant(other, Role::kReader, vault_.device_grant, vault_.device);
  EXPECT_THAT(MessageOf(Verdict(*Seal("records", other))), HasSubstr("role"));
  header_.grant = vault_.AddGrant(other, Role::kWriter, vault_.device_grant, vault_.device);
  EXPECT_OK(Verdict(*Seal("records", other)));
}

TEST_F(SegmentTest, NeedsAKnownEpochAndALinkToItsPrevious) {
  header_.epoch = {};
  EXPECT_THAT(MessageOf(Verdict(*Seal("records", vault_.device))), HasSubstr("epoch"));
  header_.previous.reset();
  EXPECT_THAT(MessageOf(Verdict(*Seal("records", vault_.device))), HasSubstr("malformed"));
}

TEST_F(SegmentTest, DecompressionIsBoundedEvenForAWriter) {
  const std::string frame = Compress("records");
  EXPECT_EQ(OpenSegment(Assemble(frame), vault_.View()).value().payload, "records");
  for (const std::string& bad :
       {Compress(std::string(kMaxSegmentPayloadBytes + 1, '\0')), frame + frame,
        frame.substr(0, frame.size() - 1), std::string("not zstd"), std::string()}) {
    EXPECT_EQ(FailureOf(Verdict(Assemble(bad))), Failure::kDamage);
  }
}

}  // namespace
}  // namespace cipherfs
