#pragma once

#include <sys/types.h>

#include <string>

#include "storage/base/status.h"
#include "tools/system/descriptor.h"

namespace cipherfs {

// The directory beneath a mount. It is sealed, by taking away its write permissions, for as long as
// it is covered and afterwards, so that however the mount ends, an editor that still has a file of
// it open cannot save plaintext there.
class MountPoint {
 public:
  // Refuses a directory that is not empty, lies inside the vault or holds it. Changes nothing.
  static StatusOr<MountPoint> Check(const std::string& path, const std::string& vault_directory);

  // Absolute, with no link.
  const std::string& path() const { return path_; }

  // Gives back the write permission that fusermount3 wants at the moment of mounting.
  void Unseal() const;
  // Fails if the directory is another user's.
  Status Seal() const;
  // Puts back the permissions that Check found.
  void Restore() const;

 private:
  MountPoint(std::string path, Descriptor directory, mode_t mode)
      : path_(std::move(path)), directory_(std::move(directory)), mode_(mode) {}

  std::string path_;
  Descriptor directory_;  // Still reaches it once the path leads into the mount.
  mode_t mode_;
};

}  // namespace cipherfs
