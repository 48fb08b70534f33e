#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "storage/base/mutex.h"
#include "storage/base/worker_pool.h"
#include "storage/units/pack_catalog.h"

namespace cipherfs {

class Cas;

// Writes units that are packs by themselves, in the background. Records may name one at once,
// provided that they reach the disk only after WaitDurable. Thread-safe.
class LargePacks {
 public:
  LargePacks(Cas& cas, PackCatalog& catalog, WorkerPool& writers)
      : cas_(cas), catalog_(catalog), writers_(writers) {}

  // Sets disk space aside before it returns, so a full disk fails this call and not the write.
  Status Add(const Digest& id, SharedBytes sealed) CFS_EXCLUDES(mutex_);
  // A pack that is not yet in the CAS.
  std::optional<SharedBytes> Find(const Digest& id) CFS_EXCLUDES(mutex_);
  // Waits for the packs added before this call. Once one has failed, fails for good.
  Status WaitDurable() CFS_EXCLUDES(mutex_);

 private:
  struct Pending {
    Digest id;
    SharedBytes sealed;
  };
  void Finish(uint64_t ticket, const Status& status) CFS_EXCLUDES(mutex_);

  Cas& cas_;
  PackCatalog& catalog_;
  WorkerPool& writers_;

  Mutex mutex_;
  CondVar finished_;
  uint64_t next_ticket_ CFS_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Pending> pending_ CFS_GUARDED_BY(mutex_);
  Status failure_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
