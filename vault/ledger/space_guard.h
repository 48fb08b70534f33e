#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <utility>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

bool IsDiskFull(const Status& status);

// Turns writers away while the disk still has room for what was accepted, and for the records of
// deletions. Against other programs that fill the disk, it holds a reserve file. Thread-safe.
class SpaceGuard {
 public:
  // `unwritten_bytes` tells how much accepted data has yet to reach the disk.
  SpaceGuard(AnchoredDirectory vault, Clock& clock, std::function<uint64_t()> unwritten_bytes)
      : vault_(std::move(vault)), clock_(clock), unwritten_bytes_(std::move(unwritten_bytes)) {}

  // ENOSPC unless `bytes` more will fit.
  Status Admit(uint64_t bytes) CFS_EXCLUDES(mutex_);
  // The disk as writers find it.
  StatusOr<DiskSpace> Space();

  // For work that frees space: ENOSPC unless `bytes`, and the records about them, will fit in the
  // margin and the reserve.
  Status MakeRoomToFree(uint64_t bytes) CFS_EXCLUDES(mutex_);

  // If `write` finds the disk full, gives up the reserve and runs it once more.
  static Status WithReserve(const AnchoredDirectory& vault, absl::FunctionRef<Status()> write);
  Status WithReserve(absl::FunctionRef<Status()> write) CFS_EXCLUDES(mutex_);

 private:
  void MakeReserve(const DiskSpace& space) CFS_REQUIRES(mutex_);

  const AnchoredDirectory vault_;
  Clock& clock_;
  const std::function<uint64_t()> unwritten_bytes_;

  Mutex mutex_;
  uint64_t allowance_ CFS_GUARDED_BY(mutex_) = 0;  // What may be admitted without another look.
  int64_t looked_at_ CFS_GUARDED_BY(mutex_) = 0;
  bool has_reserve_ CFS_GUARDED_BY(mutex_) = false;
};

}  // namespace cipherfs
