#pragma once

#include "storage/base/bytes.h"
#include "storage/crypto/kdf.h"
#include "storage/crypto/secret.h"

namespace cipherfs {

// Names an epoch by a hash of its key, so every recipient can tell that it got the same key.
using EpochId = FixedBytes<struct EpochIdTag, SecretKey::kSize>;

inline EpochId EpochIdOf(const SecretKey& epoch_key) {
  EpochId id;
  DeriveKey(epoch_key, {}, "cipherfs epoch id").Reveal().copy(id.bytes.data(), EpochId::kSize);
  return id;
}

}  // namespace cipherfs
