#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>

#include "storage/base/mutex.h"
#include "storage/units/frames.h"

namespace cipherfs {

// The start of a unit's id. Two units that share one are only kept together.
using UnitTag = uint64_t;
using UnitTags = absl::flat_hash_set<UnitTag>;
inline UnitTag TagOf(std::string_view id) { return LoadBigEndian<UnitTag>(id.data()); }
inline UnitTag TagOf(const Unit& unit) { return TagOf(unit.id.view()); }

// Lets a collector run beside those who name units. The collector visits each holder of names
// once, so a name that moves from one holder to another could slip past it. Hence two rules:
//
//   1. Whoever has a name that no holder may have is a Carrier for that long.
//   2. Whoever gives a holder a name pins it, while still a Carrier.
//
// Thread-safe, for one collector at a time. Only the collector ever waits.
class UnitPins {
 public:
  class Carrier {
   public:
    explicit Carrier(UnitPins& pins);
    ~Carrier();
    Carrier(const Carrier&) = delete;
    Carrier& operator=(const Carrier&) = delete;

    // Whether a unit that no holder names is safe to name again.
    bool may_revive() const { return may_revive_; }

   private:
    UnitPins& pins_;
    size_t shift_ = 0;
    bool may_revive_ = false;
  };

  // Both do nothing unless a collector is marking. A page also keeps the units that it names.
  void Pin(const Unit& unit) CFS_EXCLUDES(mutex_);
  void PinPage(const Unit& page) CFS_EXCLUDES(mutex_);

  struct Pinned {
    UnitTags units;
    absl::flat_hash_map<Digest, Unit> pages;
  };
  // Each returns once the Carriers that began before it have ended.
  void BeginMarking() CFS_EXCLUDES(mutex_);
  Pinned BeginSweeping() CFS_EXCLUDES(mutex_);
  void EndCollection() CFS_EXCLUDES(mutex_);

 private:
  enum class Phase : uint8_t { kIdle, kMarking, kLastPins, kSweeping };

  void Enter(Phase phase) CFS_REQUIRES(mutex_);

  Mutex mutex_;
  CondVar carrier_ended_;
  Phase phase_ CFS_GUARDED_BY(mutex_) = Phase::kIdle;
  size_t shift_ CFS_GUARDED_BY(mutex_) = 0;  // Which of the counts new Carriers join.
  std::array<size_t, 2> carriers_ CFS_GUARDED_BY(mutex_) = {};
  Pinned pinned_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
