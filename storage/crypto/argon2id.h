#pragma once

#include <cstdint>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/secret.h"

namespace cipherfs {

struct Argon2Cost {
  uint32_t memory_kib = 128 * 1024;
  uint32_t passes = 3;
  uint32_t lanes = 4;

  // Costs are read from files that are not yet authenticated, so they have ceilings: 2 GiB, 16
  // passes and 16 lanes.
  bool IsWithinLimits() const;

  friend bool operator==(const Argon2Cost&, const Argon2Cost&) = default;
};

// The least that Argon2 allows. It protects nothing, and is for tests.
inline constexpr Argon2Cost kCheapestArgon2Cost{.memory_kib = 8, .passes = 1, .lanes = 1};

// Argon2id, version 1.3. Its threads have ended, and its memory is wiped, when it returns.
StatusOr<SecretKey> StretchPassword(std::string_view password, std::string_view salt,
                                    const Argon2Cost& cost);

}  // namespace cipherfs
