#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class Vault;

struct RestoreOptions {
  // At most one of these two. With neither, what was deleted at or beneath the key comes back.
  std::optional<VersionId> version = {};
  Moment at = {};

  std::optional<std::string> to = {};     // Another key to restore to.
  bool removes_extras = false;            // Of a tree at a moment: what it did not have then.
  bool includes_earlier_deletes = false;  // Of a deleted tree: all that was ever deleted in it.
  uint32_t umask = 022;                   // For parent directories that never existed.
  ProgressSink progress = IgnoreProgress;
};

// Names that a restore left out for one reason.
struct OmittedNames {
  static constexpr size_t kMaxKeys = 100;

  uint64_t count = 0;
  std::vector<std::string> keys;  // The first kMaxKeys.
};

// Counts of names.
struct RestoreSummary {
  uint64_t restored = 0;
  uint64_t unchanged = 0;
  uint64_t extras = 0;           // Left or removed, as the options say.
  OmittedNames deleted_earlier;  // Deleted before the recursive delete began, or by git.
  OmittedNames temporary;        // Lock files, stale SQLite logs, and transient names.
  OmittedNames retired;          // Their content is gone.
  OmittedNames superseded;       // Another file has had their name since they were deleted.
  OmittedNames removed_logs;     // Sidecars of a SQLite database version that was replaced.
  OmittedNames blocked;          // A directory has their name.
};

// Brings back a file or a tree, with its attributes, as new versions that share the old content.
// Whatever it replaces stays in history. Durable when it returns; a failure can leave a tree partly
// restored. ENOENT if there is nothing to restore from.
StatusOr<RestoreSummary> Restore(Vault& vault, std::string_view key, const RestoreOptions& options);

}  // namespace cipherfs
