#pragma once

#include <absl/container/node_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "fuse/inode_table.h"
#include "fuse/replay_step.h"
#include "vault/vault.h"

namespace cipherfs {

// Maps directories to their kernel inodes and paths, taking merged directories as one. It caches
// its results, so it serves one batch of changes. Not thread-safe.
class KnownDirectories {
 public:
  struct Directory {
    std::vector<NodeId> members;      // Merged with each other. Never empty; the first is shown.
    std::vector<KernelInode> inodes;  // Of the members that the kernel holds.
    std::optional<StatusOr<std::string>> path = {};
  };

  KnownDirectories(Vault& vault, const InodeTable& inodes) : vault_(vault), inodes_(inodes) {}

  const Directory& Get(NodeId directory) { return Load(directory); }
  bool IsKnown(NodeId directory) { return !Load(directory).inodes.empty(); }
  // Returns the same Location for every member of a merged directory.
  Location Normalize(const Location& location) {
    return {Load(location.directory).members.front(), location.name};
  }
  // Empty if the directory has no path.
  std::optional<ReplayEntry> MakeReplayEntry(const Location& location);

 private:
  Directory& Load(NodeId directory);

  Vault& vault_;
  const InodeTable& inodes_;
  absl::node_hash_map<NodeId, Directory> directories_;
};

}  // namespace cipherfs
