#include "vault/files/open_file.h"

#include <algorithm>
#include <utility>

#include "vault/files/database_group.h"
#include "vault/files/open_files.h"
#include "vault/ledger/ledger.h"
#include "vault/ledger/recovery.h"
#include "vault/ledger/stored_content.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/nodes.h"
#include "vault/tree/rows.h"

namespace cipherfs {

OpenFile::OpenFile(OpenFiles& files, NodeId node, std::optional<VersionId> version,
                   std::shared_ptr<FileContent> content)
    : files_(files),
      ledger_(files.ledger()),
      clock_(files.clock()),
      node_(node),
      content_(std::move(content)),
      parent_(version) {}

OpenFile::OpenFile(OpenFiles& files, DraftChain chain, const UnfinishedFile& recovered)
    : files_(files),
      ledger_(files.ledger()),
      clock_(files.clock()),
      node_(NodeOf(recovered.last_draft.file())),
      content_(recovered.content),
      detached_(recovered.last_draft.outlives_removal()),
      is_recovered_(true),
      chain_(chain),
      changes_(Changes{.since = clock_.MonotonicNanos()}) {
  const pb::Draft& draft = recovered.last_draft;
  if (draft.has_parent()) parent_ = IdOf<VersionId>(draft.parent());
  if (draft.has_mtime()) changes_->mtime = TimeOf(draft.mtime());
  if (draft.has_ctime()) changes_->ctime = TimeOf(draft.ctime());
}

std::optional<OpenFile::Changes> OpenFile::changes() const {
  const MutexLock lock(state_mutex_);
  return changes_;
}

void OpenFile::set_changes(const std::optional<Changes>& changes) {
  const MutexLock lock(state_mutex_);
  changes_ = changes;
}

std::shared_ptr<DatabaseGroup> OpenFile::group() const {
  const MutexLock lock(state_mutex_);
  return group_.lock();
}

void OpenFile::set_group(const std::shared_ptr<DatabaseGroup>& group) {
  const MutexLock lock(state_mutex_);
  group_ = group;
}

bool OpenFile::is_changed() const { return changes().has_value(); }

bool OpenFile::is_overdue() const {
  const std::optional<Changes> pending = changes();
  return pending && clock_.MonotonicNanos() - pending->since >= kVersionIntervalNanos;
}

bool OpenFile::has_undrafted_changes() const {
  const std::optional<Changes> pending = changes();
  return pending && pending->undrafted_since;
}

bool OpenFile::is_draft_due() const {
  const std::optional<Changes> pending = changes();
  return pending && pending->undrafted_since &&
         clock_.MonotonicNanos() - *pending->undrafted_since >= kDraftDelayNanos;
}

bool OpenFile::NoteUnitBoundary() {
  constexpr int64_t kMinMarginNanos = 2 * Timestamp::kNanosPerSecond;
  if (content_->backlog().open_bytes <= kMaxSharedUnitBytes || group()) return false;
  const int64_t now = clock_.MonotonicNanos();
  const MutexLock lock(state_mutex_);
  const std::optional<int64_t> previous_time = std::exchange(last_boundary_time_, now);
  if (!changes_) return false;
  const int64_t unit_nanos =
      now - std::max(previous_time.value_or(changes_->since), changes_->since);
  // The next unit may take half as long again as this one.
  return now - changes_->since + std::max(unit_nanos + (unit_nanos / 2), kMinMarginNanos) >=
         kVersionIntervalNanos;
}

void OpenFile::SetUndraftedSince(std::optional<int64_t> time) {
  const MutexLock lock(state_mutex_);
  if (changes_) changes_->undrafted_since = time;
}

void OpenFile::Amend(Attributes& attributes) const {
  attributes.size = content_->size();
  attributes.allocated_bytes = content_->data_bytes();
  if (const std::optional<Changes> pending = changes()) {
    attributes.mtime = pending->mtime.value_or(attributes.mtime);
    attributes.ctime = std::max(attributes.ctime, pending->ctime.value_or(attributes.ctime));
  }
}

Status OpenFile::Change(bool stamp, absl::FunctionRef<Status(FileContent&)> change) {
  const MutexLock lock(change_mutex_);
  const auto before = std::pair(content_->size(), content_->data_bytes());
  Status status = change(*content_);
  // A long write can fail half-way. One refused outright is no reason for a version.
  if (!status.ok() && before == std::pair(content_->size(), content_->data_bytes()) &&
      PosixErrorOf(status)) {
    return status;
  }
  const int64_t now = clock_.MonotonicNanos();
  content_->MarkUnitBoundary(now);
  {
    const MutexLock state_lock(state_mutex_);
    if (!changes_) changes_ = Changes{.since = now};
    if (!changes_->undrafted_since) changes_->undrafted_since = now;
    if (stamp) changes_->mtime = changes_->ctime = clock_.Now();
  }
  undrafted_ = true;
  files_.draft_timer().Arm();
  return status;
}

Status OpenFile::Exclusively(absl::FunctionRef<Status(FileContent&)> use) {
  const MutexLock lock(change_mutex_);
  return use(*content_);
}

Status OpenFile::SetAttributes(AttributeChanges changes,
                               absl::FunctionRef<Status(const AttributeChanges&)> commit) {
  const MutexLock lock(change_mutex_);
  std::optional<Changes> pending = this->changes();
  const bool only_times = !changes.permissions && !changes.uid && !changes.gid && !changes.atime;
  if (!pending) return detached_ && only_times ? Ok() : commit(changes);
  if (changes.mtime) pending->mtime = std::exchange(changes.mtime, std::nullopt);
  pending->ctime = changes.ctime.value_or(clock_.Now());
  if (!only_times) CFS_RETURN_IF_ERROR(commit(changes));
  if (!pending->undrafted_since) pending->undrafted_since = clock_.MonotonicNanos();
  set_changes(pending);
  undrafted_ = true;
  files_.draft_timer().Arm();
  return Ok();
}

StatusOr<bool> OpenFile::IsRemoved() const {
  if (detached_) return false;
  return ledger_.Read([&](Tree& tree) -> StatusOr<bool> {
    const StatusOr<NodeView> view = ViewNode(tree, node_);
    if (PosixErrorOf(view.status()) == ESTALE) return true;
    CFS_RETURN_IF_ERROR(view.status());
    return !view->is_shown();
  });
}

Status OpenFile::SaveDraft() {
  {
    const MutexLock lock(change_mutex_);
    CFS_RETURN_IF_ERROR(SaveFullDraft());
  }
  const std::shared_ptr<DatabaseGroup> own_group = group();
  return own_group ? own_group->SaveDatabaseDraftFor(*this) : Ok();
}

Status OpenFile::SaveDueDraft() {
  const MutexLock lock(change_mutex_);
  if (!is_draft_due()) return Ok();
  const int64_t now = clock_.MonotonicNanos();
  const int64_t undrafted_since = *changes()->undrafted_since;
  SetUndraftedSince(now);  // After a failure, the next attempt waits for the full delay.
  CFS_ASSIGN_OR_RETURN(const bool removed, IsRemoved());
  if (removed) {
    SetUndraftedSince(std::nullopt);
    return Ok();
  }
  // If only sealing is behind, any other draft would wait for it too.
  const bool is_sealing_behind = content_->IsSealingStateAfter(now - kDraftDelayNanos);
  std::optional<FileContent::SealedDraft> sealed =
      content_->TakeSealedDraft(is_sealing_behind ? undrafted_since : now - kDraftDelayNanos);
  if (!sealed && is_sealing_behind) {
    SetUndraftedSince(undrafted_since);
    return Ok();
  }
  if (sealed) {
    SetUndraftedSince(sealed->time);
    return CommitDraft(*changes(), std::move(sealed->draft));
  }
  // A copy in the journal must not take the space that the buffer's unit needs.
  if (!ledger_.parts().space.Admit(content_->backlog().open_bytes).ok()) return SaveFullDraft();
  CFS_ASSIGN_OR_RETURN(ContentDraft draft, content_->TakeBufferedDraft());
  // `undrafted_` stays set, so that fsync never relies on a field that 0.1.0 ignores.
  SetUndraftedSince(std::nullopt);
  return CommitDraft(*changes(), std::move(draft));
}

Status OpenFile::SaveFullDraft() {
  const std::optional<Changes> pending = changes();
  if (!pending || !undrafted_) return Ok();
  CFS_ASSIGN_OR_RETURN(const bool removed, IsRemoved());
  if (removed) return Ok();

  CFS_ASSIGN_OR_RETURN(ContentDraft content, content_->TakeDraft());
  CFS_RETURN_IF_ERROR(CommitDraft(*pending, std::move(content)));
  undrafted_ = false;
  SetUndraftedSince(std::nullopt);
  return Ok();
}

Status OpenFile::CommitDraft(const Changes& pending, ContentDraft content) {
  if (!chain_) chain_ = ledger_.catalog().NewChain();
  pb::Draft draft;
  Set(draft.mutable_chain(), *chain_);
  draft.set_number(++drafts_);
  Set(draft.mutable_file(), node_);
  if (parent_) Set(draft.mutable_parent(), *parent_);
  *draft.mutable_content() = ToProto(std::move(content.content));
  draft.set_restarts(content.restarts);
  draft.set_changes(std::move(content.changes));
  if (pending.mtime) Set(draft.mutable_mtime(), *pending.mtime);
  if (pending.ctime) Set(draft.mutable_ctime(), *pending.ctime);
  draft.set_outlives_removal(detached_);
  return ledger_.catalog().AddDraft(std::move(draft));
}

Status OpenFile::SaveVersion() {
  if (const std::shared_ptr<DatabaseGroup> own_group = group()) return own_group->SaveVersion();
  const MutexLock lock(change_mutex_);
  std::optional<Changes> pending = changes();
  if (!pending) return MarkAutosaveClosed();
  pending->since = clock_.MonotonicNanos();  // Whatever stops this try, wait before the next.
  set_changes(pending);
  CFS_ASSIGN_OR_RETURN(const bool removed, IsRemoved());
  return removed ? EndChain() : CommitVersion(*pending, [](Transaction&) { return Ok(); });
}

Status OpenFile::SaveVersionAfter(absl::FunctionRef<Status(Transaction&)> link) {
  const MutexLock lock(change_mutex_);
  const std::optional<Changes> pending = changes();
  return pending ? CommitVersion(*pending, link) : ledger_.Write(link);
}

Status OpenFile::CommitVersion(const Changes& pending,
                               absl::FunctionRef<Status(Transaction&)> first) {
  CFS_ASSIGN_OR_RETURN(StoredContent content, content_->Store());
  const NewVersion version{.parent = parent_,
                           .content = ToProto(std::move(content)),
                           .mtime = pending.mtime,
                           .ctime = pending.ctime,
                           .is_autosave = has_writers_ || is_recovered_};
  std::optional<VersionId> saved;
  bool must_replace = false;
  const auto save = [&](Transaction& transaction, bool replacing) -> Status {
    // The heads are compared too, as a put detaches the file only after it has committed.
    CFS_ASSIGN_OR_RETURN(const Attributes now, AttributesOf(transaction.tree(), node_));
    must_replace = !replacing && (detached_ || now.version != version.parent);
    if (must_replace) return absl::CancelledError();
    CFS_RETURN_IF_ERROR(first(transaction));
    // Removed while it was being sealed: a version would bring it back.
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), node_));
    if (!replacing && !view.is_shown()) return Ok();
    CFS_ASSIGN_OR_RETURN(saved, cipherfs::SaveVersion(transaction, node_, version));
    return Ok();
  };
  Status status = ledger_.Write([&](Transaction& edit) { return save(edit, false); }, chain_);
  if (must_replace) {
    // The version takes the name from content that others may have open or cached.
    status = files_.Replace([&](Transaction& edit) { return save(edit, true); }, chain_);
  }
  CFS_RETURN_IF_ERROR(status);
  chain_.reset();
  content_->ForgetDrafts();
  if (!saved) return Ok();
  parent_ = saved;
  open_autosave_ = version.is_autosave && !is_recovered_ ? saved : std::nullopt;
  if (pending.undrafted_since) files_.ScheduleSync(*pending.undrafted_since);
  set_changes(std::nullopt);
  return Ok();
}

Status OpenFile::MarkAutosaveClosed() {
  if (!open_autosave_ || has_writers_) return Ok();
  const std::string version = rows::Encoded(node_) + rows::Encoded(*open_autosave_);
  CFS_RETURN_IF_ERROR(ledger_.Write([&](Transaction& transaction) {
    transaction.Add().mutable_retire()->set_closed_version(version);
    return transaction.Commit();
  }));
  open_autosave_.reset();
  return Ok();
}

Status OpenFile::EndChain() {
  if (chain_) CFS_RETURN_IF_ERROR(ledger_.Write([](Transaction&) { return Ok(); }, chain_));
  chain_.reset();
  content_->ForgetDrafts();
  return Ok();
}

StatusOr<bool> OpenFile::DiscardIfRemoved() {
  const MutexLock lock(change_mutex_);
  CFS_ASSIGN_OR_RETURN(const bool removed, IsRemoved());
  if (!removed) return false;
  CFS_RETURN_IF_ERROR(EndChain());
  set_changes(std::nullopt);
  return true;
}

}  // namespace cipherfs
