#include "vault/tree/applier.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "vault/tree/past.h"
#include "vault/tree/rows.h"
#include "vault/tree/tenancies.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {
namespace {

uint64_t DirectoriesAmong(const Candidates& candidates) {
  return static_cast<uint64_t>(std::ranges::count(candidates, true, &Candidate::is_directory));
}

uint64_t ConflictsAmong(const Candidates& candidates) {
  if (candidates.empty()) return 0;
  return candidates.size() - std::max<uint64_t>(DirectoriesAmong(candidates), 1);
}

}  // namespace

Status Applier::Run(std::span<const pb::Record* const> records) {
  for (const pb::Record* record : records) CFS_RETURN_IF_ERROR(AddRecord(*record));
  while (!queue_.empty()) {
    const NodeId id = queue_.back();
    queue_.pop_back();
    CFS_RETURN_IF_ERROR(Reconcile(id, edits_.at(id)));
  }
  if (tree_.may_have_conflicts()) totals_.set_met_rivalry(true);
  for (auto& [id, edit] : edits_) {
    if (tree_.changes_ != nullptr) ReportChange(id, edit, *tree_.changes_);
    if (edit.node->has_children())
      CFS_RETURN_IF_ERROR(tree_.LeaveRemovedNamesBehind(id, *edit.node));
    tree_.SaveNode(id, std::move(edit.node));
  }
  return Ok();
}

Applier::Content Applier::Content::Of(const pb::Node& node) {
  const pb::Head* head = MainHead(node);
  if (head == nullptr)
    return {.mtime = TimeOf(node.attributes().mtime()), .is_shown = IsShown(node)};
  return {.head = IdOf(head->id()), .mtime = TimeOf(head->mtime()), .is_shown = IsShown(node)};
}

void Applier::ReportChange(NodeId id, const Edit& edit, TreeChanges& changes) {
  if (S_ISDIR(edit.node->type())) {
    changes.directories.push_back(id);
    return;
  }
  const bool is_replaced =
      S_ISREG(edit.node->type()) && Content::Of(*edit.node) != edit.content_before;
  (is_replaced ? changes.replaced_files : changes.other_nodes).push_back(id);
  const auto kind =
      is_replaced ? EntryChange::Kind::kContentChanged : EntryChange::Kind::kAttributesChanged;
  for (const Placement& placement : edit.shown.placements)
    changes.entries.push_back({kind, placement.location, placement.id});
  // Any record can decide who keeps a contested name.
  if (!is_replaced && !tree_.may_have_conflicts()) return;
  for (const Placement& placement : edit.shown.placements) {
    changes.names.push_back(placement.location);
    if (tree_.may_have_conflicts()) changes.directories.push_back(placement.location.directory);
  }
}

Applier::Shown Applier::ShownOf(NodeId id, const pb::Node& node) {
  Shown shown{.placements = PlacementsOf(id, node), .is_directory = S_ISDIR(node.type())};
  if (shown.placements.empty()) return shown;
  shown.is_survivor = shown.is_directory && node.entries().empty();
  shown.count = std::max<uint64_t>(static_cast<uint64_t>(node.heads_size()), 1);
  for (const pb::Head& head : node.heads()) shown.bytes += head.content().data_bytes();
  if (node.heads().empty()) shown.bytes = node.buried().content().data_bytes();
  return shown;
}

StatusOr<pb::Node*> Applier::EditNode(NodeId id) {
  const auto [slot, is_new] = edits_.try_emplace(id);
  Edit& edit = slot->second;
  if (is_new) {
    // No record is older than its node, so a node newer than every record cannot have a row.
    if (id.time <= totals_.latest_time() || id == kRootNode) {
      CFS_ASSIGN_OR_RETURN(edit.node, tree_.LoadNode(id));
    }
    if (!edit.node) edit.node = std::make_shared<pb::Node>();
    edit.shown = ShownOf(id, *edit.node);
    edit.content_before = Content::Of(*edit.node);
  }
  if (!std::exchange(edit.queued, true)) queue_.push_back(id);
  return edit.node.get();
}

