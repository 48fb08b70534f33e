#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"

// Bytes as text that people can send to each other:
//
//   -----BEGIN CIPHERFS KIND-----
//   the bytes and the first 8 of their SHA-256, in base 64 without padding
//   -----END CIPHERFS KIND-----

namespace cipherfs {

enum class ArmourKind : uint8_t { kInvitation, kRequest };

inline constexpr size_t kMaxArmouredBytes = 64 * kKiB;
// Leaves room for a long e-mail around the block.
inline constexpr size_t kMaxArmourTextBytes = kMiB;

std::string Armour(ArmourKind kind, std::string_view bytes);

// Finds the one block of `kind` in `text`, where it may be repeated. Ignores what is around it, and
// within it what mail programs and editors add or change: white space, dashes, '>' and all that is
// not printable ASCII. Fails with kBadInput, naming the cause.
StatusOr<std::string> Unarmour(ArmourKind kind, std::string_view text);

}  // namespace cipherfs
