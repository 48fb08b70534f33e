#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "storage/base/bytes.h"
#include "storage/base/mutex.h"

namespace cipherfs {

class MemoryBudget;

// Uninitialised memory that counts against a budget until it is destroyed. Page-aligned if large.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept;
  Buffer& operator=(Buffer&& other) noexcept;
  ~Buffer();

  // Counts against no budget, for data whose owner can neither wait nor fail.
  static Buffer AllocateUnbudgeted(size_t bytes);

  char* data() const { return block_.data(); }
  size_t capacity() const { return block_.size(); }

 private:
  friend class MemoryBudget;
  Buffer(MemoryBudget& budget, MutableBytes block) : budget_(&budget), block_(block) {}

  MemoryBudget* budget_ = nullptr;
  MutableBytes block_;
};

// Hands out the buffers that hold file content, up to a limit, and reuses the large ones because
// faulting in fresh pages costs more than encrypting them. Thread-safe.
class MemoryBudget {
 public:
  // Each use stops short of the next one's limit, and the last of the whole, so whatever frees
  // memory can always get some.
  enum class Use : uint8_t { kPrefetch, kDirty };

  // With less, a writer and the sealing of what it wrote could wait for each other.
  static constexpr size_t kMinimumBytes = 88 * kMiB;

  // Of the large buffers of all budgets, spare ones included. Statistics of malloc miss them.
  static size_t mapped_bytes();

  explicit MemoryBudget(size_t limit_bytes);
  ~MemoryBudget();

  std::optional<Buffer> TryTake(size_t bytes, Use use) CFS_EXCLUDES(mutex_);
  // Waits for other sealed data to be written.
  Buffer TakeForSealing(size_t bytes) CFS_EXCLUDES(mutex_);
  // Never refuses; for a user with a small bound of its own.
  Buffer TakeRegardless(size_t bytes) CFS_EXCLUDES(mutex_);

  // To wait for memory, read the generation, fail to take, then wait for it to pass.
  uint64_t generation() CFS_EXCLUDES(mutex_);
  void WaitPast(uint64_t generation) CFS_EXCLUDES(mutex_);
  void WakeWaiters() CFS_EXCLUDES(mutex_);

  // Gives unused buffers back to the system.
  void Trim() CFS_EXCLUDES(mutex_);
  size_t taken_bytes() CFS_EXCLUDES(mutex_);

 private:
  friend class Buffer;
  size_t LimitFor(Use use) const;
  Buffer Allocate(size_t capacity) CFS_REQUIRES(mutex_);
  void TrimTo(size_t spare_bytes) CFS_REQUIRES(mutex_);
  void Return(MutableBytes block) CFS_EXCLUDES(mutex_);

  const size_t limit_bytes_;
  Mutex mutex_;
  CondVar returned_;
  size_t taken_bytes_ CFS_GUARDED_BY(mutex_) = 0;
  size_t spare_bytes_ CFS_GUARDED_BY(mutex_) = 0;
  std::vector<MutableBytes> spares_ CFS_GUARDED_BY(mutex_);  // Oldest first.
  uint64_t generation_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
