#pragma once

#include <chrono>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// AnchoredDirectory::TryLock, retried for up to `patience`. Fails with kInUse after that.
StatusOr<File> LockDirectory(const AnchoredDirectory& directory,
                             std::chrono::milliseconds patience);

}  // namespace cipherfs