Status Applier::AddRecord(const pb::Record& record) {
  if (!IsWellFormed(record)) return Damage("record " + IdOf(record.id()).Hex() + " is malformed");
  const bool is_late = record.id().time() <= totals_.latest_time();
  CFS_RETURN_IF_ERROR(AddBody(record, is_late));
  if (!is_late) totals_.set_latest_time(record.id().time());
  tree_.past().NoteRecord(record, is_late);
  CFS_RETURN_IF_ERROR(tree_.NoteRecordDate(record));
  return tree_.ExtendLog(IdOf(record.id()));
}

Status Applier::AddBody(const pb::Record& record, bool is_late) {
  if (record.has_place() || record.has_unlink() || record.has_version() || record.has_attr()) {
    return AddNodeRecord(record, is_late);
  }
  if (record.has_locator()) return AddLocator(record, is_late);
  if (record.has_blocks()) return AddBlocks(record);
  if (record.has_log_start()) {
    index_.Put(rows::Key(rows::kLog, RecordId{.log = record.id().log()}),
               record.SerializeAsString());
    return Ok();
  }
  index_.Put(rows::Key(rows::kVaultRecord, IdOf(record.id())), record.SerializeAsString());
  if (record.has_drop()) return AddDrop(record);
  if (record.has_retire()) return AddRetire(record.retire());
  if (record.has_snapshot()) return AddSnapshot(record);
  if (record.has_setting()) return AddSetting(record);
  if (record.has_condemnation()) return AddCondemnation(record);
  if (record.has_answer()) {
    index_.Put(rows::Key(rows::kAnswer, IdOf(record.answer().condemnation()), IdOf(record.id())),
               record.SerializeAsString());
  } else if (record.has_end_condemnation()) {
    EndCondemnation(IdOf(record.end_condemnation().condemnation()));
  } else {
    index_.Put(rows::Key(rows::kSnapshot, IdOf(record.end_snapshot().snapshot())), {});
  }
  return Ok();
}

Status Applier::AddNodeRecord(const pb::Record& record, bool is_late) {
  const RecordId id = IdOf(record.id());
  const NodeId node_id = NodeOf(record.node());
  CFS_ASSIGN_OR_RETURN(pb::Node* const node, EditNode(node_id));
  const bool in_order = id > IdOf(node->latest());
  if (!in_order) {
    CFS_ASSIGN_OR_RETURN(const auto known, tree_.FindRecord(node_id, id));
    if (known) return Ok();
  }
  if (is_late) totals_.set_met_rivalry(true);
  index_.Put(rows::Key(rows::kRecord, node_id, id), record.SerializeAsString());
  if (in_order) {
    Fold(record, *node);
    *node->mutable_latest() = record.id();
  } else {
    CFS_RETURN_IF_ERROR(Refold(node_id));
  }

  if (record.version().has_content()) return AddVersionSummary(record, is_late);
  if (record.has_unlink()) return TouchDirectory(record.unlink().directory(), record);
  if (!record.has_place()) return Ok();
  const pb::Place& place = record.place();
  // What names a directory is later than it, so nothing names one that is newer than every record.
  if (S_ISDIR(place.type()) && !is_late && id.As<NodeId>() == node_id)
    tree_.names_.Add(node_id, {});
  SaveTenancy(record, index_);
  CFS_RETURN_IF_ERROR(TouchDirectory(place.directory(), record));
  if (place.has_left()) CFS_RETURN_IF_ERROR(TouchDirectory(place.left(), record));
  return S_ISDIR(place.type()) ? AddDirectoryPlace(record) : Ok();
}

Status Applier::TouchDirectory(const pb::Id& directory, const pb::Record& record) {
  CFS_ASSIGN_OR_RETURN(pb::Node* const node, EditNode(NodeOf(directory)));
  index_.Put(rows::Key(rows::kChange, NodeOf(directory), rows::Reversed(IdOf(record.id()))),
             record.wall().SerializeAsString());
  pb::Children& children = *node->mutable_children();
  if (IdOf(record.id()) > IdOf(children.changed())) {
    *children.mutable_changed() = record.id();
    *children.mutable_changed_wall() = record.wall();
  }
  return Ok();
}

