#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <vector>

#include "storage/base/memory_budget.h"
#include "storage/base/mutex.h"
#include "storage/base/worker_pool.h"
#include "storage/units/unit_store.h"
#include "vault/content/extent_maps.h"

namespace cipherfs {

class FileContent;
struct StoredContent;

// What the contents of all open files share: units, maps, workers and memory. Thread-safe.
class ContentStore {
 public:
  ContentStore(UnitStore& units, MemoryBudget& memory, size_t worker_threads)
      : units_(units),
        memory_(memory),
        maps_(units),
        fetchers_(worker_threads > 0 ? kFetcherThreads : 0),
        workers_(worker_threads) {}

  UnitStore& units() { return units_; }
  MemoryBudget& memory() { return memory_; }
  ExtentMaps& maps() { return maps_; }
  WorkerPool& workers() { return workers_; }
  // For prefetching that waits on the network, which must not hold up the workers.
  WorkerPool& fetchers() { return fetchers_; }

  void Drain() {
    workers_.Drain();
    fetchers_.Drain();
  }

  // Under pressure, drops what was prefetched, seals the largest dirty buffer early, and waits.
  // Fails if the memory is held by data that cannot be stored.
  StatusOr<Buffer> TakeDirtyBuffer(size_t bytes) CFS_EXCLUDES(mutex_);
  // Drops what was prefetched for files not read since the last call; returns whether any is left.
  bool DropIdlePrefetch() CFS_EXCLUDES(mutex_);

  // Both give a new holder the units that they name; see UnitPins.
  void Pin(const MapPage& page);
  Status Pin(const StoredContent& content);
  // The contents in memory: of open files, of puts under way and of prefetches.
  std::vector<std::shared_ptr<FileContent>> Files() CFS_EXCLUDES(mutex_);

  // Written, but in no pack yet.
  uint64_t unwritten_content_bytes() { return dirty_bytes_ + units_.shared().pending_bytes(); }
  // The space that it will take, as small units go to the journal and to a pack.
  uint64_t unwritten_bytes() { return dirty_bytes_ + (2 * units_.shared().pending_bytes()); }

 private:
  friend class FileContent;

  // A chunk each: 12 MiB in flight fills 1 Gbit/s at a round trip of 100 ms.
  static constexpr size_t kFetcherThreads = 24;
  void Register(const std::shared_ptr<FileContent>& file) CFS_EXCLUDES(mutex_);
  void Unregister(const FileContent* file) CFS_EXCLUDES(mutex_);
  Status RelievePressure() CFS_EXCLUDES(mutex_);

  UnitStore& units_;
  MemoryBudget& memory_;
  ExtentMaps maps_;
  std::atomic<uint64_t> dirty_bytes_ = 0;
  std::atomic<size_t> sealed_changes_ = 0;  // Of all files, not yet folded into their maps.
  Mutex mutex_;
  absl::flat_hash_map<const FileContent*, std::weak_ptr<FileContent>> files_ CFS_GUARDED_BY(mutex_);
  // Last, so that their jobs end before what they use.
  WorkerPool fetchers_;
  WorkerPool workers_;
};

}  // namespace cipherfs
