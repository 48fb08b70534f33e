#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/sha256.h"

namespace cipherfs {

// A leaf is ROOT/<2 hex digits>/<62 hex digits><suffix>.
struct LeafName {
  // What a file name of 255 bytes has room for.
  static constexpr size_t kMaxSuffixBytes = 255 - 62;

  Digest digest;
  std::string suffix = {};

  // Empty for a file that is no leaf.
  static std::optional<LeafName> Parse(std::string_view shard_name, std::string_view file_name);
  // Refuses a suffix that is too long or could not be part of one file name.
  Status Validate() const;
  std::string ShardName() const;
  std::string FileName() const;

  friend bool operator==(const LeafName&, const LeafName&) = default;
  template <class H>
  friend H AbslHashValue(H state, const LeafName& name) {
    return H::combine(std::move(state), name.digest, name.suffix);
  }
};

bool IsShardName(std::string_view name);

}  // namespace cipherfs
