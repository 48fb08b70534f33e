#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "vault/types.h"

namespace cipherfs {

enum class ConflictNameStyle : uint8_t {
  kDefault,     // "NAME (conflict DEVICE DATE TAG).EXT", with room left for a sidecar suffix.
  kGitRef,      // "NAME.conflict-DEVICE-DATE-TAG", which git accepts as the name of a ref.
  kFullLength,  // kDefault without that room, for snapshots without the application rules.
};

// The name of a conflict copy of `name`, truncated to fit kMaxNameBytes. `change` is the version
// that lost, made at `wall_seconds`.
std::string ConflictName(std::string_view name, std::string_view device, int64_t wall_seconds,
                         RecordId change, ConflictNameStyle style = ConflictNameStyle::kDefault);

// What follows NAME in ConflictNameStyle::kGitRef.
inline constexpr std::string_view kGitConflictMarker = ".conflict-";

// If `name` could be a conflict name, a prefix of the name that it was made from.
std::optional<std::string_view> ConflictStem(std::string_view name);

}  // namespace cipherfs
