#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/tree/tree.h"

namespace cipherfs {

class Engine;

// The packs that records name, and which of them this device holds. It is read from the index and
// the disk when first asked, and follows the records from then on. Thread-safe.
class PackInventory {
 public:
  struct Pack : PackSummary {
    bool is_held = false;
    bool is_wanted = true;  // This device is to hold it.
    // The cache had no more room for it, so eviction deletes it instead of caching it again.
    bool is_expired = false;
  };
  using Filter = absl::FunctionRef<bool(const Pack&)>;

  explicit PackInventory(Engine& engine) : engine_(engine) {}

  // Has the next call look at the disk again.
  void Forget() CFS_EXCLUDES(mutex_);

  // Newest first. `wanted` and `visit` run under a lock.
  StatusOr<std::vector<Pack>> Select(Filter wanted) CFS_EXCLUDES(mutex_);
  Status ForEach(absl::FunctionRef<void(const Pack&)> visit) CFS_EXCLUDES(mutex_);
  StatusOr<std::optional<Pack>> Find(const Digest& id) CFS_EXCLUDES(mutex_);
  void SetHeld(const Digest& id, bool is_held) CFS_EXCLUDES(mutex_);

  // Whether every recorded pack is held.
  StatusOr<bool> HoldsAllPacks() CFS_EXCLUDES(mutex_);
  // Rises whenever a pack comes to be held or is lost.
  uint64_t changes() const { return changes_; }

  struct Pinned {
    absl::flat_hash_set<Digest> packs;
    // A held pack that was recorded later may be under a pin too.
    uint64_t as_of = UINT64_MAX;

    bool operator==(const Pinned&) const = default;
  };
  // With any, only those packs and the ones with pages are wanted; else all.
  void SetPinned(std::optional<Pinned> pinned) CFS_EXCLUDES(mutex_);
  // Rises whenever that changes.
  uint64_t wishes() const { return wishes_; }

  // The packs that have been dropped, and whose files are still here.
  StatusOr<std::vector<Digest>> Dropped() CFS_EXCLUDES(mutex_);
  // Rises whenever a pack is dropped.
  StatusOr<uint64_t> CountDrops() CFS_EXCLUDES(mutex_);

 private:
  Status CatchUp() CFS_REQUIRES(mutex_);
  Status Load() CFS_REQUIRES(mutex_);
  Status UpdateHeld(const Digest& id, bool is_held) CFS_REQUIRES(mutex_);
  Pack WithWish(Pack pack) const CFS_REQUIRES(mutex_);
  StatusOr<bool> IsOnDisk(const Digest& id) const;

  Engine& engine_;
  std::atomic<uint64_t> changes_ = 0;
  std::atomic<uint64_t> wishes_ = 0;
  Mutex mutex_;  // Held while it reads the index and the disk.
  bool is_loaded_ CFS_GUARDED_BY(mutex_) = false;
  absl::btree_map<Digest, Pack> packs_ CFS_GUARDED_BY(mutex_);
  std::optional<Pinned> pinned_ CFS_GUARDED_BY(mutex_);
  std::set<Digest> dropped_ CFS_GUARDED_BY(mutex_);
  absl::flat_hash_set<Digest> expired_ CFS_GUARDED_BY(mutex_);
  std::optional<bool> holds_all_packs_ CFS_GUARDED_BY(mutex_);  // Empty after any change.
  uint64_t drops_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
