#pragma once

#include <absl/container/flat_hash_set.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/stores/store.h"
#include "storage/units/unit_pins.h"
#include "vault/sync/head.h"

namespace cipherfs {

// The segments, member objects and packs that a store has been seen to hold, by the start of their
// digests and their sizes, so that one that is cut short counts as absent. Thread-safe.
class Holdings {
 public:
  // For an object whose size need not be checked. No object has it.
  static constexpr uint64_t kAnySize = Store::kMaxObjectBytes + 1;

  // For an object that was just written, or read and verified.
  void Add(const Digest& object, uint64_t size) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    corrupt_.erase(object);
    Insert(object, size);
  }
  // For one that was only listed, which says nothing of its bytes.
  void AddListed(const Digest& object, uint64_t size) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (!corrupt_.contains(object)) Insert(object, size);
  }
  void Remove(const Digest& object, uint64_t size) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    tags_.erase(TagOf(object.view()) + size);
    missing_.insert(object);
  }

  // Listings ignore `object` until Add or ForgetCorrupt. The mark outlasts Clear.
  void MarkCorrupt(const Digest& object) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    corrupt_.insert(object);
    missing_.insert(object);
  }
  void ForgetCorrupt(const Digest& object) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    corrupt_.erase(object);
  }
  std::set<Digest> GetCorrupt() const CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    return corrupt_;
  }

  bool Contains(const Digest& object, uint64_t size) const CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    return tags_.contains(TagOf(object.view()) + size);
  }
  void Clear() CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    tags_.clear();
    archived_.clear();
    missing_ = corrupt_;
  }

  // Has everything else sent again.
  void ClearAllBut(const std::vector<std::pair<Digest, uint64_t>>& objects) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    absl::flat_hash_set<uint64_t> kept;
    for (const auto& [object, size] : objects) {
      const uint64_t tag = TagOf(object.view()) + size;
      if (tags_.contains(tag)) kept.insert(tag);
    }
    tags_ = std::move(kept);
  }

  // An archived pack is not sent again, but does not count as a copy.
  void SetArchived(const Digest& pack, bool is_archived) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (is_archived) {
      archived_.insert(TagOf(pack.view()));
    } else {
      archived_.erase(TagOf(pack.view()));
    }
  }
  bool IsArchived(const Digest& pack) const CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    return archived_.contains(TagOf(pack.view()));
  }
  bool HasCopy(const Digest& pack, uint64_t size) const CFS_EXCLUDES(mutex_) {
    return Contains(pack, size) && !IsArchived(pack);
  }

  // Missing means that a listing or a read found no copy. An object that another device has put
  // since the last listing is neither contained nor missing.
  void MarkMissing(const Digest& pack) CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    missing_.insert(pack);
  }
  std::set<Digest> GetMissing() const CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    return missing_;
  }
  bool IsMissing(const Digest& pack) const CFS_EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    return missing_.contains(pack);
  }

 private:
  void Insert(const Digest& object, uint64_t size) CFS_REQUIRES(mutex_) {
    tags_.insert(TagOf(object.view()) + size);
    if (!archived_.contains(TagOf(object.view()))) missing_.erase(object);
  }

  mutable Mutex mutex_;
  std::set<Digest> corrupt_ CFS_GUARDED_BY(mutex_);
  absl::flat_hash_set<uint64_t> tags_ CFS_GUARDED_BY(mutex_);
  UnitTags archived_ CFS_GUARDED_BY(mutex_);
  std::set<Digest> missing_ CFS_GUARDED_BY(mutex_);
};

// One store, as one round of sync uses it.
struct Remote {
  struct SeenHead {
    std::optional<Head> head;  // Absent unless it is whole and a remaining writer's.
    bool is_settled = false;   // There is nothing more to fetch for it.
    bool is_early = false;     // It is whole, and its author's grant has not come.

    bool is_unread() const { return !head && !is_settled; }
  };

  Store& store;
  StoreCall call;
  Holdings& holdings;
  std::map<std::string, SeenHead>& heads;  // By key, as last listed.
  std::set<Digest>& void_objects;          // Its member objects that are past a revocation's cut.
};

// What has crossed, in all. It counts whole objects, each once.
struct Traffic {
  std::atomic<uint64_t> sent_bytes = 0;
  std::atomic<uint64_t> fetched_bytes = 0;
  std::atomic<uint64_t> fetched_segments = 0;
  std::atomic<uint64_t> digested_packs = 0;
};

}  // namespace cipherfs
