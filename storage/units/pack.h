#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/bytes.h"
#include "storage/crypto/sha256.h"

// A pack is a CAS leaf: sealed units back to back, with no header.

namespace cipherfs {

// A unit whose sealed form is larger is a pack by itself, and shares its id.
inline constexpr size_t kMaxSharedUnitBytes = 4 * kMiB;

struct PackedUnit {
  Digest id;
  uint32_t sealed_size = 0;
};

struct UnitLocation {
  Digest pack;
  uint32_t offset = 0;

  friend bool operator==(const UnitLocation&, const UnitLocation&) = default;
};
// More than one while a pack is being replaced.
using UnitLocations = std::vector<UnitLocation>;

// The pages of extent maps get packs of their own, which every device keeps.
enum class UnitKind : uint8_t { kContent, kMapPage };

// Part of a pack is fetched in whole blocks, each checked against the start of its SHA-256.
inline constexpr size_t kPackBlockBytes = 128 * kKiB;
inline constexpr size_t kBlockDigestBytes = 16;

// Of each block of `bytes`, back to back.
inline std::string DigestBlocks(std::string_view bytes) {
  std::string digests;
  for (size_t at = 0; at < bytes.size(); at += kPackBlockBytes) {
    digests += Sha256::Of(bytes.substr(at, kPackBlockBytes)).view().substr(0, kBlockDigestBytes);
  }
  return digests;
}

// Bytes that stay valid while `owner` lives.
struct SharedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner = nullptr;
};

}  // namespace cipherfs
