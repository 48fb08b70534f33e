#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fuse/inode_table.h"
#include "vault/types.h"

namespace cipherfs {

struct ReplayEntry {
  std::string parent_path;  // Relative to the mount point; empty for the root.
  // If set, the step is skipped unless `parent_path` leads to this inode.
  std::optional<KernelInode> parent;
  std::string name;
};

// One system call on the mount, or a few, which tell the kernel of a change that the vault has
// already committed. The comments give the inotify events.
struct ReplayStep {
  enum class Kind : uint8_t {
    kLookUp,             // None. Moves a directory's dentry to `entry`, for getcwd.
    kCreateFile,         // IN_CREATE, IN_MODIFY, IN_CLOSE_WRITE
    kCreateSpecialFile,  // IN_CREATE
    kCreateDirectory,    // IN_CREATE
    kModifyOldInode,     // IN_MODIFY and later IN_DELETE_SELF, for watches on `old_inode`
    kModifyFile,         // IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE
    kChangeAttributes,   // IN_ATTRIB
    kRemoveFile,         // IN_DELETE, IN_DELETE_SELF
    kRemoveDirectory,    // IN_DELETE, IN_DELETE_SELF
    kRename,             // IN_MOVED_FROM, IN_MOVED_TO, IN_MOVE_SELF
  };

  Kind kind = Kind::kLookUp;
  ReplayEntry entry;
  NodeId node;
  bool is_directory = false;
  ReplayEntry source = {};                       // For kRename.
  std::optional<InodeReference> old_inode = {};  // The retired inode that `entry` led to.
};

}  // namespace cipherfs
