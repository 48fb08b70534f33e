#pragma once

#include <set>
#include <utility>

#include "fuse/known_directories.h"
#include "fuse/replay_planner.h"
#include "fuse/replay_thread.h"
#include "fuse/watch_detector.h"

namespace cipherfs {

class FileSystem;

// Tells the kernel of changes that did not pass through it: invalidates its caches, raises inotify
// events, and keeps the dentries of directories attached, so that getcwd works in them. Not
// thread-safe, and must not run on a request thread.
class ChangeNotifier {
 public:
  explicit ChangeNotifier(FileSystem& fs) : fs_(fs) {}

  void SetMountLocation(MountLocation mount) { mount_ = std::move(mount); }
  // `retired_inodes` are the inodes that `changes.replaced_files` had.
  void NotifyKernel(const TreeChanges& changes, const RetiredInodes& retired_inodes);

 private:
  // Returns the names that lead or led to a directory. InvalidateDirectoryNames must follow.
  std::set<Location> InvalidateFiles(const TreeChanges& changes,
                                     const RetiredInodes& retired_inodes,
                                     KnownDirectories& directories);
  void RaiseEvents(const TreeChanges& changes, const RetiredInodes& retired_inodes,
                   KnownDirectories& directories);
  void InvalidateDirectoryNames(const TreeChanges& changes, const std::set<Location>& names);
  // For a directory at `name` that gained or lost a member which has entries.
  void InvalidateMergedDirectory(const Location& name, NodeId directory, const TreeChanges& changes,
                                 KnownDirectories& directories);
  void InvalidateListings(NodeId directory, KnownDirectories& directories);

  FileSystem& fs_;
  MountLocation mount_;
  WatchDetector watch_detector_;
};

}  // namespace cipherfs
