#include "vault/ledger/catalog.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "storage/base/log.h"
#include "vault/ledger/space_guard.h"
#include "vault/tree/rows.h"

namespace cipherfs {

Status Catalog::ReadInTurn(absl::FunctionRef<Status(Tree&)> read) {
  const uint64_t demands = demands_;
  Status status;
  {
    const MutexLock lock(mutex_);
    status = read(*tree_);
  }
  // The lock is not fair: taken again at once, it would never reach those who wait.
  if (demands_ != demands) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return status;
}

Status Catalog::Write(absl::FunctionRef<Status(Transaction&)> edit,
                      std::optional<DraftChain> ends) {
  ++demands_;
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(failure_);
  CFS_RETURN_IF_ERROR(torn_);
  Transaction transaction(*tree_, log_, clock_.Now(), unsealed_, is_admin_());
  const int64_t skew_nanos =
      corroborated_clock_.is_started() ? corroborated_clock_.MeasureSkew(transaction.now()) : 0;
  transaction.set_clock_skew_nanos(skew_nanos);
  Status status = edit(transaction);
  ++generation_;
  if (transaction.has_committed()) {
    ++commits_;
    if (!std::exchange(log_started_, true) ||
        corroborated_clock_.corrections().confirmed_size() > 0) {
      Transaction start(*tree_, log_, transaction.now(), unsealed_, /*is_admin=*/false);
      start.set_clock_skew_nanos(skew_nanos);
      pb::LogStart& log_start = *start.Add().mutable_log_start();
      log_start.set_device_name(device_);
      corroborated_clock_.MoveConfirmedCorrections(log_start);
      torn_.Update(start.Commit());
    }
  }
  NoteAppliedRecords();
  torn_.Update(transaction.failure());
  if (status.ok() && ends) {
    Set(drafts_.add_ended_chains(), *ends);
    ++commits_;
  }
  return status;
}

DraftChain Catalog::NewChain() {
  const MutexLock lock(mutex_);
  return {.time = ++chains_made_, .log = log_};
}

Status Catalog::AddDraft(pb::Draft draft) {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(failure_);
  draft_bytes_ += draft.changes().size();
  *drafts_.add_drafts() = std::move(draft);
  ++commits_;
  return Ok();
}

size_t Catalog::GetUnjournaledDraftBytes() {
  const MutexLock lock(mutex_);
  return draft_bytes_;
}

Status Catalog::Replay(std::string_view records, bool sealed, const Authority& authority) {
  const MutexLock lock(mutex_);
  if (corroborated_clock_.is_started()) corroborated_clock_.MeasureSkew();
  CFS_RETURN_IF_ERROR(ApplyRecords(*tree_, records, authority));
  NoteAppliedRecords();
  if (!sealed) {
    // Ahead of anything that recovery itself has committed, which the journal still lacks.
    unsealed_.insert(journaled_, records);
    journaled_ += records.size();
  }
  return Ok();
}

void Catalog::PutRows(const std::vector<std::pair<std::string, std::string>>& rows) {
  const MutexLock lock(mutex_);
  for (const auto& [key, value] : rows) index_.Put(key, value);
}

void Catalog::AdoptChain(DraftChain chain, uint64_t journal_file) {
  const MutexLock lock(mutex_);
  chain_files_[chain] = journal_file;
}

StatusOr<Catalog::Unjournaled> Catalog::Take(uint64_t file, Checkpoint* checkpoint,
                                             absl::FunctionRef<void()> at_the_same_moment) {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(failure_);
  if (checkpoint != nullptr) CFS_RETURN_IF_ERROR(torn_);
  Unjournaled taken{.commits = commits_};
  taken.batch.Swap(&drafts_);
  draft_bytes_ = 0;
  taken.batch.set_records(unsealed_.substr(std::exchange(journaled_, unsealed_.size())));
  for (const pb::Draft& draft : taken.batch.drafts()) {
    if (draft.restarts()) chain_files_[IdOf<DraftChain>(draft.chain())] = file;
  }
  for (const pb::Id& chain : taken.batch.ended_chains()) {
    chain_files_.erase(IdOf<DraftChain>(chain));
  }
  at_the_same_moment();

  if (checkpoint != nullptr) {
    *checkpoint = {.records = std::exchange(unsealed_, {}), .first_file_with_drafts = file + 1};
    journaled_ = 0;
    for (const auto& [chain, first] : chain_files_) {
      checkpoint->first_file_with_drafts = std::min(checkpoint->first_file_with_drafts, first);
    }
    FreezeIndexLocked();
  }
  return taken;
}

Status Catalog::LoadClock() {
  const MutexLock lock(mutex_);
  CFS_ASSIGN_OR_RETURN(auto state, ReadRow<pb::ClockState>(index_, rows::Key(rows::kClockState)));
  if (state) corroborated_clock_.Load(*std::move(state));
  return Ok();
}

Status Catalog::FinishReplay() {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(tree_->AttachClock(corroborated_clock_));
  corroborated_clock_.MeasureSkew();
  tree_->SetOwnLog(log_);
  return Ok();
}

std::chrono::nanoseconds Catalog::GetMinimumAge(RecordId record) {
  const MutexLock lock(mutex_);
  corroborated_clock_.MeasureSkew();
  return corroborated_clock_.GetMinimumAge(record);
}

std::optional<std::string> Catalog::GetClockWarning() {
  const MutexLock lock(mutex_);
  return corroborated_clock_.GetWarning();
}

void Catalog::UpdateClock() {
  const MutexLock lock(mutex_);
  corroborated_clock_.MeasureSkew();
}

void Catalog::SaveClockIfNeeded() {
  const MutexLock lock(mutex_);
  corroborated_clock_.MeasureSkew();
  if (corroborated_clock_.needs_saving()) SaveClock();
}

void Catalog::SaveClock() {
  if (!corroborated_clock_.is_started()) return;
  index_.Put(rows::Key(rows::kClockState), corroborated_clock_.Save());
}

void Catalog::NoteAppliedRecords() {
  const AppliedRecords applied = tree_->TakeAppliedRecords();
  applied_record_count_ += applied.count;
  if (corroborated_clock_.is_started()) {
    corroborated_clock_.NoteArrival(applied, tree_->totals().latest_time());
  }
}

void Catalog::FreezeIndexLocked() {
  SaveClock();
  tree_->SaveTotals();
  index_.Freeze();
}

void Catalog::FreezeIndex() {
  const MutexLock lock(mutex_);
  FreezeIndexLocked();
}

StatusOr<bool> Catalog::FreezeIndexIfSealed() {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(failure_);
  CFS_RETURN_IF_ERROR(torn_);
  if (!unsealed_.empty() || index_.buffered_bytes() == 0) return false;
  FreezeIndexLocked();
  return true;
}

Status Catalog::FinishIndexWrite(const Status& written) {
  constexpr size_t kMaxUnwrittenIndexes = 8;
  const MutexLock lock(mutex_);
  unwritten_index_ = written;
  if (!written.ok())
    return IsDiskFull(written) && ++unwritten_indexes_ <= kMaxUnwrittenIndexes ? Ok() : written;
  unwritten_indexes_ = 0;
  index_.ReleaseFrozen();
  return Ok();
}

Status Catalog::unwritten_index() {
  const MutexLock lock(mutex_);
  return unwritten_index_;
}

Status Catalog::ReplaceIndex(absl::FunctionRef<StatusOr<std::unique_ptr<Index>>()> open) {
  const MutexLock lock(mutex_);
  ++generation_;
  torn_ = [&]() CFS_REQUIRES(mutex_) -> Status {
    CFS_RETURN_IF_ERROR(index_.Replace(open));
    CFS_ASSIGN_OR_RETURN(tree_, Tree::Open(index_, tree_->owner()));
    if (pack_changes_) tree_->WatchPacks(&*pack_changes_);
    CFS_RETURN_IF_ERROR(tree_->AttachClock(corroborated_clock_));
    SaveClock();
    CFS_RETURN_IF_ERROR(ApplyRecords(*tree_, unsealed_, Authority::ForCommittedRecords()));
    tree_->TakeAppliedRecords();  // The clock has already seen these arrive.
    return Ok();
  }();
  return torn_;
}

uint64_t Catalog::commits() {
  const MutexLock lock(mutex_);
  return commits_;
}

size_t Catalog::backlog() {
  const MutexLock lock(mutex_);
  return std::max(unsealed_.size() / kCheckpointRecordBytes,
                  index_.buffered_bytes() / kCheckpointIndexBytes);
}

void Catalog::Fail(const Status& failure) {
  const MutexLock lock(mutex_);
  if (!failure_.ok() || failure.ok()) return;
  failure_ = Annotate(failure, "writing has stopped until the vault is opened again");
  LogWarning(MessageOf(failure_));
}

Status Catalog::failure() {
  const MutexLock lock(mutex_);
  return failure_.ok() && FailureOf(torn_) != Failure::kDamage ? torn_ : failure_;
}

}  // namespace cipherfs
