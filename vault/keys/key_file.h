#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/argon2id.h"
#include "storage/crypto/key_wrap.h"
#include "storage/crypto/random.h"
#include "storage/crypto/sha256.h"
#include "vault/keys/password.h"

namespace cipherfs {

// Holds the device key, from which all of a device's own keys derive, in slots that a password or
// the recovery key opens.
//
//   preamble | pb::KeyFile | authenticator (32) | SHA-256 of all before (32)
//
// The checksum tells damage from a wrong password. The authenticator, which takes the device key,
// exposes a deliberate change.
class KeyFile {
 public:
  static constexpr std::string_view kMagic = "CIPHERFS";
  static constexpr size_t kMaxBytes = 64 * kKiB;
  static constexpr int kMaxPasswordSlots = 4;

  static StatusOr<KeyFile> Create(const Digest& vault_id, const SecretKey& device_key,
                                  const Password& password, const Argon2Cost& cost,
                                  const RecipientKey& recovery, Random& random);
  // Fails with Damage, or with NewerFormat if the checksum holds.
  static StatusOr<KeyFile> Parse(std::string_view bytes);

  // The device key. Fails with kWrongPassword, or with Damage if the file is not authentic.
  StatusOr<SecretKey> Open(const Password& password) const;
  StatusOr<SecretKey> Open(const AgreementKey& recovery) const;
  bool IsAuthentic(const SecretKey& device_key) const;

  // The next generation, which `password` opens and no earlier password does.
  StatusOr<KeyFile> WithPassword(const SecretKey& device_key, const Password& password,
                                 Random& random) const;

  const std::string& bytes() const { return bytes_; }
  const Digest& vault_id() const { return vault_id_; }
  uint64_t generation() const { return generation_; }

 private:
  struct PasswordSlot {
    std::string salt;
    Argon2Cost cost;
    SealedKey sealed;
  };

  KeyFile() = default;
  // Leaves one password slot, and makes bytes() match.
  Status SetPassword(const SecretKey& device_key, const Password& password, const Argon2Cost& cost,
                     Random& random);
  StatusOr<SecretKey> IfAuthentic(const SecretKey& device_key) const;

  std::string bytes_;
  Digest vault_id_;
  uint64_t generation_ = 1;
  std::vector<PasswordSlot> password_slots_;
  WrappedKey recovery_slot_;
};

}  // namespace cipherfs
