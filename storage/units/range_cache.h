#pragma once

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/disk/anchored_directory.h"
#include "storage/units/unit_pins.h"

namespace cipherfs {

class Cas;

// Parts of packs, on the disk, within a hard limit. Each run of bytes is a file named
// TAG-OFFSET-SIZE-NUMBER. Fetched runs are not synced, so readers must verify what they get. The
// least recently used runs go first; after a restart, the oldest. Thread-safe.
//
// A run that came from MoveFromPacks is *unverified*: no store has been seen to return those bytes.
// Its name ends in -DIGEST, and to make room it is moved back to `packs` instead of being deleted.
class RangeCache {
 public:
  // Bounds its memory, to about 10 MiB, and the time to list it.
  static constexpr size_t kMaxRuns = 131'072;

  // Looks at the disk only when it is first used.
  RangeCache(AnchoredDirectory parent, std::string_view name, uint64_t limit_bytes, Cas& packs)
      : parent_(std::move(parent)), name_(name), packs_(packs), limit_bytes_(limit_bytes) {}

  void SetLimit(uint64_t bytes) CFS_EXCLUDES(mutex_);
  uint64_t bytes() CFS_EXCLUDES(mutex_);

  bool Contains(const Digest& pack, uint64_t offset, uint64_t size) CFS_EXCLUDES(mutex_);
  // False unless it has all of it. Forgets a run that cannot be read.
  bool Read(const Digest& pack, uint64_t offset, MutableBytes out) CFS_EXCLUDES(mutex_);

  // Keeps the bytes if it can, in place of any runs that they overlap.
  void Add(const Digest& pack, uint64_t offset, std::string_view bytes) CFS_EXCLUDES(mutex_);
  // Returns false, and leaves the pack where it is, if `size` does not fit in the limit.
  StatusOr<bool> MoveFromPacks(const Digest& pack, uint64_t size) CFS_EXCLUDES(mutex_);
  // The packs that were moved back since the last call.
  std::vector<Digest> TakeReturnedPacks() CFS_EXCLUDES(mutex_);
  // Moves back up to `count` unverified runs, the least recently used first.
  void ReturnUnverifiedRuns(size_t count) CFS_EXCLUDES(mutex_);
  bool IsUnverified(const Digest& pack) CFS_EXCLUDES(mutex_);
  // The packs that have any run.
  UnitTags ListPacks() CFS_EXCLUDES(mutex_);

  // These delete whole runs, and return the bytes freed. Shrink deletes no unverified run.
  uint64_t Forget(const Digest& pack, uint64_t offset = 0, uint64_t size = UINT32_MAX)
      CFS_EXCLUDES(mutex_);
  uint64_t Shrink(uint64_t by_bytes) CFS_EXCLUDES(mutex_);

 private:
  using Place = std::pair<UnitTag, uint64_t>;  // A pack, and an offset in it.
  struct Run {
    uint64_t size = 0;
    uint64_t number = 0;
    uint64_t last_use = 0;
  };
  using Runs = absl::btree_map<Place, Run>;

  std::string NameOf(const Place& place, const Run& run) const CFS_REQUIRES(mutex_);
  void Load() CFS_REQUIRES(mutex_);
  // The first run that ends after `place`, in its pack or a later one.
  Runs::iterator Seek(const Place& place) CFS_REQUIRES(mutex_);
  // Counts a new run against the limit. Empty if it cannot fit.
  std::optional<Run> Reserve(uint64_t size) CFS_REQUIRES(mutex_);
  void Insert(const Place& place, Run run) CFS_REQUIRES(mutex_);
  Runs::iterator Erase(Runs::iterator run) CFS_REQUIRES(mutex_);
  Runs::iterator EraseEntry(Runs::iterator run) CFS_REQUIRES(mutex_);
  // Deletes the run or, if it is unverified, moves it back. Returns false if that fails.
  bool Release(Runs::iterator run) CFS_REQUIRES(mutex_);
  void EraseOverlapping(const Place& place, uint64_t size) CFS_REQUIRES(mutex_);
  void ShrinkTo(uint64_t bytes) CFS_REQUIRES(mutex_);

  const AnchoredDirectory parent_;
  const std::string name_;
  Cas& packs_;

  Mutex mutex_;  // Held while files are removed, but not while they are read or written.
  bool is_loaded_ CFS_GUARDED_BY(mutex_) = false;
  std::optional<AnchoredDirectory> directory_ CFS_GUARDED_BY(mutex_);
  uint64_t limit_bytes_ CFS_GUARDED_BY(mutex_);
  uint64_t bytes_ CFS_GUARDED_BY(mutex_) = 0;  // With the runs that are being written.
  uint64_t last_number_ CFS_GUARDED_BY(mutex_) = 0;
  Runs runs_ CFS_GUARDED_BY(mutex_);
  absl::btree_map<uint64_t, Place> by_last_use_ CFS_GUARDED_BY(mutex_);
  absl::btree_map<UnitTag, Digest> unverified_ CFS_GUARDED_BY(mutex_);
  std::vector<Digest> returned_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
