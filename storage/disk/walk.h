#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/disk/file.h"

// Reaching a directory one component at a time, following no link. O_NOFOLLOW on a whole path
// would guard only its last component.

namespace cipherfs {

// Puts the working directory before a relative path.
StatusOr<std::string> FromWorkingDirectory(Disk& disk, std::string_view path);
// Removes ".", ".." and spare slashes from an absolute path, without resolving any link.
std::string NormalPath(std::string_view absolute);
// Both of the above. Refuses a path that is empty or holds a NUL.
StatusOr<std::string> AbsolutePath(Disk& disk, std::string_view path);
std::string JoinPath(std::string_view directory, std::string_view name);

struct WalkOptions {
  Disk::OpenMode open_mode = Disk::OpenMode::kSearch;
  // If set, a missing directory is made with this mode, durably. Missing ancestors get 0777.
  std::optional<mode_t> create_mode;
};

// A link or any other non-directory on the way is ENOTDIR.
StatusOr<File> WalkTo(Disk& disk, const std::string& absolute_path, const WalkOptions& options);
StatusOr<File> StepInto(const File& parent, const std::string& name, const WalkOptions& options);

Status SyncDirectory(const File& directory);

}  // namespace cipherfs
