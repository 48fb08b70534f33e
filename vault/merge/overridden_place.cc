#include "vault/merge/overridden_place.h"

#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/settle.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

// Empty unless the node is invisible, and an Unlink with a ConflictRemoval removed it.
StatusOr<std::optional<pb::Unlink>> FindConflictRemoval(Tree& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(id));
  if (!node || IsShown(*node) || !node->has_removed()) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(id, IdOf(node->removed().unlinked())));
  if (!record || !record->unlink().has_conflict_removal()) return std::nullopt;
  return record->unlink();
}

}  // namespace

StatusOr<std::optional<pb::Place>> FindOverriddenPlace(Tree& tree, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const auto removal, FindConflictRemoval(tree, node));
  if (!removal) return std::nullopt;
  const RecordId entry = IdOf(removal->entry());
  std::vector<pb::Record> places;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(node, {}, [&](const pb::Record& record) {
    if (record.has_place() && IdOf(record.place().entry()) == entry) places.push_back(record);
    if (!record.has_unlink() || IdOf(record.unlink().entry()) != entry) return true;
    const pb::Unlink& unlink = record.unlink();
    std::erase_if(places, [&](const pb::Record& place) {
      return !unlink.has_conflict_removal() || place.id().log() == record.id().log() ||
             IdOf(place.id()) <= IdOf(unlink.conflict_removal().observed_place());
    });
    return true;
  }));
  if (places.empty()) return std::nullopt;
  return places.back().place();
}

Status RepeatOverriddenPlace(Transaction& transaction, NodeId node) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const auto place, FindOverriddenPlace(tree, node));
  CFS_ASSIGN_OR_RETURN(const auto removal, FindConflictRemoval(tree, node));
  if (!place || !removal) return Ok();
  if (!place->has_left()) {
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> remaining,
                         ResidentsOf(tree, NodeOf(place->directory()),
                                     removal->conflict_removal().contested_name()));
    if (!remaining.empty()) return Ok();
  }
  CFS_ASSIGN_OR_RETURN(const auto state, tree.FindNode(node));
  if (const pb::Head* head = MainHead(*state)) {
    // The content of a retired version may have been collected.
    CFS_ASSIGN_OR_RETURN(const bool is_kept, IsKept(tree, node, IdOf<VersionId>(head->id())));
    if (!is_kept) return Ok();
  }
  AddPlace(transaction, node, place->type(), IdOf(place->entry()),
           {NodeOf(place->directory()), place->name()});
  return transaction.Commit();
}

}  // namespace cipherfs
