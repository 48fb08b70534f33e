#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vault/history/past_name.h"

// The versions of one path, newest first, each once: what each file was while it had the name, and
// then what it had been under earlier names.
namespace cipherfs {

// A position, which later changes do not move.
struct VersionCursor {
  enum class Part : uint8_t { kUnderTheName, kEarlier, kEnd };

  Part part = Part::kUnderTheName;
  RecordId tenancy = kLastRecordId;     // Go on with this one, or the next older.
  std::optional<VersionId> after = {};  // Within that one.

  std::string Encode() const;
  static std::optional<VersionCursor> Decode(std::string_view bytes);
};

struct PathVersion {
  Tenancy tenancy;
  VersionId id;
  pb::VersionSummary summary;
  VersionCursor next;
};

struct PathVersions {
  std::vector<PathVersion> versions;  // Retired ones too.
  std::vector<Tenancy> tenancies;     // Those that began on the way, with or without versions.
};

// Whose earlier versions are included. Those of files that were replaced are mostly half-written.
enum class Earlier : uint8_t { kOfTheLastFile, kOfAllFiles };

// Advances `cursor` by about `steps` versions or files.
StatusOr<PathVersions> ReadPathVersions(Tree& tree, const PastName& name, Earlier earlier,
                                        size_t steps, VersionCursor& cursor);

}  // namespace cipherfs
