#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "storage/index/index.h"
#include "storage/units/pack_catalog.h"
#include "storage/units/unit_pins.h"
#include "vault/ledger/journal.pb.h"
#include "vault/tree/transaction.h"

namespace cipherfs {

pb::Locator LocatorOf(const Digest& pack, const std::vector<PackedUnit>& units, UnitKind kind);

// The tree behind its one lock, and what has been committed to it but is not yet on disk.
// Thread-safe.
class Catalog final : public PackCatalog {
 public:
  // A checkpoint is due at either size, and writers wait for it at twice that.
  static constexpr size_t kCheckpointRecordBytes = 4 * kMiB;
  static constexpr size_t kCheckpointIndexBytes = 6 * kMiB;

  Catalog(Index& index, std::unique_ptr<Tree> tree, Clock& clock, LogId log, std::string device)
      : index_(index),
        clock_(clock),
        log_(log),
        device_(std::move(device)),
        tree_(std::move(tree)) {}

  // Call once, before any record is replayed or written.
  Status LoadClock() CFS_EXCLUDES(mutex_);
  // Call once, after recovery has replayed the records. Starts the clock if it has no saved state.
  Status FinishReplay() CFS_EXCLUDES(mutex_);
  // See CorroboratedClock. Use this, never the wall clock, to decide that a record is old enough.
  std::chrono::nanoseconds GetMinimumAge(RecordId record) CFS_EXCLUDES(mutex_);
  std::optional<std::string> GetClockWarning() CFS_EXCLUDES(mutex_);
  // Takes a new reading, on which the ages that the tree's clock returns are based.
  void UpdateClock() CFS_EXCLUDES(mutex_);
  // UpdateClock, and has the next index write save the clock's state if that needs saving.
  void SaveClockIfNeeded() CFS_EXCLUDES(mutex_);
  LogId log() const { return log_; }
  // Counts the records applied since opening, whichever device wrote them.
  uint64_t applied_record_count() const { return applied_record_count_; }

  template <class Function>
  auto Read(Function read) CFS_EXCLUDES(mutex_) {
    ++demands_;
    const MutexLock lock(mutex_);
    return read(*tree_);
  }
  // Read, for one short step of long work. If others wanted the lock meanwhile, it then stands
  // back.
  Status ReadInTurn(absl::FunctionRef<Status(Tree&)> read) CFS_EXCLUDES(mutex_);
  // If `edit` succeeds, `ends` ends with it.
  Status Write(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends = {})
      CFS_EXCLUDES(mutex_);

  DraftChain NewChain() CFS_EXCLUDES(mutex_);
  Status AddDraft(pb::Draft draft) CFS_EXCLUDES(mutex_);
  // The total size of the changes in the drafts that the journal lacks.
  size_t GetUnjournaledDraftBytes() CFS_EXCLUDES(mutex_);

  // Applies records that are already in a segment or, if not `sealed`, in the journal.
  Status Replay(std::string_view records, bool sealed, const Authority& authority)
      CFS_EXCLUDES(mutex_);
  void PutRows(const std::vector<std::pair<std::string, std::string>>& rows) CFS_EXCLUDES(mutex_);
  // Tells what this device may do, which an approval can change. Set it before any other thread
  // starts.
  void SetAdminCheck(std::function<bool()> is_admin) { is_admin_ = std::move(is_admin); }
  // Keeps a journal file until a chain found in it ends.
  void AdoptChain(DraftChain chain, uint64_t journal_file) CFS_EXCLUDES(mutex_);

  // What journal file `file` must take next.
  struct Unjournaled {
    pb::JournalBatch batch;
    uint64_t commits = 0;  // Counts everything up to the batch's end.
  };
  struct Checkpoint {
    std::string records;
    uint64_t first_file_with_drafts = 0;
  };
  // Runs `at_the_same_moment` under the lock. With `checkpoint`, also freezes the index and fills
  // it with the records that the frozen changes reflect.
  StatusOr<Unjournaled> Take(uint64_t file, Checkpoint* checkpoint,
                             absl::FunctionRef<void()> at_the_same_moment) CFS_EXCLUDES(mutex_);
  // For an index that reflects segments and nothing else.
  void FreezeIndex() CFS_EXCLUDES(mutex_);
  // The same, if that is so and the index has changed. Returns whether it did.
  StatusOr<bool> FreezeIndexIfSealed() CFS_EXCLUDES(mutex_);
  // Takes the outcome of writing the frozen index. The segments hold what it would, so a full disk
  // only leaves the changes in memory, until they are too many.
  Status FinishIndexWrite(const Status& written) CFS_EXCLUDES(mutex_);
  // Why frozen changes are still in memory, or OK.
  Status unwritten_index() CFS_EXCLUDES(mutex_);
  // Gives Locate a way to rebuild a damaged index. Set it before any other thread starts.
  void SetHealer(std::function<bool()> heal) { heal_ = std::move(heal); }

