#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"

// The kernel's view of cipherfs mounts. Only IsDead asks a daemon anything, so the rest works on a
// mount whose daemon is stuck or gone.

namespace cipherfs {

struct MountEntry {
  uint64_t id = 0;
  dev_t device = 0;  // Shared with its bind mounts, and reused once it is gone.
  std::string directory;
  std::string source;  // The vault's path.
  uid_t owner = 0;
  bool shows_top = true;  // False for a bind mount of something inside the vault.
};

// The cipherfs mounts in the text of /proc/self/mountinfo.
std::vector<MountEntry> ParseMountTable(std::string_view text);
StatusOr<std::vector<MountEntry>> ReadMountTable();

// Empty unless `path` is the top of a cipherfs mount.
StatusOr<std::optional<MountEntry>> FindMountAt(const std::string& path);

// Whether the mount's daemon has died.
bool IsDead(const MountEntry& mount);

enum class IfBusy : uint8_t { kFail, kDetach };
// Failure::kInUse if it is busy.
Status Unmount(const MountEntry& mount, IfBusy if_busy);
// Retries for a second, as programs such as df make every mount busy for a moment.
Status UnmountOnceQuiet(const MountEntry& mount);

}  // namespace cipherfs
