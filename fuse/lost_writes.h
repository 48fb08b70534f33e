#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <cstdint>

#include "fuse/inode_table.h"
#include "storage/base/mutex.h"
#include "vault/content/range_map.h"

namespace cipherfs {

// The byte ranges whose write-back failed, and that have not been written again. The kernel reports
// such a failure to the first close of the file by any process, so FLUSH repeats it to the writers.
// Thread-safe, and takes no lock while there is no such range.
class LostWrites {
 public:
  // Handles are numbered in the order of opening. The failure concerns those up to `last_handle`.
  void AddRange(KernelInode inode, uint64_t begin, uint64_t end, int error, uint64_t last_handle)
      CFS_EXCLUDES(mutex_);
  void RemoveRange(KernelInode inode, uint64_t begin, uint64_t end) CFS_EXCLUDES(mutex_);
  // Returns the errno of a write that was lost after handle number `handle` was opened, or 0.
  int GetError(KernelInode inode, uint64_t handle) const CFS_EXCLUDES(mutex_);

 private:
  // Past this count, a file's ranges are replaced by one that spans them.
  static constexpr size_t kMaxRangesPerFile = 4096;

  struct WriteFailure {
    int error = 0;
    uint64_t last_handle = 0;

    WriteFailure Advanced(uint64_t) const { return *this; }
    friend bool operator==(const WriteFailure&, const WriteFailure&) = default;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<KernelInode, RangeMap<WriteFailure>> files_ CFS_GUARDED_BY(mutex_);
  std::atomic<bool> is_empty_ = true;
};

}  // namespace cipherfs
