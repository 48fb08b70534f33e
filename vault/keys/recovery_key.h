#pragma once

#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/secret.h"
#include "vault/keys/identity.h"

namespace cipherfs {

// The secret that a vault's owner keeps on paper.
class RecoveryKey {
 public:
  explicit RecoveryKey(const SecretKey& secret) : secret_(secret) {}

  // Ignores case, white space, dashes and a byte-order mark, and reads O as 0 and I or L as 1.
  // Anything else that differs from Text() is kBadInput, naming the cause.
  static StatusOr<RecoveryKey> Parse(std::string_view text);
  // 14 groups of 4 letters and digits, joined by dashes, with no line ending.
  SecretBytes Text() const;

  Identity DeriveIdentity() const { return Identity(secret_); }

 private:
  SecretKey secret_;
};

}  // namespace cipherfs
