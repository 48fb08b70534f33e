#include "fuse/lost_writes.h"

namespace cipherfs {

void LostWrites::AddRange(KernelInode inode, uint64_t begin, uint64_t end, int error,
                          uint64_t last_handle) {
  const MutexLock lock(mutex_);
  RangeMap<WriteFailure>& ranges = files_[inode];
  ranges.Assign(begin, end, {error, last_handle});
  if (ranges.size() > kMaxRangesPerFile)
    ranges.Assign(ranges.first_offset(), ranges.end_offset(), {error, last_handle});
  is_empty_ = false;
}

void LostWrites::RemoveRange(KernelInode inode, uint64_t begin, uint64_t end) {
  if (is_empty_) return;
  const MutexLock lock(mutex_);
  const auto file = files_.find(inode);
  if (file == files_.end()) return;
  file->second.Erase(begin, end);
  if (file->second.empty()) files_.erase(file);
  is_empty_ = files_.empty();
}

int LostWrites::GetError(KernelInode inode, uint64_t handle) const {
  if (is_empty_) return 0;
  const MutexLock lock(mutex_);
  const auto file = files_.find(inode);
  if (file == files_.end()) return 0;
  int error = 0;
  file->second.ForEach([&](uint64_t, uint64_t, const WriteFailure& failure) {
    if (handle <= failure.last_handle) error = failure.error;
  });
  return error;
}

}  // namespace cipherfs
