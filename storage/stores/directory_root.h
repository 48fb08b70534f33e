#pragma once

#include <optional>
#include <string>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"
#include "storage/stores/directory_writer.h"

namespace cipherfs {

// Finds a directory store's root anew for each call, holding nothing open in between, so that its
// disk can be unmounted. Thread-safe.
//
// Device and inode numbers change when a disk is plugged in again, so the root is recognised by a
// label file with random content. A root with no label, such as a copy of a bucket, serves too,
// unless it is empty as an unused mount point is.
class DirectoryRoot {
 public:
  DirectoryRoot(Disk& disk, std::string path);

  // Makes and labels the directory as needed, and accepts it as the store from now on.
  Status Create(DirectoryWriter& writer, Random& random);
  // Fails if the directory is missing or empty, or has lost the label that it was seen with.
  StatusOr<AnchoredDirectory> Open();

 private:
  Disk& disk_;
  const std::string path_;

  Mutex mutex_;
  std::optional<std::string> label_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
