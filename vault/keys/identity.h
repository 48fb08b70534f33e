#pragma once

#include "storage/crypto/kdf.h"
#include "storage/crypto/key_wrap.h"
#include "storage/crypto/signature.h"

namespace cipherfs {

struct PublicKeys {
  VerifyingKey signing;
  RecipientKey agreement;

  friend bool operator==(const PublicKeys&, const PublicKeys&) = default;
};

// The two key pairs of a member: a device, or the recovery key.
struct Identity {
  explicit Identity(const SecretKey& root)
      : signing(DeriveKey(root, {}, "cipherfs signing key")),
        agreement(DeriveKey(root, {}, "cipherfs agreement key")) {}

  PublicKeys public_keys() const {
    return {.signing = signing.public_key(), .agreement = agreement.public_key()};
  }

  SigningKey signing;
  AgreementKey agreement;
};

// Protects what never leaves a device.
inline SecretKey LocalKeyOf(const SecretKey& device_key) {
  return DeriveKey(device_key, {}, "cipherfs local key");
}

}  // namespace cipherfs
