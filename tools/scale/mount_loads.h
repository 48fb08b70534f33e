#pragma once

#include <cstdint>

#include "tools/scale/disk_use.h"

namespace cipherfs::scale {

// Programs' work in the directory `top` of a mount. Each checks what it reads, and may throw.

// Files of 800 bytes.
Status CreateFiles(const Path& top, uint64_t files, uint64_t per_directory);
// Runs find, with sizes, over what CreateFiles made.
Status FindFiles(const Path& top, uint64_t files);
// Runs rm -rf.
Status RemoveTree(const Path& top);

// A file beneath `depth` directories.
Status CreateDeepFile(const Path& top, uint64_t depth);
Status ReadDeepFile(const Path& top, uint64_t depth);

// A thread for each file.
Status WriteAtOnce(const Path& top, uint64_t files, uint64_t bytes_each);
// A thread for each of the first of those files, which reads as much as it holds, in pieces of 4 to
// 256 KiB.
Status ReadRandomlyAtOnce(const Path& top, uint64_t files, uint64_t bytes_each);

}  // namespace cipherfs::scale
