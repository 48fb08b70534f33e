#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/aead.h"
#include "storage/crypto/random.h"
#include "vault/members/epoch.h"

namespace cipherfs {

inline constexpr size_t kMaxDeviceNameBytes = 64;

// A device's name becomes part of file names, so it is UTF-8 with no slash or control character.
Status CheckDeviceName(std::string_view name);

// A device's name under an epoch's key, padded so that not even its length shows.
struct SealedName {
  static StatusOr<SealedName> Seal(std::string_view name, const SecretKey& epoch_key,
                                   Random& random);
  StatusOr<std::string> Open(const SecretKey& epoch_key) const;

  EpochId epoch;
  std::string salt;
  FixedBytes<SealedName, kMaxDeviceNameBytes + Aead::kTagBytes> ciphertext;
};

}  // namespace cipherfs
