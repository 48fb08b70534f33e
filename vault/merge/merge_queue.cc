#include "vault/merge/merge_queue.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "vault/merge/overridden_place.h"
#include "vault/tree/names.h"
#include "vault/tree/rows.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/tree.h"

namespace cipherfs {
namespace {

constexpr size_t kMergeTaskPrefixBytes = 2;  // The table and the kind.

// row = add_count | (previous_latest_time | previous_file)..., with each number as the time of an
// id.
std::string EncodeMergeTask(const MergeTask& task) {
  std::string row = rows::Encoded(RecordId{.time = task.add_count});
  for (const PackedRefsArrival& arrival : task.arrivals) {
    RecordId{.time = arrival.previous_latest_time}.AppendTo(row);
    arrival.previous_file.AppendTo(row);
  }
  return row;
}

StatusOr<MergeTask> DecodeMergeTask(std::string_view key, std::string_view row) {
  constexpr size_t kArrivalBytes = 2 * rows::kIdBytes;
  if (key.size() < kMergeTaskPrefixBytes + rows::kIdBytes ||
      row.size() % kArrivalBytes != rows::kIdBytes) {
    return DamagedRow();
  }
  MergeTask task{.kind = static_cast<MergeTask::Kind>(key[1]),
                 .node = rows::LoadId<NodeId>(key.substr(kMergeTaskPrefixBytes)),
                 .name = std::string(key.substr(kMergeTaskPrefixBytes + rows::kIdBytes)),
                 .add_count = rows::LoadId<RecordId>(row).time};
  for (row.remove_prefix(rows::kIdBytes); !row.empty(); row.remove_prefix(kArrivalBytes)) {
    task.arrivals.push_back(
        {rows::LoadId<RecordId>(row).time, rows::LoadId<NodeId>(row.substr(rows::kIdBytes))});
  }
  return task;
}

// The directories in which `changes` have placed a packed-refs, each with the file that it had.
std::map<NodeId, NodeId> FindReplacedPackedRefs(const TreeChanges& changes) {
  std::map<NodeId, NodeId> previous_files;
  absl::flat_hash_set<NodeId> added_files;
  for (const EntryChange& change : changes.entries) {
    if (change.kind != EntryChange::Kind::kAdded || change.location.name != "packed-refs") continue;
    previous_files.emplace(change.location.directory, NodeId());
    added_files.insert(change.node);
  }
  if (previous_files.empty()) return previous_files;
  for (const EntryChange& change : changes.entries) {
    const auto directory = previous_files.find(change.location.directory);
    if (change.kind == EntryChange::Kind::kRemoved && change.location.name == "packed-refs" &&
        directory != previous_files.end() && !added_files.contains(change.node)) {
      directory->second = change.node;
    }
  }
  return previous_files;
}

}  // namespace

std::string MergeTask::GetKey() const {
  return rows::Key(rows::kMergeTask, std::string(1, std::to_underlying(kind)), node, name);
}

Status MergeQueue::AddTasks(const TreeChanges& changes, uint64_t previous_latest_time) {
  for (const auto* nodes : {&changes.replaced_files, &changes.other_nodes}) {
    for (const NodeId node : *nodes) {
      CFS_ASSIGN_OR_RETURN(const auto place, FindOverriddenPlace(tree_, node));
      if (place) CFS_RETURN_IF_ERROR(AddTask({MergeTask::Kind::kOverriddenPlace, node}));
    }
  }
  for (const EntryChange& change : changes.entries)
    CFS_RETURN_IF_ERROR(AddSidecarTask(change, previous_latest_time));
  for (const auto& [directory, previous_file] : FindReplacedPackedRefs(changes)) {
    CFS_RETURN_IF_ERROR(AddTask({.kind = MergeTask::Kind::kPackedRefs,
                                 .node = directory,
                                 .arrivals = {{previous_latest_time, previous_file}}}));
  }
  return tree_.may_have_merged_directories() ? AddConflictTasks(changes) : Ok();
}

Status MergeQueue::AddSidecarTask(const EntryChange& change, uint64_t previous_latest_time) {
  if (change.is_directory || change.kind == EntryChange::Kind::kAttributesChanged) return Ok();
  const auto& [directory, name] = change.location;
  if (const std::optional<SidecarName> sidecar = ParseSidecarName(name)) {
    if (change.kind == EntryChange::Kind::kRemoved) return Ok();
    return AddTask({MergeTask::Kind::kSidecars, directory, std::string(sidecar->database_name)});
  }
  // A sidecar that was here before cannot belong to a new file.
  if (change.kind == EntryChange::Kind::kAdded || change.node.time > previous_latest_time)
    return Ok();
  for (const std::string_view suffix : {kWalSuffix, kRollbackJournalSuffix}) {
    CFS_ASSIGN_OR_RETURN(const auto sidecars,
                         ResidentsOf(tree_, directory, name + std::string(suffix)));
    if (!sidecars.empty()) return AddTask({MergeTask::Kind::kSidecars, directory, name});
  }
  return Ok();
}

// The index lists the conflicts within a directory, but not those across merged directories.
Status MergeQueue::AddConflictTasks(const TreeChanges& changes) {
  std::vector<Location> names = changes.names;
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  for (const auto& [directory, name] : names) {
    CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree_.MergedWith(directory));
    if (members.size() < 2) continue;
    CFS_ASSIGN_OR_RETURN(const auto residents, ResidentsOf(tree_, directory, name));
    if (std::ranges::any_of(residents, &Resident::is_conflict_copy))
      CFS_RETURN_IF_ERROR(AddTask({MergeTask::Kind::kConflict, members.front(), name}));
  }
  // The entries of a renamed directory are not among the changes.
  for (const EntryChange& change : changes.entries) {
    if (!change.is_directory || change.kind != EntryChange::Kind::kRemoved) continue;
    CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree_.MergedWith(change.node));
    if (members.size() > 1) return AddTask({MergeTask::Kind::kMergedDirectories});
  }
  return Ok();
}

Status MergeQueue::AddTask(const MergeTask& task) {
  const std::string key = task.GetKey();
  CFS_ASSIGN_OR_RETURN(const auto row, index_.Get(key));
  MergeTask stored;
  if (row) {
    CFS_ASSIGN_OR_RETURN(stored, DecodeMergeTask(key, *row));
  }
  ++stored.add_count;
  stored.arrivals.append_range(task.arrivals);
  index_.Put(key, EncodeMergeTask(stored));
  return Ok();
}

StatusOr<std::vector<MergeTask>> MergeQueue::ListTasks(std::string_view previous_key,
                                                       size_t limit) const {
  std::vector<MergeTask> tasks;
  const auto add_task = [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
    CFS_ASSIGN_OR_RETURN(tasks.emplace_back(), DecodeMergeTask(key, row));
    return tasks.size() < limit;
  };
  CFS_RETURN_IF_ERROR(
      ScanRows(index_, rows::Key(rows::kMergeTask), std::string(previous_key) + '\0', add_task));
  return tasks;
}

Status MergeQueue::RemoveTask(const MergeTask& task) {
  const std::string key = task.GetKey();
  CFS_ASSIGN_OR_RETURN(const auto row, index_.Get(key));
  if (!row) return Ok();
  CFS_ASSIGN_OR_RETURN(const MergeTask current, DecodeMergeTask(key, *row));
  if (current.add_count == task.add_count) index_.Delete(key);
  return Ok();
}

}  // namespace cipherfs
