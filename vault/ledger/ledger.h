#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/ticker.h"
#include "storage/base/worker_pool.h"
#include "storage/journal/journal_writer.h"
#include "storage/journal/sync_mark.h"
#include "storage/units/unit_store.h"
#include "vault/ledger/catalog.h"
#include "vault/ledger/space_guard.h"
#include "vault/log/segment_log.h"

namespace cipherfs {

class UnlockedVault;

// The index row that holds the JournalMarks of the segments that the index reflects.
inline constexpr std::string_view kJournalMarksRow = "J";

// Takes what the catalog commits to the disk. The order of its writes keeps three invariants:
//
//   1. A record reaches the journal no earlier than the content that it names.
//   2. A segment holds only records that the journal held, and the index only those of segments.
//   3. A journal file goes only when segments and packs hold all that counts in it.
//
// In a shared vault each segment also locates the content that it names, so that other devices can
// read what they show however few segments reach them.
//
// Thread-safe.
class Ledger {
 public:
  struct Parts {
    const UnlockedVault& vault;
    const AnchoredDirectory& journal_directory;
    Index& index;
    SegmentLog& segments;
    Catalog& catalog;
    UnitStore& units;
    SpaceGuard& space;
    Ticker& ticker;  // Armed whenever there is something to sync.
  };

  Ledger(const Parts& parts, pb::JournalMarks marks, JournalEnd end, bool in_background);

  // Runs `query` and, if that met damage in the index, runs it again on a rebuilt one.
  template <class Query>
  auto Healing(Query query) {
    auto result = query();
    if (HealIndex()) return query();
    return result;
  }
  // Catalog::Read, with Healing.
  template <class Function>
  auto Read(Function read) {
    return Healing([&] { return parts_.catalog.Read(read); });
  }
  // Catalog::Write, which waits if checkpoints have fallen behind. An `edit` that met damage in the
  // index, and committed nothing, runs again.
  Status Write(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends = {});
  // The same, with each attempt to commit passed through `wrap_commit`. A lock that it takes is not
  // held while waiting for a checkpoint or rebuilding the index.
  using CommitWrapper = absl::FunctionRef<Status(absl::FunctionRef<Status()> commit)>;
  Status Write(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends,
               CommitWrapper wrap_commit);
  const Parts& parts() const { return parts_; }
  Catalog& catalog() const { return parts_.catalog; }

  // Makes everything committed so far durable, with one flush of the journal.
  Status Sync() CFS_EXCLUDES(journal_mutex_);
  // Seals the records into a segment, writes the index, and removes needless journal files.
  Status Checkpoint() CFS_EXCLUDES(checkpoint_mutex_, journal_mutex_);
  // Checkpoint, unless there is nothing for it to do.
  Status CheckpointIfChanged() CFS_EXCLUDES(checkpoint_mutex_, journal_mutex_);
  // For a vault that is shared: puts every unit into a pack and every record into a segment.
  struct Sealed {
    uint64_t latest_time = 0;  // No record of this device's up to this time is outside them.
    std::vector<Digest> tips;
    std::vector<SegmentPlace> segments;
  };
  StatusOr<Sealed> SealEverything() CFS_EXCLUDES(checkpoint_mutex_, journal_mutex_, gate_);
  // Stores another opening's segment, and notes it as applied. The caller must then apply its
  // records, and put the resulting rows into the index last.
  StatusOr<SegmentLog::Rows> StoreFetched(const SegmentLog::Sealed& segment,
                                          const pb::JournalMarks& marks)
      CFS_EXCLUDES(checkpoint_mutex_);
  // Gives the journal a new random id; see journal_identity.h.
  Status RenameJournal() CFS_EXCLUDES(checkpoint_mutex_);
  // Leaves no journal, if all goes well. Nothing else may be running.
  Status Close();

  // Rebuilds the index if damage was met in it; returns whether it is sound again.
  bool HealIndex() CFS_EXCLUDES(checkpoint_mutex_);
  // Reads all of the index and heals it. Returns the damage that was healed, if there was any.
  StatusOr<std::optional<std::string>> VerifyIndex() CFS_EXCLUDES(checkpoint_mutex_);
  // Declares that the lost segments will not come back.
  Status AbandonGaps() CFS_EXCLUDES(checkpoint_mutex_, journal_mutex_);
  // For a device that writes nothing: removes these segments, and all effect of their records.
  Status Withdraw(std::span<const Digest> segments) CFS_EXCLUDES(checkpoint_mutex_);
  // See index_rebuild.h.
  StatusOr<uint64_t> RebuildIndex() CFS_EXCLUDES(checkpoint_mutex_);

 private:
  Status HealIndexLocked() CFS_REQUIRES(checkpoint_mutex_);
  // Returns the first journal file that is still needed for units.
  StatusOr<uint64_t> WriteJournal(Catalog::Checkpoint* checkpoint) CFS_REQUIRES(journal_mutex_);
  Status WriteCheckpoint(const std::vector<Digest>& abandoned = {}) CFS_REQUIRES(checkpoint_mutex_)
  CFS_EXCLUDES(journal_mutex_);
  // The first half of a checkpoint: journals what `payload` is to hold.
  Status EndJournalFile(pb::SegmentPayload& payload) CFS_REQUIRES(checkpoint_mutex_)
  CFS_EXCLUDES(journal_mutex_);
  Status WritePacks();
  Status WriteIndex(const SegmentLog::Rows& rows) CFS_REQUIRES(checkpoint_mutex_);
  // Writes just the index, if only other openings' records have changed it.
  Status WriteWhatChanged() CFS_REQUIRES(checkpoint_mutex_);
  // The sync mark takes a flush of its own, so it follows the journal's in the background. With no
  // thread for that, a Sync that has nothing to flush writes it.
  void ScheduleSyncMark() CFS_REQUIRES(journal_mutex_);
  void AdvanceSyncMark() CFS_EXCLUDES(journal_mutex_);
  void CheckpointSoon();
  Status Latch(const Status& status) const;

  const Parts parts_;

  std::atomic<bool> checkpoint_queued_ = false;

  Mutex checkpoint_mutex_;
  pb::JournalMarks marks_ CFS_GUARDED_BY(checkpoint_mutex_);
  uint64_t checkpointed_commits_ CFS_GUARDED_BY(checkpoint_mutex_) = 0;
  Status failed_healing_ CFS_GUARDED_BY(checkpoint_mutex_);  // So that not every read tries again.
  bool journal_remains_ CFS_GUARDED_BY(checkpoint_mutex_) = false;
  // Of the latest checkpoint while shared: the time of its last record, or why units stayed loose.
  StatusOr<uint64_t> packed_until_ CFS_GUARDED_BY(checkpoint_mutex_) = uint64_t{0};

  Mutex gate_;  // Writers pass through it. Between the other two in the order of locks.

  Mutex journal_mutex_;
  JournalWriter journal_;  // Under journal_mutex_, but for removing old files.
  uint64_t durable_commits_ CFS_GUARDED_BY(journal_mutex_) = 0;
  JournalSyncMark sync_mark_;
  const bool in_background_;
  bool is_sync_mark_ticker_started_ CFS_GUARDED_BY(journal_mutex_) = false;
  Ticker sync_mark_ticker_;

  WorkerPool checkpointer_;  // Last, so that its jobs end before what they use.
};

}  // namespace cipherfs
