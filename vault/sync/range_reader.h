#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "storage/base/worker_pool.h"
#include "storage/stores/store.h"
#include "storage/units/unit_store.h"
#include "vault/sync/dropped_unit_index.h"
#include "vault/sync/pack_inventory.h"

namespace cipherfs {

// Reads parts of the packs that this device does not hold: from the cache, or else in whole blocks
// from whichever store answers first. Readers of one block share its request. Thread-safe.
class RangeReader final : public AbsentPacks {
 public:
  using Stores = std::vector<std::shared_ptr<Store>>;

  // Called with no lock held, when `store` turns out to lack `pack` or to have it corrupt.
  using BadCopyHandler =
      std::function<void(const Store& store, const Digest& pack, bool is_corrupt)>;

  RangeReader(Engine& engine, std::function<Stores()> stores, BadCopyHandler on_bad_copy);

  // Fails with kUnreachable once no byte has come for 20 s, and with EINTR if the thread's
  // WaitWatcher says so.
  Status Read(const Digest& pack, uint64_t offset, MutableBytes out, IfAbsent if_absent) override;
  void Distrust(const Digest& pack, uint64_t offset, size_t size) override;
  StatusOr<UnitLocations> LocateInDroppedPacks(const Digest& unit) override {
    return dropped_units_.Locate(unit);
  }
  bool is_shared() const override;
  // Fails the reads under way, and all later ones.
  void Stop() { stop_.request_stop(); }

 private:
  using Instant = std::chrono::steady_clock::time_point;

  // Some blocks of a pack that are on their way. Its first reader drives it.
  struct Flight {
    Digest pack;
    uint64_t begin = 0;
    uint64_t end = 0;
    std::string digests = {};  // Of its blocks; empty if it is the whole pack.
    // Both are set once, under the mutex.
    std::optional<Status> outcome = {};
    Buffer bytes = {};
  };
  // One store's part in a flight.
  struct Attempt {
    std::shared_ptr<Store> store;
    std::stop_source stop = {};
    std::atomic<uint64_t> received_bytes = 0;
    Buffer bytes = {};
    // Both are set under the mutex. A quick refusal is an answer too.
    std::optional<Status> outcome = {};
    bool has_answered = false;
  };
  // The part of a read that lies in one block.
  struct Piece {
    uint64_t offset = 0;
    MutableBytes out;
    std::shared_ptr<Flight> flight = nullptr;
  };

  Status Fetch(const Digest& pack, uint64_t offset, MutableBytes out);
  // Gives each piece a flight, but for those now in the cache. Returns the new one, if any.
  std::shared_ptr<Flight> Board(const PackInventory::Pack& pack, std::string_view digests,
                                std::vector<Piece>& pieces) CFS_EXCLUDES(mutex_);
  void Fly(const std::shared_ptr<Flight>& flight, const Stores& stores) CFS_EXCLUDES(mutex_);
  StatusOr<Buffer> Race(const std::shared_ptr<Flight>& flight, Stores stores) CFS_REQUIRES(mutex_);
  void Try(const Flight& flight, Attempt& attempt) CFS_EXCLUDES(mutex_);
  // Waits a moment for any change, and says whether to go on.
  Status Pause() CFS_REQUIRES(mutex_);
  // Those that have let a read down come last.
  Stores Ranked() CFS_EXCLUDES(mutex_);

  Engine& engine_;
  DroppedUnitIndex dropped_units_;
  const std::function<Stores()> stores_;
  const BadCopyHandler on_bad_copy_;
  std::stop_source stop_;

  Mutex mutex_;
  CondVar changed_;
  std::list<std::shared_ptr<Flight>> flights_ CFS_GUARDED_BY(mutex_);
  uint64_t bytes_in_flight_ CFS_GUARDED_BY(mutex_) = 0;
  uint64_t letdowns_ CFS_GUARDED_BY(mutex_) = 0;
  // Both by the store's name.
  std::map<std::string, uint64_t> last_letdown_ CFS_GUARDED_BY(mutex_);
  std::map<std::string, Instant> rests_until_ CFS_GUARDED_BY(mutex_);
  WorkerPool callers_;  // Last, so that its jobs end before what they use.
};

}  // namespace cipherfs
