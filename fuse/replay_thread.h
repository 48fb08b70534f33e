#pragma once

#include <sys/types.h>

#include <span>
#include <string>

#include "fuse/replay_step.h"

namespace cipherfs {

class FileSystem;

struct MountLocation {
  std::string path;  // Absolute.
  dev_t device = 0;
};

// Runs `steps` as system calls on the mount at `mount`, and waits for them. No FUSE notification
// raises an inotify event or moves a dentry, but these calls do.
//
// A step that cannot run is skipped: on a read-only mount, without permission, or if `mount.path`
// no longer leads to the mount. So the kernel's caches must not depend on it. Must not be called
// from a request handler.
void RunReplaySteps(FileSystem& fs, const MountLocation& mount, std::span<const ReplayStep> steps);

}  // namespace cipherfs
