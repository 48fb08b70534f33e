#include "fuse/change_notifier.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "fuse/file_system.h"

namespace cipherfs {
namespace {

// The events of up to this many entry changes cost less than a scan for watches.
constexpr ptrdiff_t kMaxChangesWithoutScan = 64;
constexpr size_t kListingPageSize = 256;

std::optional<NodeId> FindDirectoryAt(Vault& vault, const Location& name) {
  const auto found = vault.Lookup(name.directory, name.name).value_or(std::nullopt);
  return found && S_ISDIR(found->mode) ? std::optional(found->node) : std::nullopt;
}

void DropNameInAllParents(FileSystem& fs, KnownDirectories& directories, const Location& name) {
  for (const KernelInode parent : directories.Get(name.directory).inodes)
    fs.DropName(parent, name.name);
}

void ExpireNameInAllParents(FileSystem& fs, KnownDirectories& directories, const Location& name) {
  for (const KernelInode parent : directories.Get(name.directory).inodes)
    fs.ExpireName(parent, name.name);
}

}  // namespace

void ChangeNotifier::NotifyKernel(const TreeChanges& changes, const RetiredInodes& retired_inodes) {
  KnownDirectories directories(fs_.vault(), fs_.inodes());
  const std::set<Location> directory_names = InvalidateFiles(changes, retired_inodes, directories);
  RaiseEvents(changes, retired_inodes, directories);
  InvalidateDirectoryNames(changes, directory_names);
}

std::set<Location> ChangeNotifier::InvalidateFiles(const TreeChanges& changes,
                                                   const RetiredInodes& retired_inodes,
                                                   KnownDirectories& directories) {
  std::set<Location> directory_names;
  std::set<Location> removed_directory_names;
  std::set<Location> removed_names_of_current_inodes;
  for (const EntryChange& change : changes.entries) {
    const bool is_removal = change.kind == EntryChange::Kind::kRemoved;
    if (change.is_directory) {
      if (!directories.IsKnown(change.location.directory) && !directories.IsKnown(change.node))
        continue;
      directory_names.insert(directories.Normalize(change.location));
      if (is_removal) removed_directory_names.insert(directories.Normalize(change.location));
    } else if (is_removal && fs_.inodes().Find(change.node)) {
      removed_names_of_current_inodes.insert(directories.Normalize(change.location));
    }
  }

  std::set<Location> names;
  for (const Location& name : changes.names) {
    if (directories.IsKnown(name.directory)) names.insert(directories.Normalize(name));
  }
  absl::flat_hash_set<NodeId> changed_directories(changes.directories.begin(),
                                                  changes.directories.end());
  for (const Location& name : names) {
    changed_directories.insert(name.directory);
    // The events of its entries need the dentry, which a lookup would detach once it has expired.
    if (removed_directory_names.contains(name)) continue;
    if (FindDirectoryAt(fs_.vault(), name)) directory_names.insert(name);
    // An expired dentry stays attached, so a replayed rename can still move it.
    if (directory_names.contains(name) || removed_names_of_current_inodes.contains(name)) {
      ExpireNameInAllParents(fs_, directories, name);
    } else {
      DropNameInAllParents(fs_, directories, name);
    }
  }
  for (const NodeId directory : changed_directories) {
    for (const KernelInode inode : directories.Get(directory).inodes)
      fs_.DropAttributes(inode, true);
  }
  for (const NodeId node : changes.other_nodes) fs_.DropAttributes(fs_.inodes().Find(node), false);
  for (const auto& [node, retired] : retired_inodes) fs_.DropAttributes(retired.inode, false);
  return directory_names;
}

void ChangeNotifier::RaiseEvents(const TreeChanges& changes, const RetiredInodes& retired_inodes,
                                 KnownDirectories& directories) {
  const ptrdiff_t change_count = std::ranges::count_if(changes.entries, [&](const auto& change) {
    return directories.IsKnown(change.location.directory);
  });
  if (change_count == 0) return;
  if (change_count > kMaxChangesWithoutScan && !watch_detector_.IsWatched(mount_.device)) return;
  RunReplaySteps(fs_, mount_,
                 PlanReplaySteps(fs_.vault(), directories, changes.entries, retired_inodes));
}

void ChangeNotifier::InvalidateDirectoryNames(const TreeChanges& changes,
                                              const std::set<Location>& names) {
  // Programs may have entered more directories since the events.
  KnownDirectories directories(fs_.vault(), fs_.inodes());
  absl::flat_hash_set<NodeId> removed_directories;
  std::set<Location> names_with_removal;
  for (const EntryChange& change : changes.entries) {
    if (!change.is_directory || change.kind != EntryChange::Kind::kRemoved) continue;
    removed_directories.insert(change.node);
    names_with_removal.insert(directories.Normalize(change.location));
  }
  absl::flat_hash_set<NodeId> added_directories;
  for (const EntryChange& change : changes.entries) {
    if (change.is_directory && change.kind == EntryChange::Kind::kAdded)
      added_directories.insert(change.node);
  }

  std::vector<ReplayStep> lookups;
  std::vector<Location> vacated_names;
  for (const Location& name : names) {
    const std::optional<NodeId> directory = FindDirectoryAt(fs_.vault(), name);
    if (!directory) {
      vacated_names.push_back(name);
      continue;
    }
    ExpireNameInAllParents(fs_, directories, name);
    if (!directories.IsKnown(*directory)) continue;
    const std::vector<NodeId>& members = directories.Get(*directory).members;
    const bool gained_member = members.size() > 1 && std::ranges::any_of(members, [&](NodeId one) {
                                 return removed_directories.contains(one);
                               });
    const bool lost_member =
        names_with_removal.contains(name) && !added_directories.contains(*directory);
    if (gained_member || lost_member)
      InvalidateMergedDirectory(name, *directory, changes, directories);
    // The kernel moves a directory's dentry to the name under which a lookup finds its inode.
    if (std::optional<ReplayEntry> entry = directories.MakeReplayEntry(name)) {
      entry->parent.reset();
      lookups.push_back({.entry = *std::move(entry), .node = *directory, .is_directory = true});
    }
  }
  // Sorting puts each directory after its ancestors.
  std::ranges::sort(lookups, {}, [](const ReplayStep& step) { return step.entry.parent_path; });
  RunReplaySteps(fs_, mount_, lookups);
  for (const Location& name : vacated_names) DropNameInAllParents(fs_, directories, name);
}

void ChangeNotifier::InvalidateMergedDirectory(const Location& name, NodeId directory,
                                               const TreeChanges& changes,
                                               KnownDirectories& directories) {
  // Dropping a name also drops the unused dentries beneath it, and its inode if that is unused.
  const std::vector<NodeId>& members = directories.Get(directory).members;
  DropNameInAllParents(fs_, directories, name);
  for (const EntryChange& change : changes.entries) {
    if (change.kind == EntryChange::Kind::kRemoved && std::ranges::contains(members, change.node))
      DropNameInAllParents(fs_, directories, change.location);
  }
  // Only one inode can have the name. Prefer one that a program still uses.
  const auto in_use = std::ranges::find_if(
      members, [&](NodeId member) { return fs_.DropAttributes(fs_.inodes().Find(member), true); });
  if (in_use != members.end()) fs_.inodes().SwapNodes(*in_use, directory);
  InvalidateListings(directory, directories);
}

void ChangeNotifier::InvalidateListings(NodeId directory, KnownDirectories& directories) {
  bool is_cached = false;
  for (const KernelInode inode : directories.Get(directory).inodes)
    is_cached |= fs_.DropAttributes(inode, true);
  for (std::string position; is_cached;) {
    const auto entries = fs_.vault().List(directory, position, kListingPageSize);
    if (!entries.ok() || entries->empty()) return;
    for (const DirectoryEntry& entry : *entries) {
      if (S_ISDIR(entry.attributes.mode)) InvalidateListings(entry.attributes.node, directories);
    }
    position = entries->back().position;
  }
}

}  // namespace cipherfs
