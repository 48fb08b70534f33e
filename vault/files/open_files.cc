#include "vault/files/open_files.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/files/database_group.h"
#include "vault/files/sidecar_lookup.h"
#include "vault/ledger/ledger.h"
#include "vault/ledger/stored_content.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/past.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

struct Opened {
  std::optional<VersionId> version;
  StoredContent content;
};

StatusOr<Opened> FindContent(Tree& tree, NodeId node, const OpenOptions& options) {
  std::shared_ptr<PastTree> past;
  if (options.at.is_past()) {
    CFS_ASSIGN_OR_RETURN(past, tree.past().ViewAt(options.at));
  }
  CFS_ASSIGN_OR_RETURN(const NodeView view, past ? ViewNode(*past, node) : ViewNode(tree, node));
  if (!S_ISREG(view.node->type())) return PosixError(view.is_directory() ? EISDIR : EINVAL);
  if (view.head == nullptr && !options.version) return Opened{};
  const VersionId version = options.version ? *options.version : IdOf<VersionId>(view.head->id());

  // The collector may have taken the units of any other.
  CFS_ASSIGN_OR_RETURN(const bool kept, past ? past->Keeps(view.stored_as, version)
                                             : IsKept(tree, view.stored_as, version));
  if (!kept) return RetiredVersion(version);
  if (view.head != nullptr && version == IdOf<VersionId>(view.head->id())) {
    return Opened{version, FromProto(view.head->content())};
  }
  CFS_ASSIGN_OR_RETURN(const pb::Content content, ContentOf(tree, view.stored_as, version));
  return Opened{version, FromProto(content)};
}

// Whoever caches the tree may know a merged directory by any of its ids.
Status AddMergedDirectories(Tree& tree, TreeChanges& changes) {
  if (!tree.may_have_merged_directories()) return Ok();
  for (const Location& name : std::exchange(changes.names, {})) {
    CFS_ASSIGN_OR_RETURN(const DirectorySet all, tree.MergedWith(name.directory));
    for (const NodeId directory : all) changes.names.push_back({directory, name.name});
  }
  for (const NodeId directory : std::exchange(changes.directories, {})) {
    CFS_ASSIGN_OR_RETURN(const DirectorySet all, tree.MergedWith(directory));
    changes.directories.append_range(all);
  }
  return Ok();
}

}  // namespace

StatusOr<std::shared_ptr<OpenFile>> OpenFiles::Open(NodeId node, const OpenOptions& options) {
  const MutexLock lock(mutex_);
  std::shared_ptr<OpenFile> file;
  if (const auto found = current_.find(node);
      found != current_.end() && !options.reads_the_past()) {
    file = found->second;
  } else {
    const UnitPins::Carrier carrier(contents_.units().pins());
    CFS_ASSIGN_OR_RETURN(const Opened opened, ledger_.Read([&](Tree& tree) {
      return FindContent(tree, node, options);
    }));
    CFS_ASSIGN_OR_RETURN(auto content, FileContent::Open(contents_, opened.content));
    file = std::make_shared<OpenFile>(*this, node, opened.version, std::move(content));
    if (!options.reads_the_past()) current_.emplace(node, file);
  }
  Use& use = uses_[file];
  ++use.handles;
  if (!options.write) return file;
  ++use.writers;
  file->SetHasWriters(true);
  // This fails only if the index cannot be read, which the file's next save reports.
  if (uses_.size() > 1 && !file->group()) JoinDatabaseGroup(file).IgnoreError();
  return file;
}

Status OpenFiles::JoinDatabaseGroup(const std::shared_ptr<OpenFile>& file) {
  CFS_ASSIGN_OR_RETURN(const auto found, ledger_.Read([&](Tree& tree) {
    return FindDatabaseOfSidecar(tree, file->node());
  }));
  const auto open = found ? current_.find(found->node) : current_.end();
  if (!found || open == current_.end() || uses_.at(open->second).writers == 0) return Ok();
  const std::shared_ptr<OpenFile>& database = open->second;
  std::shared_ptr<DatabaseGroup> group = database->group();
  if (!group) {
    group = groups_.emplace_back(std::make_shared<DatabaseGroup>(*this, database, found->location));
    database->set_group(group);
    ++uses_.at(database).handles;
  }
  if (group->database() != database) return Ok();  // That file is itself a sidecar.
  group->AddSidecar({file, found->suffix});
  file->set_group(group);
  return Ok();
}

bool OpenFiles::IsJournalInUse(const OpenFile& file) {
  const std::shared_ptr<DatabaseGroup> group = file.group();
  return group && group->GetSuffix(file) == kRollbackJournalSuffix &&
         uses_.at(group->database()).writers > 0;
}

std::shared_ptr<OpenFile> OpenFiles::LeaveDatabaseGroup(OpenFile& file) {
  const std::shared_ptr<DatabaseGroup> group = file.group();
  if (!group) return nullptr;
  file.set_group(nullptr);
  if (!group->RemoveSidecar(file)) return nullptr;
  group->database()->set_group(nullptr);
  --uses_.at(group->database()).handles;
  std::erase(groups_, group);
  return group->database();
}

