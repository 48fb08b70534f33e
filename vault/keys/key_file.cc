#include "vault/keys/key_file.h"

#include <absl/strings/ascii.h>

#include <optional>
#include <utility>

#include "storage/crypto/kdf.h"
#include "vault/keys/envelope.h"
#include "vault/keys/key_file.pb.h"
#include "vault/parse_message.h"

namespace cipherfs {
namespace {

constexpr size_t kTrailerBytes = SecretKey::kSize + Digest::kSize;
constexpr std::string_view kSlotContext = "cipherfs device key";

SecretKey Authenticator(const SecretKey& device_key, std::string_view content) {
  return DeriveKey(device_key, Sha256::Of(content).view(), "cipherfs key file authenticator");
}

bool EndsWithChecksum(std::string_view bytes) {
  if (bytes.size() < Digest::kSize) return false;
  const Digest checksum = Sha256::Of(bytes.substr(0, bytes.size() - Digest::kSize));
  return bytes.ends_with(checksum.view());
}

}  // namespace

StatusOr<KeyFile> KeyFile::Create(const Digest& vault_id, const SecretKey& device_key,
                                  const Password& password, const Argon2Cost& cost,
                                  const RecipientKey& recovery, Random& random) {
  KeyFile file;
  file.vault_id_ = vault_id;
  CFS_ASSIGN_OR_RETURN(file.recovery_slot_, WrapKey(device_key, recovery, kSlotContext, random));
  CFS_RETURN_IF_ERROR(file.SetPassword(device_key, password, cost, random));
  return file;
}

StatusOr<KeyFile> KeyFile::Parse(std::string_view bytes) {
  if (bytes.size() > kMaxBytes || !EndsWithChecksum(bytes)) return Damage("it fails its checksum");
  CFS_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes, kMagic, kTrailerBytes));
  pb::KeyFile message;
  KeyFile file;
  if (!ParseMessage(body, message) || !ReadField(message.vault_id(), file.vault_id_) ||
      !ReadField(message.recovery_slot(), file.recovery_slot_) ||
      message.password_slots().empty() || message.password_slots_size() > kMaxPasswordSlots) {
    return Damage("it is malformed");
  }
  for (const pb::KeyFile::PasswordSlot& stored : message.password_slots()) {
    PasswordSlot slot{
        .salt = stored.salt(),
        .cost = {
            .memory_kib = stored.memory_kib(), .passes = stored.passes(), .lanes = stored.lanes()}};
    if (slot.salt.size() != kSaltBytes || !slot.cost.IsWithinLimits() ||
        !ReadField(stored.sealed_key(), slot.sealed)) {
      return Damage("a password slot is malformed or its cost is out of range");
    }
    file.password_slots_.push_back(std::move(slot));
  }
  file.generation_ = message.generation();
  file.bytes_ = bytes;
  return file;
}

StatusOr<SecretKey> KeyFile::Open(const Password& password) const {
  for (const PasswordSlot& slot : password_slots_) {
    CFS_ASSIGN_OR_RETURN(const SecretKey stretched,
                         StretchPassword(password.Reveal(), slot.salt, slot.cost));
    if (const auto key = OpenKey(slot.sealed, stretched, kSlotContext)) return IfAuthentic(*key);
  }
  const absl::string_view typed = ToAbsl(password.Reveal());
  if (absl::StripAsciiWhitespace(typed).size() != typed.size()) {
    return Fail(Failure::kWrongPassword,
                "wrong password; it starts or ends with white space, which counts");
  }
  return Fail(Failure::kWrongPassword,
              "wrong password; try again, or reset it with 'cipherfs passwd VAULT "
              "--recovery-key-file FILE'");
}

StatusOr<SecretKey> KeyFile::Open(const AgreementKey& recovery) const {
  if (const auto key = recovery.Unwrap(recovery_slot_, kSlotContext)) return IfAuthentic(*key);
  return Fail(Failure::kWrongPassword,
              "wrong recovery key: it belongs to another vault; use the one made with this vault");
}

bool KeyFile::IsAuthentic(const SecretKey& device_key) const {
  const std::string_view bytes = bytes_;
  const std::string_view content = bytes.substr(0, bytes.size() - kTrailerBytes);
  return Authenticator(device_key, content).Matches(bytes.substr(content.size(), SecretKey::kSize));
}

StatusOr<KeyFile> KeyFile::WithPassword(const SecretKey& device_key, const Password& password,
                                        Random& random) const {
  KeyFile next = *this;
  ++next.generation_;
  CFS_RETURN_IF_ERROR(next.SetPassword(device_key, password, password_slots_.front().cost, random));
  return next;
}

Status KeyFile::SetPassword(const SecretKey& device_key, const Password& password,
                            const Argon2Cost& cost, Random& random) {
  const std::string salt = random.NewSalt();
  CFS_ASSIGN_OR_RETURN(const SecretKey stretched, StretchPassword(password.Reveal(), salt, cost));
  const SealedKey sealed = SealKey(device_key, stretched, kSlotContext);
  password_slots_ = {{.salt = salt, .cost = cost, .sealed = sealed}};

  pb::KeyFile message;
  message.set_vault_id(std::string(vault_id_.view()));
  message.set_generation(generation_);
  message.set_recovery_slot(std::string(recovery_slot_.view()));
  pb::KeyFile::PasswordSlot& slot = *message.add_password_slots();
  slot.set_salt(salt);
  slot.set_memory_kib(cost.memory_kib);
  slot.set_passes(cost.passes);
  slot.set_lanes(cost.lanes);
  slot.set_sealed_key(std::string(sealed.view()));

  bytes_ = Preamble(kMagic) + message.SerializeAsString();
  bytes_ += Authenticator(device_key, bytes_).Reveal();
  bytes_ += Sha256::Of(bytes_).view();
  return Ok();
}

StatusOr<SecretKey> KeyFile::IfAuthentic(const SecretKey& device_key) const {
  if (IsAuthentic(device_key)) return device_key;
  return Damage("the key file has been altered; restore it from a backup");
}

}  // namespace cipherfs
