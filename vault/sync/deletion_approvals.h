#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/sync/pack_inventory.h"

namespace cipherfs {

// The dropped packs that the latest mark phase allows to be deleted from stores. Thread-safe.
class DeletionApprovals {
 public:
  // A recorded pack with live units of the dropped one, which the store must have first.
  struct Replacement {
    PackInventory::Pack pack;
    bool is_intact_here = false;  // Otherwise the store's copy must be read back.
  };
  using ByPack = std::map<Digest, std::vector<Replacement>>;

  // `segment_count` is Traffic::fetched_segments from before the mark phase. Returns whether it
  // allows any deletion that was not allowed before.
  bool Set(ByPack approved, uint64_t segment_count) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    bool has_new = false;
    for (const auto& [pack, replacements] : approved)
      has_new |= segment_count != segment_count_ || !approved_.contains(pack);
    approved_ = std::move(approved);
    segment_count_ = segment_count;
    return has_new;
  }

  // Empty if `pack` is not approved, or a segment that may need it was fetched since.
  std::optional<std::vector<Replacement>> Find(const Digest& pack, uint64_t segment_count) const
      CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    const auto found = approved_.find(pack);
    if (found == approved_.end() || segment_count != segment_count_) return std::nullopt;
    return found->second;
  }

 private:
  mutable Mutex mutex_;
  ByPack approved_ CFS_GUARDED_BY(mutex_);
  uint64_t segment_count_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
