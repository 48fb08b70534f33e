#pragma once

#include <optional>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "storage/crypto/locked_key.h"
#include "storage/crypto/random.h"

namespace cipherfs {

using RecipientKey = FixedBytes<struct RecipientKeyTag, 32>;

// A key under another key: 32 bytes of AES-256-GCM ciphertext, then the tag.
using SealedKey = FixedBytes<struct SealedKeyTag, 48>;
// A key for one recipient: a one-time X25519 public key, then a SealedKey under
// HKDF(shared secret, salt = one-time public key + recipient's public key).
using WrappedKey = FixedBytes<struct WrappedKeyTag, RecipientKey::kSize + SealedKey::kSize>;

// `single_use_key` must seal nothing else. Opening takes the same `context`.
SealedKey SealKey(const SecretKey& key, const SecretKey& single_use_key, std::string_view context);
std::optional<SecretKey> OpenKey(const SealedKey& sealed, const SecretKey& single_use_key,
                                 std::string_view context);

// Anyone can wrap a key, so the result says nothing of its sender. Fails only for a `recipient` of
// small order, which no honest key pair has.
StatusOr<WrappedKey> WrapKey(const SecretKey& key, const RecipientKey& recipient,
                             std::string_view context, Random& random);

// An X25519 key pair. Thread-safe.
class AgreementKey {
 public:
  explicit AgreementKey(const SecretKey& secret);

  const RecipientKey& public_key() const { return public_key_; }
  // The raw shared secret; empty if `peer` has small order.
  std::optional<SecretKey> Agree(const RecipientKey& peer) const;
  // Empty unless `wrapped` was made for this key and `context`.
  std::optional<SecretKey> Unwrap(const WrappedKey& wrapped, std::string_view context) const;

 private:
  LockedKey secret_;
  RecipientKey public_key_;
};

}  // namespace cipherfs
