#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "storage/base/memory_budget.h"
#include "storage/base/mutex.h"
#include "storage/units/pack.h"

namespace cipherfs {

class ContentStore;
class FileContent;

// One reader's pace. Only the prefetcher of its file touches it.
struct ReadWindow {
  uint64_t run_begin = 0;
  uint64_t run_end = 0;
  uint64_t scheduled_end = 0;
};

// Decrypts a file ahead of its sequential readers, on the workers. Readers of one file share what
// is loaded. Thread-safe.
class Prefetcher {
 public:
  static constexpr size_t kChunkBytes = 512 * kKiB;
  // The window is as long as the sequential run behind it, so it doubles each time it is consumed.
  static constexpr size_t kMaxWindowBytes = 32 * kMiB;
  // Until a chunk has to be fetched. More would leave the processor's cache before it is read.
  static constexpr size_t kMaxLocalWindowBytes = 4 * kMiB;

  Prefetcher(ContentStore& store, FileContent& file) : store_(store), file_(file) {}

  // Notes a read of a file of `file_size` bytes, and starts loading what should follow. Returns
  // the loaded bytes from `offset` to the end of their chunk, at most `size`, if there are any.
  std::optional<SharedBytes> Read(ReadWindow& window, uint64_t offset, size_t size,
                                  uint64_t file_size) CFS_EXCLUDES(mutex_);

  // Call after changing [begin, end). Returns whether anything was dropped.
  bool Drop(uint64_t begin, uint64_t end) CFS_EXCLUDES(mutex_);
  void Release(const ReadWindow& window) CFS_EXCLUDES(mutex_);
  // Drops everything if nothing was read since the last call; returns whether any is left.
  bool DropIfIdle() CFS_EXCLUDES(mutex_);

 private:
  struct Chunk {
    enum class State : uint8_t { kQueued, kLoading, kFetching, kDone };

    Buffer buffer;
    uint64_t offset = 0;
    State state = State::kQueued;
    size_t size = 0;  // 0 after a failure, which the reader then meets for itself.
  };

  // Returns how many chunks it queued.
  size_t Advance(ReadWindow& window, uint64_t offset, uint64_t end, uint64_t file_size)
      CFS_REQUIRES(mutex_);
  bool DropLocked(uint64_t begin, uint64_t end) CFS_REQUIRES(mutex_);
  // Loads the first queued chunk from `offset` on, without the lock. False if there is none.
  bool LoadNext(uint64_t offset) CFS_REQUIRES(mutex_);
  void Fetch(Chunk& chunk) CFS_EXCLUDES(mutex_);

  ContentStore& store_;
  FileContent& file_;
  Mutex mutex_;
  CondVar loaded_;
  std::map<uint64_t, std::shared_ptr<Chunk>> chunks_ CFS_GUARDED_BY(mutex_);
  bool was_read_ CFS_GUARDED_BY(mutex_) = false;
  size_t max_window_bytes_ CFS_GUARDED_BY(mutex_) = kMaxLocalWindowBytes;
};

}  // namespace cipherfs
