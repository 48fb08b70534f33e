#include <utility>
#include <vector>

#include "tools/service/event_stream.h"
#include "tools/service/handlers.h"
#include "vault/history/history.h"
#include "vault/history/restore.h"
#include "vault/history/snapshots.h"
#include "vault/paths/key.h"

namespace cipherfs {

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::History& request) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(request.key()));
  CFS_ASSIGN_OR_RETURN(const HistoryPage found,
                       ListHistory(vault, request.key(), request.limit(), request.after()));
  const std::string key = JoinKey(names);
  rpc::Response response;
  rpc::Page& page = *response.mutable_page();
  page.set_next(found.next.value_or(""));
  for (const HistoryEntry& version : found.entries) {
    rpc::Entry& entry = *page.add_entries();
    entry.set_key(key);
    entry.set_mode(S_IFREG);
    entry.set_size(version.size);
    *entry.mutable_mtime() = ToRpc(version.mtime);
    entry.set_file_id(version.file.Hex());
    entry.set_version_id(version.version.Hex());
    *entry.mutable_saved() = ToRpc(version.saved);
    for (const VersionId parent : version.parents) entry.add_parents(parent.Hex());
    entry.set_is_head(version.is_head);
  }
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Restore& request, const ByteSink& output) {
  RestoreOptions options{.removes_extras = request.removes_extras(),
                         .includes_earlier_deletes = request.includes_earlier_deletes(),
                         .umask = request.umask(),
                         .progress = SendProgress(output)};
  if (request.has_to()) options.to = request.to();
  if (request.has_at()) options.at.time = FromRpc(request.at());
  if (request.has_version_id()) {
    CFS_ASSIGN_OR_RETURN(options.version, ParseVersionId(request.version_id()));
  }
  if (request.has_snapshot()) {
    CFS_ASSIGN_OR_RETURN(const SnapshotInfo snapshot, FindSnapshot(vault, request.snapshot()));
    options.at.snapshot = snapshot.id;
  }
  CFS_ASSIGN_OR_RETURN(const RestoreSummary summary, Restore(vault, request.key(), options));
  rpc::Response response;
  rpc::Restored& restored = *response.mutable_restored();
  restored.set_restored(summary.restored);
  restored.set_unchanged(summary.unchanged);
  restored.set_extras(summary.extras);
  restored.set_deleted_earlier(summary.deleted_earlier.count);
  restored.set_temporary(summary.temporary.count);
  restored.set_retired(summary.retired.count);
  restored.set_blocked(summary.blocked.count);
  for (const std::string& key : summary.deleted_earlier.keys)
    restored.add_deleted_earlier_keys(key);
  for (const std::string& key : summary.temporary.keys) restored.add_temporary_keys(key);
  for (const std::string& key : summary.retired.keys) restored.add_retired_keys(key);
  for (const std::string& key : summary.blocked.keys) restored.add_blocked_keys(key);
  restored.set_superseded(summary.superseded.count);
  for (const std::string& key : summary.superseded.keys) restored.add_superseded_keys(key);
  restored.set_removed_logs(summary.removed_logs.count);
  for (const std::string& key : summary.removed_logs.keys) restored.add_removed_logs_keys(key);
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Snapshot& request) {
  std::vector<SnapshotInfo> snapshots;
  if (request.action() == rpc::Snapshot::CREATE) {
    const auto name =
        request.has_name() ? std::optional<std::string_view>(request.name()) : std::nullopt;
    CFS_ASSIGN_OR_RETURN(snapshots.emplace_back(), CreateSnapshot(vault, name));
  } else if (request.action() == rpc::Snapshot::DELETE) {
    CFS_RETURN_IF_ERROR(DeleteSnapshot(vault, request.name()));
  } else {
    CFS_ASSIGN_OR_RETURN(snapshots, ListSnapshots(vault));
  }
  rpc::Response response;
  for (const SnapshotInfo& snapshot : snapshots) {
    rpc::Snapshots::One& one = *response.mutable_snapshots()->add_all();
    one.set_name(snapshot.name);
    *one.mutable_time() = ToRpc(snapshot.time);
  }
  return response;
}

}  // namespace cipherfs
