#pragma once

#include <string_view>

#include "storage/base/bytes.h"
#include "storage/crypto/locked_key.h"

namespace cipherfs {

using VerifyingKey = FixedBytes<struct VerifyingKeyTag, 32>;
using Signature = FixedBytes<struct SignatureTag, 64>;

// An Ed25519 key pair. Thread-safe.
class SigningKey {
 public:
  explicit SigningKey(const SecretKey& seed);

  const VerifyingKey& public_key() const { return public_key_; }
  Signature Sign(std::string_view message) const;

 private:
  friend class TlsContext;

  LockedKey seed_;
  VerifyingKey public_key_;
};

[[nodiscard]] bool IsSignedBy(const VerifyingKey& key, std::string_view message,
                              const Signature& signature);

}  // namespace cipherfs
