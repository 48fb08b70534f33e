#pragma once

#include <span>
#include <string>

#include "storage/base/status.h"

namespace cipherfs {

// The mount options that libfuse and the kernel accept, but leave to the file system to implement.
struct SessionOptions {
  unsigned max_read_bytes = 0;           // 0 means no limit.
  bool syncs_directory_changes = false;  // From "dirsync" or "sync".
};

// Fails for an option in `fuse_options` that cannot work with a vault. Unknown ones are left to
// libfuse.
StatusOr<SessionOptions> ParseSessionOptions(std::span<const std::string> fuse_options);

}  // namespace cipherfs
