#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "vault/types.h"

namespace cipherfs {

// Groups the kernel's single unlink and rmdir requests into recursive deletes, for undelete. A
// directory's delete begins at the first removal in or beneath it by the process that removes it.
// A pause or a creation discards that process's earlier removals. So does a listing, for the listed
// directory only, unless it is part of the delete. Such a listing must reach the daemon, so this
// also says which listings the kernel must not cache. Thread-safe.
class DeleteOperations {
 public:
  static constexpr int64_t kMaxPauseNanos = 300 * Timestamp::kNanosPerSecond;

  explicit DeleteOperations(Clock& clock) : clock_(clock) {}

  struct Removal {
    uint32_t operation = 0;  // For Unlink.operation; 0 if the caller is unknown.
    // The directories whose cached listings must be invalidated before the reply.
    std::vector<NodeId> cached_ancestors = {};
  };
  // `thread_id`, or 0 if unknown, removes the name at `location`. For an rmdir, `removed_directory`
  // is the node of that name.
  Removal NoteRemoval(pid_t thread_id, const Location& location,
                      std::optional<NodeId> removed_directory,
                      absl::FunctionRef<NodeId(NodeId)> get_parent) CFS_EXCLUDES(mutex_);
  void NoteCreation(pid_t thread_id) CFS_EXCLUDES(mutex_);
  // `first_name` is the listing's first entry. Listings of empty directories are not reported.
  void NoteListingStart(pid_t thread_id, NodeId directory, std::string_view first_name)
      CFS_EXCLUDES(mutex_);
  // Returns true if the kernel's cache of this listing must be invalidated before the reply.
  bool NoteListingEnd(NodeId directory) CFS_EXCLUDES(mutex_);

 private:
  // The removals in or beneath one directory.
  struct DirectoryRemovals {
    uint64_t count = 0;
    // The operation ids of the first and the last of them.
    uint32_t first_id = 0;
    uint32_t last_id = 0;
    std::string greatest_name{};  // Among those directly in the directory.
    // The `first_id` before the last listing, if that listing may have been part of the delete.
    uint32_t previous_id = 0;
  };
  struct Operation {
    uint32_t id = 0;
    // The last removal's time and thread, and its directory followed by that one's ancestors.
    int64_t time_nanos = 0;
    pid_t thread_id = 0;
    std::vector<NodeId> path = {};
    absl::flat_hash_map<NodeId, DirectoryRemovals> removals = {};

    bool IsAffectedByListing(NodeId directory) const;
  };
  using Operations = absl::flat_hash_map<pid_t, Operation>;  // By process id.

  pid_t GetProcessId(pid_t thread_id) CFS_REQUIRES(mutex_);
  Operation& FindOrStartOperation(pid_t process_id) CFS_REQUIRES(mutex_);
  // Returns the operation whose last removal was by `thread_id`, or operations_.end().
  Operations::iterator FindOperationOfThread(pid_t thread_id) CFS_REQUIRES(mutex_);
  uint32_t AllocateId() CFS_REQUIRES(mutex_);

  Clock& clock_;
  Mutex mutex_;
  uint32_t last_id_ CFS_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_map<pid_t, pid_t> process_ids_ CFS_GUARDED_BY(mutex_);  // By thread id.
  Operations operations_ CFS_GUARDED_BY(mutex_);
  // Some of the directories of which the kernel has no complete listing. It saves notifications.
  absl::flat_hash_set<NodeId> uncached_directories_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