  // Index::Replace, with an index that reflects all segments. Applies the other records again.
  Status ReplaceIndex(absl::FunctionRef<StatusOr<std::unique_ptr<Index>>()> open)
      CFS_EXCLUDES(mutex_);

  uint64_t commits() CFS_EXCLUDES(mutex_);
  // The time in the id of the latest record applied.
  uint64_t latest_time() CFS_EXCLUDES(mutex_) {
    return Read([](Tree& tree) { return tree.totals().latest_time(); });
  }
  // Rises whenever the tree may have changed, by any device's records.
  uint64_t generation() const { return generation_; }
  // What waits for a checkpoint, in whole checkpoints' worth.
  size_t backlog() CFS_EXCLUDES(mutex_);

  // From now on nothing is written, so that nothing after a loss can look durable.
  void Fail(const Status& failure) CFS_EXCLUDES(mutex_);
  Status failure() CFS_EXCLUDES(mutex_);

  Status RecordPack(const Digest& pack, const std::vector<PackedUnit>& units,
                    UnitKind kind) override;
  StatusOr<UnitLocations> Locate(const Digest& unit) override;
  // The packs that came or went since the last call.
  std::vector<PackSummary> TakePackChanges() CFS_EXCLUDES(mutex_);
  void NoteFingerprint(uint64_t fingerprint, const Unit& unit) override;
  std::optional<Unit> FindFingerprint(uint64_t fingerprint) override;
  Status ForgetFingerprints(const UnitTags& units, absl::FunctionRef<Status()> between_turns)
      CFS_EXCLUDES(mutex_);

 private:
  void FreezeIndexLocked() CFS_REQUIRES(mutex_);
  void NoteAppliedRecords() CFS_REQUIRES(mutex_);
  void SaveClock() CFS_REQUIRES(mutex_);

  Index& index_;
  Clock& clock_;
  const LogId log_;
  const std::string device_;

  std::function<bool()> heal_;
  std::function<bool()> is_admin_ = [] { return false; };
  std::atomic<uint64_t> demands_ = 0;  // For the lock.
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<uint64_t> applied_record_count_ = 0;

  Mutex mutex_;
  Status unwritten_index_ CFS_GUARDED_BY(mutex_);
  size_t unwritten_indexes_ CFS_GUARDED_BY(mutex_) = 0;
  CorroboratedClock corroborated_clock_ CFS_GUARDED_BY(mutex_){clock_, device_};
  std::unique_ptr<Tree> tree_ CFS_GUARDED_BY(mutex_);
  Status failure_ CFS_GUARDED_BY(mutex_);
  // Why the tree holds part of a transaction. Stops writes until the index is replaced.
  Status torn_ CFS_GUARDED_BY(mutex_);
  bool log_started_ CFS_GUARDED_BY(mutex_) = false;
  uint64_t commits_ CFS_GUARDED_BY(mutex_) = 0;
  std::string unsealed_ CFS_GUARDED_BY(mutex_);     // Records that no segment holds.
  size_t journaled_ CFS_GUARDED_BY(mutex_) = 0;     // How much of that the journal holds.
  pb::JournalBatch drafts_ CFS_GUARDED_BY(mutex_);  // Not yet journaled.
  size_t draft_bytes_ CFS_GUARDED_BY(mutex_) = 0;
  std::optional<std::vector<PackSummary>> pack_changes_ CFS_GUARDED_BY(mutex_);  // Once asked for.
  uint64_t chains_made_ CFS_GUARDED_BY(mutex_) = 0;
  // The journal file in which each live chain last restarted.
  absl::flat_hash_map<DraftChain, uint64_t> chain_files_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
