#include "fuse/known_directories.h"

namespace cipherfs {

KnownDirectories::Directory& KnownDirectories::Load(NodeId directory) {
  const auto [entry, is_new] = directories_.try_emplace(directory);
  Directory& loaded = entry->second;
  if (!is_new) return loaded;
  loaded.members = vault_.GetMergedDirectories(directory).value_or(std::vector{directory});
  for (const NodeId member : loaded.members) {
    if (const std::optional<KernelInode> inode = inodes_.Find(member))
      loaded.inodes.push_back(*inode);
  }
  return loaded;
}

std::optional<ReplayEntry> KnownDirectories::MakeReplayEntry(const Location& location) {
  Directory& parent = Load(location.directory);
  if (!parent.path) parent.path = vault_.GetPath(location.directory);
  if (!parent.path->ok()) return std::nullopt;
  ReplayEntry entry{.parent_path = **parent.path, .name = location.name};
  if (parent.inodes.size() == 1) entry.parent = parent.inodes.front();
  return entry;
}

}  // namespace cipherfs
