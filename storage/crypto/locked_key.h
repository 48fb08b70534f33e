#pragma once

#include <memory>

#include "storage/crypto/secret.h"

namespace cipherfs {

// A long-lived key in a page of its own, which core dumps leave out and which stays in RAM as far
// as RLIMIT_MEMLOCK allows. Wiped when it dies.
class LockedKey {
 public:
  explicit LockedKey(const SecretKey& key);

  const SecretKey& get() const { return *key_; }

 private:
  std::unique_ptr<SecretKey, void (*)(SecretKey*)> key_;
};

// A child does not inherit memory locks: a daemon calls this once it has forked.
void RelockKeysAfterFork();

}  // namespace cipherfs