Status OpenFiles::UnlinkSidecar(NodeId node, absl::FunctionRef<Status()> unlink) {
  const std::shared_ptr<OpenFile> file = Find(node);
  const std::shared_ptr<DatabaseGroup> group = file ? file->group() : nullptr;
  if (!group) return unlink();
  CFS_ASSIGN_OR_RETURN(const Attributes attributes,
                       ledger_.Read([&](Tree& tree) { return AttributesOf(tree, node); }));
  if (attributes.version && group->database()->is_changed()) {
    // The database keeps its changes if this fails, and a full disk must not prevent a removal.
    ledger_.parts().space.WithReserve([&] { return group->SaveVersion(); }).IgnoreError();
  }
  CFS_RETURN_IF_ERROR(unlink());
  return DropIfUnused(file);
}

Status OpenFiles::Release(const std::shared_ptr<OpenFile>& file, bool wrote) {
  bool was_last_writer = false;
  {
    const MutexLock lock(mutex_);
    Use& use = uses_.at(file);
    --use.handles;
    // SQLite closes and removes its journal after each transaction. Until the removal, the journal
    // counts as open, or each transaction would make a version of the database.
    was_last_writer = wrote && --use.writers == 0 && !IsJournalInUse(*file);
    if (wrote && use.writers == 0) file->SetHasWriters(false);
  }
  if (!was_last_writer) return DropIfUnused(file);
  Status status = ledger_.parts().space.WithReserve([&] { return Save(file); });
  if (!status.ok()) {
    const MutexLock lock(mutex_);
    closed_unsaved_.push_back(file);
  }
  return status;
}

Status OpenFiles::Adopt(const std::shared_ptr<OpenFile>& file) {
  {
    const MutexLock lock(mutex_);
    uses_[file] = {.handles = 1, .writers = 1};
    if (!file->is_detached()) current_[file->node()] = file;
  }
  return Release(file, true);
}

Status OpenFiles::DropIfUnused(const std::shared_ptr<OpenFile>& file) {
  std::shared_ptr<OpenFile> released_database;
  const auto drop = [&] {
    const MutexLock lock(mutex_);
    const auto use = uses_.find(file);
    if (use == uses_.end() || use->second.handles > 0) return true;
    if (file->is_changed()) return false;
    uses_.erase(use);
    released_database = LeaveDatabaseGroup(*file);
    std::erase(closed_unsaved_, file);
    const auto current = current_.find(file->node());
    if (current != current_.end() && current->second == file) current_.erase(current);
    return true;
  };
  if (!drop()) {
    CFS_ASSIGN_OR_RETURN(const bool discarded, file->DiscardIfRemoved());
    if (discarded) drop();
  }
  return released_database ? DropIfUnused(released_database) : Ok();
}

std::shared_ptr<OpenFile> OpenFiles::Find(NodeId node) {
  const MutexLock lock(mutex_);
  const auto found = current_.find(node);
  return found == current_.end() ? nullptr : found->second;
}

Status OpenFiles::SaveVersionOf(NodeId node) {
  const std::shared_ptr<OpenFile> file = Find(node);
  return file ? file->SaveVersion() : Ok();
}

Status OpenFiles::WithAttributes(absl::FunctionRef<Status(Amend)> read) {
  const MutexLock lock(mutex_);
  return read([&](Attributes& attributes) CFS_REQUIRES(mutex_) {
    const auto found = current_.find(attributes.node);
    if (found != current_.end()) found->second->Amend(attributes);
  });
}

Status OpenFiles::Replace(absl::FunctionRef<Status(Transaction&)> edit,
                          std::optional<DraftChain> ends) {
  bool is_watched = false;
  TreeChanges changes;
  // Every stat takes `mutex_`, so it is held for the commit only, not for a checkpoint.
  const auto commit_and_announce = [&](absl::FunctionRef<Status()> commit) {
    const MutexLock lock(mutex_);
    is_watched = listener_ != nullptr;
    Status status = commit();
    Announce(std::exchange(changes, {}));
    return status;
  };
  return ledger_.Write(
      [&](Transaction& transaction) {
        transaction.tree().Watch(&changes);
        Status edited = edit(transaction);
        transaction.tree().Watch(nullptr);
        if (is_watched) edited.Update(AddSidecarNames(transaction.tree(), changes));
        if (is_watched) edited.Update(AddMergedDirectories(transaction.tree(), changes));
        return edited;
      },
      ends, commit_and_announce);
}

void OpenFiles::Announce(TreeChanges changes) {
  for (const auto& group : groups_) group->ExtendChanges(changes);
  for (const NodeId file : changes.replaced_files) {
    if (const auto open = current_.extract(file)) open.mapped()->Detach();
  }
  if (listener_) listener_->TreeChanged(std::move(changes));
}

void OpenFiles::Show(TreeChanges changes) {
  {
    const MutexLock lock(mutex_);
    Announce(std::move(changes));
  }
  if (const auto cache = listener()) cache->AwaitChanges();
}

