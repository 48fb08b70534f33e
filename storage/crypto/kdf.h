#pragma once

#include <string_view>

#include "storage/crypto/secret.h"

namespace cipherfs {

inline constexpr size_t kSaltBytes = 32;

// HKDF-SHA-256. `purpose` is its info string and keeps the uses of one key apart.
SecretKey DeriveKey(const SecretKey& key, std::string_view salt, std::string_view purpose);
// The same, from key material of any length but zero.
SecretKey DeriveKeyFromBytes(std::string_view material, std::string_view salt,
                             std::string_view purpose);

}  // namespace cipherfs
