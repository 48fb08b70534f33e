#pragma once

#include <atomic>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "fuse/inode_table.h"
#include "fuse/request_loop.h"
#include "storage/base/lru_cache.h"
#include "storage/base/mutex.h"
#include "vault/types.h"

namespace cipherfs {

class FileSystem;

// Notices a program that walks the tree, as find, tar and rsync do, and takes its next steps while
// the mount waits for its next request. Directories are listed depth first, which leaves them in
// the vault's caches. Small files are opened, which leaves them in the kernel's. It stays no
// further ahead than the program has come, so a single listing or read starts nothing. Thread-safe.
class WalkPrefetcher final : public IdleWork {
 public:
  explicit WalkPrefetcher(FileSystem& fs) : fs_(fs) {}

  // No entries mark the listing's end.
  void NoteListing(NodeId directory, std::span<const DirectoryEntry> entries) CFS_EXCLUDES(mutex_);
  // Of a name that exists.
  void NoteLookup(NodeId directory) CFS_EXCLUDES(mutex_);
  void NoteOpenToRead(KernelInode file) CFS_EXCLUDES(mutex_);

  bool is_due() const override { return is_due_; }
  void Step() override CFS_EXCLUDES(mutex_);

 private:
  struct Visit {
    NodeId directory;
    std::string position = {};
    std::vector<NodeId> subdirectories = {};
    size_t entries_ahead = 0;  // Listed here and not yet by the program.
    bool has_ended = false;
  };

  // A directory in which a program looks up one name after another, as git and rsync do.
  struct Search {
    NodeId directory;
    size_t lookups = 0;
    size_t listed = 0;
    std::string position = {};
    bool has_ended = false;
  };

  std::vector<DirectoryEntry> ListStep(NodeId directory, std::string_view after);
  void SearchAhead() CFS_REQUIRES(mutex_);
  bool HasSearchToHelp() const CFS_REQUIRES(mutex_);
  void Extend(std::span<const DirectoryEntry> entries, bool ends) CFS_REQUIRES(mutex_);
  void ListMore() CFS_REQUIRES(mutex_);
  bool HasFileToOpen() const CFS_REQUIRES(mutex_);
  bool HasDirectoryToList() const CFS_REQUIRES(mutex_);
  void UpdateDue() CFS_REQUIRES(mutex_);

  FileSystem& fs_;
  std::atomic<bool> is_due_ = false;

  Mutex mutex_;
  // From the program's directory on. Only the last may be unfinished.
  std::deque<Visit> visits_ CFS_GUARDED_BY(mutex_);
  std::vector<NodeId> unvisited_ CFS_GUARDED_BY(mutex_);  // The next is last.
  size_t entries_ahead_ CFS_GUARDED_BY(mutex_) = 0;
  size_t entries_walked_ CFS_GUARDED_BY(mutex_) = 0;

  LruCache<NodeId, Search> searches_ CFS_GUARDED_BY(mutex_){64};
  std::shared_ptr<Search> search_ CFS_GUARDED_BY(mutex_);  // The latest.

  // A listing numbers its files in order, so the next file is the next inode.
  KernelInode last_opened_ CFS_GUARDED_BY(mutex_) = 0;
  KernelInode last_prefetched_ CFS_GUARDED_BY(mutex_) = 0;
  size_t files_in_order_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