Status OpenFiles::ReplaceAndShow(absl::FunctionRef<Status(Transaction&)> edit) {
  Status status = Replace(edit);
  if (const auto cache = listener()) cache->AwaitChanges();
  return status;
}

Status OpenFiles::SaveWrites(NodeId node) {
  if (const auto cache = listener()) cache->FlushWrites(node);
  return SaveVersionOf(node);
}

Status OpenFiles::SaveAllWrites() {
  if (const auto cache = listener()) cache->FlushAllWrites();
  return SaveAll();
}

void OpenFiles::AwaitClosedFiles() {
  if (const auto cache = listener()) cache->AwaitCloses();
  std::vector<std::shared_ptr<OpenFile>> closed;
  {
    const MutexLock lock(mutex_);
    for (const auto& [file, use] : uses_) {
      if (use.writers == 0 && file->is_changed()) closed.push_back(file);
    }
  }
  // One that cannot be saved has been reported, and is tried again.
  for (const auto& file : closed) file->SaveVersion().IgnoreError();
}

void OpenFiles::SetListener(std::shared_ptr<ChangeListener> listener) {
  const MutexLock lock(mutex_);
  listener_.swap(listener);
}

std::shared_ptr<ChangeListener> OpenFiles::listener() {
  const MutexLock lock(mutex_);
  return listener_;
}

std::vector<std::shared_ptr<OpenFile>> OpenFiles::Select(bool (OpenFile::*wanted)() const) {
  std::vector<std::shared_ptr<OpenFile>> files;
  const MutexLock lock(mutex_);
  for (const auto& [file, use] : uses_) {
    if ((*file.*wanted)()) files.push_back(file);
  }
  std::ranges::sort(files, {}, &OpenFile::node);
  return files;
}

std::vector<std::shared_ptr<OpenFile>> OpenFiles::Overdue() {
  return Select(&OpenFile::is_overdue);
}

Status OpenFiles::Save(const std::shared_ptr<OpenFile>& file) {
  CFS_RETURN_IF_ERROR(file->SaveVersion());
  if (const std::shared_ptr<DatabaseGroup> group = file->group()) {
    for (const auto& member : group->GetMembers()) CFS_RETURN_IF_ERROR(DropIfUnused(member.file));
  }
  return DropIfUnused(file);
}

Status OpenFiles::SaveAll() {
  Status status;
  for (const auto& file : Select(&OpenFile::is_changed)) {
    const Status saved = Save(file);
    if (!saved.ok()) file->SaveDraft().IgnoreError();  // The next opening tries again.
    status.Update(saved);
  }
  return status;
}

Status OpenFiles::SaveClosed() {
  while (true) {
    std::shared_ptr<OpenFile> file;
    {
      const MutexLock lock(mutex_);
      if (closed_unsaved_.empty()) return Ok();
      file = closed_unsaved_.back();
    }
    if (!Save(file).ok()) CFS_RETURN_IF_ERROR(file->SaveDraft());
    const MutexLock lock(mutex_);
    std::erase(closed_unsaved_, file);
  }
}

void OpenFiles::ScheduleSync(int64_t change_time) {
  // The engine's periodic sync is soon enough for a file that was written just now.
  if (std::chrono::nanoseconds(clock_.MonotonicNanos() - change_time) < kDraftTimerPeriod) return;
  int64_t oldest = oldest_unsynced_change_;
  while (change_time < oldest &&
         !oldest_unsynced_change_.compare_exchange_weak(oldest, change_time)) {
  }
  draft_timer_.Arm();
}

bool OpenFiles::SaveDueDrafts() {
  const std::vector<std::shared_ptr<OpenFile>> due_files = Select(&OpenFile::is_draft_due);
  for (const auto& file : due_files) {
    file->SaveDueDraft().IgnoreError();
    if (const auto group = file->group()) group->SaveDatabaseDraftFor(*file).IgnoreError();
    // This bounds the journal entry, and the copies of dirty bytes in memory.
    if (ledger_.catalog().GetUnjournaledDraftBytes() >= kMaxSharedUnitBytes && !ledger_.Sync().ok())
      return false;
  }
  if (!due_files.empty() ||
      oldest_unsynced_change_ <= clock_.MonotonicNanos() - OpenFile::kDraftDelayNanos) {
    oldest_unsynced_change_ = kNoUnsyncedChange;
    // A failure is permanent, and has been logged.
    if (!ledger_.Sync().ok()) return false;
  }
  const MutexLock lock(mutex_);
  return oldest_unsynced_change_ != kNoUnsyncedChange ||
         std::ranges::any_of(uses_,
                             [](const auto& use) { return use.first->has_undrafted_changes(); });
}

bool OpenFiles::has_changes() {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(uses_, [](const auto& use) { return use.first->is_changed(); });
}

std::vector<NodeId> OpenFiles::ListFilesWithWriters() {
  std::vector<NodeId> nodes;
  for (const auto& file : Select(&OpenFile::has_writers)) nodes.push_back(file->node());
  return nodes;
}

bool OpenFiles::has_writers() {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(uses_, [](const auto& use) { return use.second.writers > 0; });
}

}  // namespace cipherfs
