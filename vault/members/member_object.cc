#include "vault/members/member_object.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "storage/crypto/kdf.h"
#include "vault/keys/envelope.h"
#include "vault/members/member_object.pb.h"
#include "vault/parse_message.h"

namespace cipherfs {
namespace {

using Message = pb::MemberObject;

void Encode(const PublicKeys& keys, Message::Keys& out) {
  out.set_signing(std::string(keys.signing.view()));
  out.set_agreement(std::string(keys.agreement.view()));
}

void Encode(const UnknownKind& /*content*/, Message& /*out*/) {}

void Encode(const FirstRecord& record, Message& out) {
  out.clear_author();
  Encode(record.recovery, *out.mutable_first_record()->mutable_recovery());
}

void Encode(const Grant& grant, Message& out) {
  Message::Grant& stored = *out.mutable_grant();
  Encode(grant.device, *stored.mutable_device());
  stored.set_role(static_cast<uint32_t>(grant.role));
  stored.set_name_epoch(std::string(grant.name.epoch.view()));
  stored.set_name_salt(grant.name.salt);
  stored.set_sealed_name(std::string(grant.name.ciphertext.view()));
  for (const Digest& tip : grant.frontier) stored.add_frontier(std::string(tip.view()));
}

void Encode(const Epoch& epoch, Message& out) {
  Message::Epoch& stored = *out.mutable_epoch();
  stored.set_id(std::string(epoch.id.view()));
  for (const auto& [member, wrapped] : epoch.wraps) {
    Message::Epoch::Wrap& wrap = *stored.add_wraps();
    wrap.set_member(std::string(member.view()));
    wrap.set_wrapped_key(std::string(wrapped.view()));
  }
  for (const auto& [id, sealed] : epoch.carried) {
    Message::Epoch::Carried& carried = *stored.add_carried();
    carried.set_id(std::string(id.view()));
    carried.set_sealed_key(std::string(sealed.view()));
  }
  for (const Digest& known : epoch.revocations) stored.add_revocations(std::string(known.view()));
}

void Encode(const Revocation& revocation, Message& out) {
  Message::Revocation& stored = *out.mutable_revocation();
  Encode(revocation.device, *stored.mutable_device());
  for (const Digest& object : revocation.kept) stored.add_kept(std::string(object.view()));
  for (const Digest& tip : revocation.frontier) stored.add_frontier(std::string(tip.view()));
}

bool Decode(const Message::Keys& stored, PublicKeys& keys) {
  return ReadField(stored.signing(), keys.signing) && ReadField(stored.agreement(), keys.agreement);
}

bool Decode(const Message::Grant& stored, Grant& grant) {
  if (stored.role() < static_cast<uint32_t>(Role::kReader) ||
      stored.role() > static_cast<uint32_t>(Role::kAdmin)) {
    return false;
  }
  grant.role = static_cast<Role>(stored.role());
  grant.name.salt = stored.name_salt();
  return Decode(stored.device(), grant.device) && grant.name.salt.size() == kSaltBytes &&
         ReadField(stored.name_epoch(), grant.name.epoch) &&
         ReadField(stored.sealed_name(), grant.name.ciphertext) &&
         ReadFields(stored.frontier(), grant.frontier);
}

bool Decode(const Message::Epoch& stored, Epoch& epoch) {
  for (const Message::Epoch::Wrap& wrap : stored.wraps()) {
    Digest member;
    if (!ReadField(wrap.member(), member) || epoch.wraps.contains(member) ||
        !ReadField(wrap.wrapped_key(), epoch.wraps[member])) {
      return false;
    }
  }
  for (const Message::Epoch::Carried& carried : stored.carried()) {
    EpochId id;
    if (!ReadField(carried.id(), id) || epoch.carried.contains(id) ||
        !ReadField(carried.sealed_key(), epoch.carried[id])) {
      return false;
    }
  }
  return ReadField(stored.id(), epoch.id) && ReadFields(stored.revocations(), epoch.revocations) &&
         std::ranges::is_sorted(epoch.revocations);
}

bool Decode(const Message::Revocation& stored, Revocation& revocation) {
  return Decode(stored.device(), revocation.device) && ReadFields(stored.kept(), revocation.kept) &&
         std::ranges::is_sorted(revocation.kept) &&
         ReadFields(stored.frontier(), revocation.frontier);
}

bool Decode(const Message& stored, MemberObject& object) {
  if (stored.has_first_record()) {
    return stored.author().empty() &&
           Decode(stored.first_record().recovery(), object.content.emplace<FirstRecord>().recovery);
  }
  if (!ReadField(stored.author(), object.author)) return false;
  if (stored.has_grant()) return Decode(stored.grant(), object.content.emplace<Grant>());
  if (stored.has_epoch()) return Decode(stored.epoch(), object.content.emplace<Epoch>());
  if (stored.has_revocation())
    return Decode(stored.revocation(), object.content.emplace<Revocation>());
  return true;
}

}  // namespace

StatusOr<Role> ParseRole(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(std::string(name));
  for (const Role role : {Role::kReader, Role::kWriter, Role::kAdmin}) {
    if (NameOf(role) == lower) return role;
  }
  return Fail(Failure::kBadInput,
              "'" + std::string(name) + "' is not a role; choose admin, writer or reader");
}

std::string_view NameOf(Role role) {
  if (role == Role::kAdmin) return "admin";
  return role == Role::kWriter ? "writer" : "reader";
}

StatusOr<MemberObject> MemberObject::Parse(std::string_view bytes) {
  if (bytes.size() > kMaxBytes) return Damage("it is too long");
  CFS_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes, kMagic, Signature::kSize));
  Message message;
  MemberObject object;
  if (!ParseMessage(body, message) || !Decode(message, object)) return Damage("it is malformed");
  return object;
}

std::string MemberObject::Sign(const SigningKey& author_key) const {
  Message message;
  message.set_author(std::string(author.view()));
  std::visit([&](const auto& kind) { Encode(kind, message); }, content);
  std::string bytes = Preamble(kMagic) + message.SerializeAsString();
  AppendSignature(author_key, bytes);
  return bytes;
}

MemberObjects ByDigest(std::span<const std::string> objects) {
  MemberObjects by_digest;
  for (const std::string& bytes : objects) by_digest.try_emplace(Sha256::Of(bytes), bytes);
  return by_digest;
}

std::optional<FirstRecord> OpenFirstRecord(std::string_view bytes) {
  const StatusOr<MemberObject> object = MemberObject::Parse(bytes);
  const FirstRecord* record = object.ok() ? std::get_if<FirstRecord>(&object->content) : nullptr;
  if (record == nullptr || !EndsWithSignatureOf(record->recovery.signing, bytes)) {
    return std::nullopt;
  }
  return *record;
}

}  // namespace cipherfs
