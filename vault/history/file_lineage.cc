#include "vault/history/file_lineage.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <ranges>
#include <string>

#include "vault/history/past_name.h"
#include "vault/paths/key.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

// The longest that an editor is assumed to keep the old file while it writes the new one.
constexpr int64_t kMaxSaveSeconds = 60;

// `previous` left `name` by the rename `moved` before, or at the instant that, `place` gave the
// name to another file. Returns true if that rename only set it aside as a backup.
StatusOr<bool> IsBackupRename(Tree& tree, const NodeView& previous, RecordId moved,
                              const pb::Record& place) {
  CFS_ASSIGN_OR_RETURN(const auto rename, tree.FindRecord(previous.id, moved));
  if (!rename) return DamagedRow();
  const pb::Entry& entry = *LastEntry(*previous.node);
  if (IdOf(entry.placed()) != moved ||
      (previous.head != nullptr && IdOf(previous.head->id()) > moved)) {
    return false;
  }
  const int64_t deadline_seconds = rename->wall().seconds() + kMaxSaveSeconds;
  if (entry.name() == place.place().name() + "~") return place.wall().seconds() <= deadline_seconds;
  return !previous.is_shown() && IdOf(entry.directory()) == IdOf(place.place().directory()) &&
         IdOf(entry.unlinked()) > IdOf(place.id()) &&
         entry.unlinked_wall().seconds() <= deadline_seconds;
}

// `place` is a Place that created its file, or the first that gave it another name.
StatusOr<std::optional<NodeId>> FindReplacedFile(Tree& tree, const pb::Record& place) {
  const RecordId placed = IdOf(place.id());
  const NodeId directory = NodeOf(place.place().directory());
  CFS_ASSIGN_OR_RETURN(const DirectorySet directories, tree.MergedWith(directory));
  const PastName name{directories, place.place().name()};
  CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(tree, name, placed, 2));
  if (tenancies.size() < 2) return std::nullopt;
  const Tenancy& tenancy = tenancies[1];
  // A temporary file is created after the file that it is to replace has got its name.
  if (tenancy.is_directory || tenancy.placed > IdOf(place.node())) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const NodeView previous, ViewNode(tree, tenancy.node));
  CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, tenancy, name));
  if (!S_ISREG(previous.node->type()) || !end.left || *end.left > placed) return std::nullopt;
  bool is_replaced = false;
  if (end.deleted) {
    // A rename removes its target in the same transaction: Unlink, tombstone, Retire, Place.
    constexpr uint64_t kMaxIdDistance = 3;
    is_replaced = place.place().has_left() && end.left->log == placed.log &&
                  placed.time - end.left->time <= kMaxIdDistance &&
                  *end.deleted == TimeOf(place.wall());
  } else {
    CFS_ASSIGN_OR_RETURN(is_replaced, IsBackupRename(tree, previous, *end.left, place));
  }
  return is_replaced ? std::optional(tenancy.node) : std::nullopt;
}

// The last name of each of the hard links of a deleted file.
StatusOr<std::vector<Location>> ListFinalNames(Tree& tree, const NodeView& file) {
  std::vector<Location> names;
  CFS_ASSIGN_OR_RETURN(const auto home, FindHomeLocation(tree, file.id));
  if (home) names.push_back(*home);
  if (!file.node->has_links()) return names;
  std::map<RecordId, Location> names_by_entry;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(file.id, {}, [&](const pb::Record& record) {
    const pb::Place& place = record.place();
    if (record.has_place())
      names_by_entry[IdOf(place.entry())] = {NodeOf(place.directory()), place.name()};
    return true;
  }));
  names.append_range(std::views::values(names_by_entry));
  return names;
}

}  // namespace

StatusOr<std::optional<NodeId>> FindExistingSuccessor(Tree& tree, NodeId file,
                                                      std::string_view ignored_key) {
  constexpr size_t kMaxTenancyCount = 32;
  constexpr size_t kMaxFileCount = 256;
  std::vector<NodeId> files = {file};
  for (size_t index = 0; index < std::min(files.size(), kMaxFileCount); ++index) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, files[index]));
    if (view.is_shown()) return view.id;
    CFS_ASSIGN_OR_RETURN(const auto locations, ListFinalNames(tree, view));
    for (const Location& location : locations) {
      CFS_ASSIGN_OR_RETURN(const std::string directory_key, PathOf(tree, location.directory));
      const std::string key = KeyBeneath(directory_key, location.name);
      if ((key + '/').starts_with(std::string(ignored_key) + '/')) continue;
      CFS_ASSIGN_OR_RETURN(const auto tenancies,
                           TenanciesOf(tree, {{location.directory}, location.name}, kLastRecordId,
                                       kMaxTenancyCount));
      for (const Tenancy& tenancy : tenancies) {
        if (tenancy.node == view.id) break;
        if (!tenancy.is_directory && !std::ranges::contains(files, tenancy.node))
          files.push_back(tenancy.node);
      }
    }
  }
  return std::nullopt;
}

StatusOr<std::vector<NodeId>> FindPredecessorFiles(Tree& tree, NodeId file) {
  std::vector<pb::Record> places;
  int closed_version_count = 0;
  int64_t last_write_seconds = 0;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(file, {}, [&](const pb::Record& record) {
    if (record.has_place() && !places.empty()) {
      // A temporary file is written once, and renamed soon afterwards.
      if (record.wall().seconds() <= last_write_seconds + kMaxSaveSeconds) places.push_back(record);
      return false;
    }
    if (record.has_place()) places.push_back(record);
    if (record.has_place() || record.has_version()) last_write_seconds = record.wall().seconds();
    if (record.version().has_content() && !record.version().is_autosave()) ++closed_version_count;
    return closed_version_count < 2;
  }));
  std::vector<NodeId> predecessors;
  for (const pb::Record& place : places) {
    CFS_ASSIGN_OR_RETURN(const auto replaced, FindReplacedFile(tree, place));
    if (replaced) predecessors.push_back(*replaced);
  }
  return predecessors;
}

}  // namespace cipherfs
