#include "vault/files/database_group.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>

#include "vault/files/open_files.h"
#include "vault/files/sidecar_header.h"
#include "vault/ledger/ledger.h"
#include "vault/ledger/stored_content.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"

// The analysis cannot follow a variable number of locks.
#define CFS_LOCKS_EVERY_MEMBER CFS_THREAD_ANNOTATION(no_thread_safety_analysis)

namespace cipherfs {

struct DatabaseGroup::PendingVersion {
  OpenFile* file = nullptr;
  NewVersion version = {};
  bool needs_record = true;
  std::optional<VersionId> saved = {};
};

std::vector<DatabaseGroup::Member> DatabaseGroup::GetMembers() const {
  std::vector<Member> members = {{.file = database_}};
  const MutexLock lock(mutex_);
  members.append_range(sidecars_);
  return members;
}

std::string_view DatabaseGroup::GetSuffix(const OpenFile& file) const {
  const MutexLock lock(mutex_);
  for (const Member& sidecar : sidecars_) {
    if (sidecar.file.get() == &file) return sidecar.suffix;
  }
  return {};
}

void DatabaseGroup::AddSidecar(Member sidecar) {
  const MutexLock lock(mutex_);
  sidecars_.push_back(std::move(sidecar));
}

bool DatabaseGroup::RemoveSidecar(const OpenFile& file) {
  const MutexLock lock(mutex_);
  const auto is_file = [&](const Member& sidecar) { return sidecar.file.get() == &file; };
  return std::erase_if(sidecars_, is_file) > 0 && sidecars_.empty();
}

CFS_LOCKS_EVERY_MEMBER Status DatabaseGroup::SaveVersion() {
  const std::vector<Member> members = GetMembers();
  std::deque<MutexLock> locks;
  for (const Member& member : members) locks.emplace_back(member.file->change_mutex_);
  CFS_ASSIGN_OR_RETURN(std::vector<PendingVersion> versions, PrepareVersions(members));
  if (std::ranges::any_of(versions, &PendingVersion::needs_record))
    CFS_RETURN_IF_ERROR(CommitVersions(versions));
  for (const PendingVersion& pending : versions) {
    OpenFile& file = *pending.file;
    if (pending.saved) {
      file.parent_ = pending.saved;
      file.open_autosave_ =
          pending.version.is_autosave && !file.is_recovered_ ? pending.saved : std::nullopt;
      const std::optional<OpenFile::Changes> changes = file.changes();
      if (changes && changes->undrafted_since) files_.ScheduleSync(*changes->undrafted_since);
    }
    if (pending.saved || !pending.needs_record) file.set_changes(std::nullopt);
  }
  for (const PendingVersion& pending : versions) CFS_RETURN_IF_ERROR(pending.file->EndChain());
  return database_->MarkAutosaveClosed();
}

CFS_LOCKS_EVERY_MEMBER StatusOr<std::vector<DatabaseGroup::PendingVersion>>
DatabaseGroup::PrepareVersions(const std::vector<Member>& members) {
  std::vector<PendingVersion> versions;
  bool has_new_data = false;
  for (const Member& member : members) {
    OpenFile& file = *member.file;
    std::optional<OpenFile::Changes> changes = file.changes();
    if (changes) changes->since = files_.clock().MonotonicNanos();  // Delays a retry.
    file.set_changes(changes);
    CFS_ASSIGN_OR_RETURN(const bool is_removed, file.IsRemoved());
    if (is_removed) {
      CFS_RETURN_IF_ERROR(file.EndChain());
      continue;
    }
    PendingVersion& pending = versions.emplace_back();
    pending.file = &file;
    pending.version.parent = file.parent_;
    pending.version.is_autosave = file.has_writers_ || file.is_recovered_;
    if (!changes) continue;
    pending.version.mtime = changes->mtime;
    pending.version.ctime = changes->ctime;
    has_new_data |= member.suffix != kSharedMemorySuffix;
  }
  if (!has_new_data)
    std::erase_if(versions, [](const auto& pending) { return !pending.file->is_changed(); });
  for (PendingVersion& pending : versions) {
    CFS_ASSIGN_OR_RETURN(StoredContent content, pending.file->content().Store());
    pending.version.content = ToProto(std::move(content));
    // Queries write the WAL index. A version of that alone would only disturb the other devices.
    pending.needs_record =
        has_new_data ||
        ReadSidecarHeader(pending.file->content()).value_or(SidecarHeader::kUnknown) !=
            SidecarHeader::kWalIndex;
  }
  return versions;
}

CFS_LOCKS_EVERY_MEMBER Status DatabaseGroup::CommitVersions(std::vector<PendingVersion>& versions) {
  const std::optional<VersionId> database_parent = database_->parent_;
  bool must_replace = false;
  const auto save = [&](Transaction& transaction, bool is_replacing) -> Status {
    for (const PendingVersion& pending : versions) {
      CFS_ASSIGN_OR_RETURN(const Attributes current,
                           AttributesOf(transaction.tree(), pending.file->node()));
      must_replace |= pending.file->is_detached() || current.version != pending.version.parent;
    }
    if (must_replace && !is_replacing) return absl::CancelledError();
    std::optional<VersionId> database_version = database_parent;
    for (PendingVersion& pending : versions) {
      const NodeId node = pending.file->node();
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), node));
      // It was removed while it was being sealed, and a version would make it visible again.
      if (!pending.file->is_detached() && !view.is_shown()) continue;
      const bool is_database = pending.file == database_.get();
      if (!is_database) pending.version.database_version = database_version;
      CFS_ASSIGN_OR_RETURN(pending.saved,
                           cipherfs::SaveVersion(transaction, node, pending.version));
      if (is_database) database_version = pending.saved;
    }
    return Ok();
  };
  // A transaction ends one chain. If a crash preserves another, recovery repeats a sidecar's
  // version, which shows as a conflict copy.
  OpenFile& first = *versions.front().file;
  Status status =
      files_.ledger().Write([&](Transaction& edit) { return save(edit, false); }, first.chain_);
  if (must_replace)
    status = files_.Replace([&](Transaction& edit) { return save(edit, true); }, first.chain_);
  if (status.ok()) first.chain_.reset();
  return status;
}

Status DatabaseGroup::SaveDatabaseDraftFor(OpenFile& member) {
  const std::string_view suffix = GetSuffix(member);
  if (suffix.empty() || suffix == kSharedMemorySuffix) return Ok();
  OpenFile& database = *database_;
  const MutexLock database_lock(database.change_mutex_);
  if (database.chain_) return Ok();
  const MutexLock member_lock(member.change_mutex_);
  if (!member.chain_) return Ok();
  if (!database.is_changed())
    database.set_changes(OpenFile::Changes{.since = files_.clock().MonotonicNanos()});
  database.undrafted_ = true;
  return database.SaveFullDraft();
}

void DatabaseGroup::ExtendChanges(TreeChanges& changes) const {
  if (database_->is_detached()) return;
  std::vector<NodeId> nodes;
  std::vector<Location> names;
  for (const Member& member : GetMembers()) {
    nodes.push_back(member.file->node());
    names.push_back({location_.directory, location_.name + std::string(member.suffix)});
  }
  if (std::ranges::find_first_of(changes.replaced_files, nodes) == changes.replaced_files.end() &&
      std::ranges::find_first_of(changes.names, names) == changes.names.end()) {
    return;
  }
  std::erase_if(nodes,
                [&](NodeId node) { return std::ranges::contains(changes.replaced_files, node); });
  changes.replaced_files.append_range(nodes);
  changes.names.append_range(names);
}

}  // namespace cipherfs