Status Applier::Refold(NodeId id) {
  CFS_ASSIGN_OR_RETURN(pb::Node* const node, EditNode(id));
  pb::Node fresh = BlankNode(id);
  CFS_RETURN_IF_ERROR(tree_.ScanRecords(id, {}, [&](const pb::Record& record) -> StatusOr<bool> {
    CFS_ASSIGN_OR_RETURN(const bool dropped, tree_.IsDroppedMove(record));
    if (!dropped) Fold(record, fresh);
    *fresh.mutable_latest() = record.id();
    return true;
  }));
  if (node->has_children()) *fresh.mutable_children() = node->children();
  *node = std::move(fresh);
  return Ok();
}

Status Applier::Reconcile(NodeId id, Edit& edit) {
  edit.queued = false;
  const Shown before = std::exchange(edit.shown, ShownOf(id, *edit.node));
  const Shown& after = edit.shown;
  const auto files = [](const Shown& shown) { return shown.is_directory ? 0 : shown.count; };
  const auto directories = [&](const Shown& shown) { return shown.count - files(shown); };
  totals_.set_files(totals_.files() + files(after) - files(before));
  totals_.set_directories(totals_.directories() + directories(after) - directories(before));
  totals_.set_live_bytes(totals_.live_bytes() + after.bytes - before.bytes);
  if (after.is_survivor) index_.Put(rows::Key(rows::kSurvivor, id), {});
  if (before.is_survivor && !after.is_survivor) index_.Delete(rows::Key(rows::kSurvivor, id));

  const auto update = [&](const Shown& here, const Shown& not_here, bool shown) -> Status {
    const bool same_kind = here.is_directory == not_here.is_directory;
    for (const Placement& placement : here.placements) {
      if (same_kind && std::ranges::binary_search(not_here.placements, placement)) continue;
      CFS_RETURN_IF_ERROR(SetShown(id, placement, here.is_directory, shown));
    }
    return Ok();
  };
  CFS_RETURN_IF_ERROR(update(before, after, false));
  return update(after, before, true);
}

Status Applier::SetShown(NodeId node, const Placement& placement, bool is_directory, bool shown) {
  const Location& location = placement.location;
  CFS_ASSIGN_OR_RETURN(const Candidates before,
                       tree_.CandidatesAt(location.directory, location.name));
  Candidates after = before;
  const Candidate candidate{.id = placement.id, .is_directory = is_directory};
  auto* const position = std::ranges::lower_bound(after, candidate);
  if (shown) {
    after.insert(position, candidate);
  } else if (position != after.end() && *position == candidate) {
    after.erase(position);
  }
  CFS_ASSIGN_OR_RETURN(pb::Node* const parent, EditNode(location.directory));
  tree_.SaveCandidates(location, *parent, after);
  if (tree_.changes_ != nullptr) {
    tree_.changes_->names.push_back(location);
    const auto kind = shown ? EntryChange::Kind::kAdded : EntryChange::Kind::kRemoved;
    tree_.changes_->entries.push_back({kind, location, placement.id, is_directory});
  }
  if (before.size() > 1 || after.size() > 1) {
    const std::string key = rows::Key(rows::kContested, location.directory, location.name);
    after.size() > 1 ? index_.Put(key, {}) : index_.Delete(key);
  }
  if (shown && placement.id != node) {
    index_.Put(rows::Key(rows::kLoser, placement.id), rows::Encoded(node));
  }

  const auto merged = [](const Candidates& all) { return DirectoriesAmong(all) > 1 ? 1U : 0U; };
  totals_.set_conflicts(totals_.conflicts() + ConflictsAmong(after) - ConflictsAmong(before));
  totals_.set_merged_names(totals_.merged_names() + merged(after) - merged(before));
  if (is_directory) tree_.ForgetMergedDirectories();

  pb::Children& children = *parent->mutable_children();
  if (after.empty()) children.set_removals(children.removals() + 1);
  children.set_shown(children.shown() + after.size() - before.size());
  children.set_directories(children.directories() + DirectoriesAmong(after) -
                           DirectoriesAmong(before));
  return Ok();
}

}  // namespace cipherfs
