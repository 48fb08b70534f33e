#include "vault/ledger/ledger.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <utility>

#include "storage/base/log.h"
#include "vault/ledger/index_rebuild.h"
#include "vault/ledger/journal_identity.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

// Bounds the time that recovery takes, and the space that twice-written units take.
constexpr uint64_t kCheckpointJournalBytes = 48 * kMiB;

}  // namespace

Ledger::Ledger(const Parts& parts, pb::JournalMarks marks, JournalEnd end, bool in_background)
    : parts_(parts),
      marks_(std::move(marks)),
      journal_(parts.journal_directory, parts.vault.local_key(), *parts.vault.environment().random,
               end),
      sync_mark_(parts.vault.directory(), parts.vault.local_key()),
      in_background_(in_background),
      checkpointer_(in_background ? 1 : 0) {
  parts_.catalog.SetHealer([this] { return HealIndex(); });
}

Status Ledger::Latch(const Status& status) const {
  parts_.catalog.Fail(status);
  return status;
}

Status Ledger::Write(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends) {
  return Write(edit, ends, [](absl::FunctionRef<Status()> commit) { return commit(); });
}

Status Ledger::Write(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends,
                     CommitWrapper wrap_commit) {
  const size_t backlog = parts_.catalog.backlog();
  if (backlog > 0) CheckpointSoon();
  if (backlog > 1) checkpointer_.Drain();
  {
    const MutexLock passing(gate_);
  }
  bool committed = false;
  const auto watched = [&](Transaction& transaction) {
    Status edited = edit(transaction);
    committed = transaction.has_committed();
    return edited;
  };
  const auto commit = [&] { return parts_.catalog.Write(watched, ends); };
  Status status = wrap_commit(commit);
  if (!status.ok() && HealIndex() && !committed) status = wrap_commit(commit);
  parts_.ticker.Arm();
  return status;
}

void Ledger::CheckpointSoon() {
  if (checkpoint_queued_.exchange(true)) return;
  checkpointer_.Submit([this] {
    {
      const MutexLock lock(checkpoint_mutex_);
      Latch(WriteWhatChanged()).IgnoreError();
    }
    checkpoint_queued_ = false;
  });
}

Status Ledger::Sync() {
  const uint64_t commits = parts_.catalog.commits();
  bool was_durable = false;
  {
    const MutexLock lock(journal_mutex_);
    was_durable = durable_commits_ >= commits;
    if (was_durable && is_sync_mark_ticker_started_) return parts_.catalog.failure();
    if (!was_durable) {
      CFS_RETURN_IF_ERROR(Latch(WriteJournal(nullptr).status()));
      if (journal_.file_bytes() < kCheckpointJournalBytes) return Ok();
    }
  }
  if (was_durable) {
    AdvanceSyncMark();
    return parts_.catalog.failure();
  }
  CheckpointSoon();
  return Ok();
}

void Ledger::ScheduleSyncMark() {
  // With the time that the mark's flush takes, this stays within a second.
  constexpr std::chrono::milliseconds kSyncMarkDelay{500};
  if (in_background_ && !is_sync_mark_ticker_started_) {
    const auto tick = [this] {
      AdvanceSyncMark();
      return false;
    };
    is_sync_mark_ticker_started_ = sync_mark_ticker_.Start(kSyncMarkDelay, tick).ok();
  }
  (is_sync_mark_ticker_started_ ? sync_mark_ticker_ : parts_.ticker).Arm();
}

void Ledger::AdvanceSyncMark() {
  JournalPosition synced;
  {
    const MutexLock lock(journal_mutex_);
    synced = journal_.synced_position();
  }
  // A mark that is behind loses no data, and the next call tries again.
  parts_.space.WithReserve([&] { return sync_mark_.Advance(synced); }).IgnoreError();
}

