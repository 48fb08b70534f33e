#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "storage/base/memory_budget.h"
#include "storage/base/mutex.h"
#include "storage/base/worker_pool.h"
#include "storage/units/pack_catalog.h"

namespace cipherfs {

class Cas;

// Gathers small units into packs. A unit stays in memory, and is the journal's to make durable,
// until its pack is durable and recorded. Thread-safe.
class SharedPacks {
 public:
  static constexpr size_t kTargetPackBytes = 6 * kMiB;
  static constexpr size_t kMaxPackBytes = 8 * kMiB;
  // Keeps the record of a pack of tiny units near 2 MiB.
  static constexpr size_t kMaxUnitsPerPack = 65'536;

  SharedPacks(Cas& cas, PackCatalog& catalog, MemoryBudget& memory, WorkerPool& writers)
      : cas_(cas), catalog_(catalog), memory_(memory), writers_(writers) {}

  // Waits while too many packs are being written, and fails while they cannot be.
  Status Add(const Digest& id, std::string_view sealed, UnitKind kind) CFS_EXCLUDES(mutex_);
  // Add for a unit from the journal, which must be readable even if no pack can be written.
  void Restore(std::string_view sealed, UnitKind kind) CFS_EXCLUDES(mutex_);
  std::optional<SharedBytes> Find(const Digest& id) CFS_EXCLUDES(mutex_);
  // Writes and records every unit, however small the last pack is.
  Status Flush() CFS_EXCLUDES(mutex_);

  struct Run {
    SharedBytes sealed;
    std::vector<uint32_t> unit_sizes;
    UnitKind kind = UnitKind::kContent;
  };
  // The units that the caller must now write to journal file `file`. With `move_older`, those
  // that earlier files hold are among them, so that those files can go.
  std::vector<Run> TakeForJournal(uint64_t file, bool move_older) CFS_EXCLUDES(mutex_);
  // Of the units in memory.
  size_t pending_bytes() CFS_EXCLUDES(mutex_);
  std::vector<PackedUnit> PendingUnits() CFS_EXCLUDES(mutex_);

 private:
  enum class State : uint8_t { kOpen, kDue, kWriting, kFailed };
  struct Pack {
    UnitKind kind = UnitKind::kContent;
    Buffer buffer;
    size_t size = 0;
    std::vector<PackedUnit> units = {};
    absl::flat_hash_map<Digest, std::string_view> contents = {};
    State state = State::kOpen;
    size_t journaled_units = 0;
    size_t journaled_bytes = 0;
    uint64_t first_journal_file = 0;
  };

  size_t CountClosed() const CFS_REQUIRES(mutex_);
  // Returns whether a pack became due.
  bool Append(const Digest& id, std::string_view sealed, UnitKind kind) CFS_REQUIRES(mutex_);
  Status WaitForBacklog(size_t at_most) CFS_EXCLUDES(mutex_);
  void WriteDuePacks() CFS_EXCLUDES(mutex_);
  void Write(const std::shared_ptr<Pack>& pack) CFS_EXCLUDES(mutex_);

  Cas& cas_;
  PackCatalog& catalog_;
  MemoryBudget& memory_;
  WorkerPool& writers_;

  Mutex mutex_;
  CondVar written_;
  std::deque<std::shared_ptr<Pack>> packs_ CFS_GUARDED_BY(mutex_);  // One of each kind can be open.
  Status last_failure_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