StatusOr<uint64_t> Ledger::WriteJournal(Catalog::Checkpoint* checkpoint) {
  const uint64_t file = journal_.file_number();
  std::vector<SharedPacks::Run> runs;
  bool has_loose_units = false;
  // A pack is recorded under the catalog's lock, so each unit is either taken here or in a pack
  // that this batch, or an earlier one, records.
  CFS_ASSIGN_OR_RETURN(const Catalog::Unjournaled taken, parts_.catalog.Take(file, checkpoint, [&] {
    runs = parts_.units.shared().TakeForJournal(file, checkpoint != nullptr);
    has_loose_units = checkpoint != nullptr && parts_.units.shared().pending_bytes() > 0;
  }));
  CFS_RETURN_IF_ERROR(parts_.units.large().WaitDurable());

  // The records share the last entry, which is all that a small fsync writes.
  if (runs.empty()) runs.emplace_back();
  std::vector<std::string> secrets;
  size_t bytes = 0;
  for (const SharedPacks::Run& run : runs) {
    pb::JournalBatch sizes;
    sizes.mutable_unit_sizes()->Add(run.unit_sizes.begin(), run.unit_sizes.end());
    sizes.set_holds_pages(run.kind == UnitKind::kMapPage);
    std::string& secret = secrets.emplace_back(sizes.SerializeAsString());
    if (&run == &runs.back()) taken.batch.AppendToString(&secret);
    bytes += secret.size() + run.sealed.bytes.size() + JournalWriter::kEntryOverheadBytes;
  }
  if (!secrets.front().empty()) {
    CFS_RETURN_IF_ERROR(parts_.space.WithReserve([&] { return journal_.Reserve(bytes); }));
    for (size_t i = 0; i < runs.size(); ++i) {
      CFS_RETURN_IF_ERROR(journal_.Append(secrets[i], runs[i].sealed.bytes));
    }
    CFS_RETURN_IF_ERROR(parts_.space.WithReserve([&] { return journal_.Sync(); }));
    ScheduleSyncMark();
  }
  durable_commits_ = taken.commits;
  return has_loose_units ? file : file + 1;
}

Status Ledger::Checkpoint() {
  const MutexLock lock(checkpoint_mutex_);
  return Latch(WriteCheckpoint());
}

Status Ledger::AbandonGaps() {
  const MutexLock lock(checkpoint_mutex_);
  const std::vector<Digest> gaps = parts_.segments.Gaps();
  return gaps.empty() ? Ok() : Latch(WriteCheckpoint(gaps));
}

Status Ledger::WritePacks() {
  return parts_.space.WithReserve([&] { return parts_.units.shared().Flush(); });
}

Status Ledger::EndJournalFile(pb::SegmentPayload& payload) {
  pb::JournalMarks& marks = *payload.mutable_journal();
  marks.set_journal(JournalIdentityOf(parts_.vault).journal());
  const MutexLock lock(journal_mutex_);
  Catalog::Checkpoint checkpoint;
  const StatusOr<uint64_t> first_with_units = WriteJournal(&checkpoint);
  // Before the lock goes, or a waiting Sync could write after the failure.
  CFS_RETURN_IF_ERROR(Latch(first_with_units.status()));
  journal_.EndFile();
  checkpointed_commits_ = durable_commits_;
  payload.set_records(std::move(checkpoint.records));
  marks.set_first_unsealed(journal_.file_number());
  marks.set_first_needed(
      std::min({*first_with_units, checkpoint.first_file_with_drafts, marks.first_unsealed()}));
  journal_remains_ = marks.first_needed() < marks.first_unsealed();
  return Ok();
}

Status Ledger::WriteCheckpoint(const std::vector<Digest>& abandoned) {
  CFS_RETURN_IF_ERROR(HealIndexLocked());
  pb::SegmentPayload payload;
  if (parts_.vault.is_shared()) {
    const MutexLock closed(gate_);
    const Status packed = WritePacks();  // Units that cannot be packed are safe in the journal.
    packed_until_ = parts_.catalog.latest_time();
    if (!packed.ok()) packed_until_ = packed;
    CFS_RETURN_IF_ERROR(EndJournalFile(payload));
  } else {
    CFS_RETURN_IF_ERROR(EndJournalFile(payload));
  }
  const pb::JournalMarks& marks = payload.journal();

  SegmentLog::Sealed segment;
  CFS_RETURN_IF_ERROR(parts_.space.WithReserve([&]() -> Status {  // It may have to store an epoch.
    CFS_ASSIGN_OR_RETURN(segment, parts_.segments.Seal(payload.SerializeAsString(), abandoned));
    return Ok();
  }));
  CFS_RETURN_IF_ERROR(parts_.space.WithReserve([&] { return parts_.segments.Store(segment); }));
  sync_mark_.DiscardBefore(marks.first_needed());
  CFS_RETURN_IF_ERROR(journal_.RemoveFilesBefore(marks.first_needed()));
  marks_ = marks;
  auto rows = parts_.segments.NoteApplied(segment);
  rows.emplace_back(kJournalMarksRow, marks.SerializeAsString());
  return WriteIndex(rows);
}

Status Ledger::WriteIndex(const SegmentLog::Rows& rows) {
  const Status written = parts_.space.WithReserve([&] { return parts_.index.WriteFrozen(rows); });
  if (FailureOf(written) == Failure::kDamage) return HealIndexLocked();
  return parts_.catalog.FinishIndexWrite(written);
}

bool Ledger::HealIndex() {
  if (parts_.index.damage().ok()) return false;
  const MutexLock lock(checkpoint_mutex_);
  return HealIndexLocked().ok();
}

Status Ledger::HealIndexLocked() {
  const Status damage = parts_.index.damage();
  if (damage.ok()) return Ok();
  CFS_RETURN_IF_ERROR(failed_healing_);
  // After a failed checkpoint the segments lack records that only the frozen index has.
  CFS_RETURN_IF_ERROR(parts_.catalog.failure());
  LogWarning("rebuilding the index: " + std::string(MessageOf(damage)));
  failed_healing_ = cipherfs::RebuildIndex(parts_).status();
  return failed_healing_;
}

StatusOr<std::optional<std::string>> Ledger::VerifyIndex() {
  const MutexLock lock(checkpoint_mutex_);
  Status status = parts_.index.Verify();
  if (status.ok()) return std::nullopt;
  if (FailureOf(status) != Failure::kDamage) return status;
  CFS_RETURN_IF_ERROR(HealIndexLocked());
  return std::string(MessageOf(status));
}

StatusOr<uint64_t> Ledger::RebuildIndex() {
  const MutexLock lock(checkpoint_mutex_);
  CFS_RETURN_IF_ERROR(parts_.catalog.failure());
  StatusOr<uint64_t> salvaged = cipherfs::RebuildIndex(parts_);
  if (salvaged.ok()) failed_healing_ = Ok();
  return salvaged;
}

Status Ledger::Withdraw(std::span<const Digest> segments) {
  const MutexLock lock(checkpoint_mutex_);
  CFS_RETURN_IF_ERROR(parts_.catalog.failure());
  for (const Digest& segment : segments) CFS_RETURN_IF_ERROR(parts_.segments.Remove(segment));
  CFS_RETURN_IF_ERROR(cipherfs::RebuildIndex(parts_).status());
  return parts_.catalog.Read([&](Tree&) { return parts_.segments.Reload(); });
}

Status Ledger::Close() {
  checkpointer_.Drain();
  // Units that cannot be packed are safe in the journal, so the checkpoint alone decides.
  WritePacks().IgnoreError();
  Status status = CheckpointIfChanged();
  AdvanceSyncMark();  // If journal files remain.
  return status;
}

Status Ledger::CheckpointIfChanged() {
  const MutexLock lock(checkpoint_mutex_);
  return WriteWhatChanged();
}

Status Ledger::WriteWhatChanged() {
  CFS_RETURN_IF_ERROR(HealIndexLocked());
  if (parts_.catalog.commits() == checkpointed_commits_ && !journal_remains_) {
    CFS_ASSIGN_OR_RETURN(const bool frozen, parts_.catalog.FreezeIndexIfSealed());
    return frozen ? Latch(WriteIndex({})) : Ok();
  }
  return Latch(WriteCheckpoint());
}

StatusOr<Ledger::Sealed> Ledger::SealEverything() {
  // Segments made now would be gone from this directory when it is next opened.
  if (parts_.vault.is_read_only())
    return PosixError(EROFS, "cannot publish from " + parts_.vault.directory().path());
  const MutexLock lock(checkpoint_mutex_);
  CFS_RETURN_IF_ERROR(parts_.catalog.failure());
  const auto has_changed = [&]() CFS_REQUIRES(checkpoint_mutex_) {
    return parts_.catalog.commits() != checkpointed_commits_;
  };
  if (journal_remains_ && !has_changed()) CFS_RETURN_IF_ERROR(WritePacks());
  Sealed sealed{parts_.catalog.latest_time()};
  if (has_changed()) {
    CFS_RETURN_IF_ERROR(Latch(WriteCheckpoint()));
    CFS_RETURN_IF_ERROR(packed_until_.status());
    sealed.latest_time = std::max(sealed.latest_time, *packed_until_);
  }
  sealed.tips = parts_.segments.Frontier();
  sealed.segments = parts_.segments.AppliedInOrder();
  return sealed;
}

Status Ledger::RenameJournal() {
  const MutexLock lock(checkpoint_mutex_);
  return cipherfs::RenameJournal(parts_.vault, marks_);
}

StatusOr<SegmentLog::Rows> Ledger::StoreFetched(const SegmentLog::Sealed& segment,
                                                const pb::JournalMarks& marks) {
  // With this lock, a rebuild of the index either has the segment or has ended before it is
  // applied.
  const MutexLock lock(checkpoint_mutex_);
  CFS_RETURN_IF_ERROR(parts_.catalog.failure());
  if (AreOwnMarks(segment.header, marks, parts_.vault)) {
    CFS_RETURN_IF_ERROR(cipherfs::RenameJournal(parts_.vault, marks_));
  }
  CFS_RETURN_IF_ERROR(parts_.segments.Store(segment));
  return parts_.segments.NoteFetched(segment);
}

}  // namespace cipherfs
