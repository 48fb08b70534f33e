#include "vault/tree/settle.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

// Gives a losing head each name that it shows under, which is one for each name of its file. The
// ids follow from the file's, so that two devices which do this at once make the same entries.
Status AddForkNames(Transaction& transaction, const NodeView& view) {
  for (const pb::Entry* entry : ShownEntries(*view.node)) {
    const Location location = LocationOf(*entry);
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                         ResidentsOf(transaction.tree(), location.directory, location.name));
    const auto copy = std::ranges::find(residents, view.id, &Resident::id);
    if (copy == residents.end()) return DamagedRow();
    const bool is_first = NodeOf(entry->id()) == view.stored_as;
    AddPlace(transaction, NodeOf(view.head->id()), S_IFREG,
             IdOf(is_first ? view.head->id() : entry->id()), {location.directory, copy->shown_as});
  }
  return Ok();
}

// Makes a head a file of its own, with the attributes that it shared.
Status AddFork(Transaction& transaction, const NodeView& view, const Resident& copy) {
  const Location location{copy.stored_at.directory, copy.shown_as};
  const NodeId fork = NodeOf(view.head->id());
  CFS_RETURN_IF_ERROR(AddForkNames(transaction, view));

  CFS_ASSIGN_OR_RETURN(pb::Attr attr, AllAttributesOf(transaction.tree(), view));
  attr.clear_mtime();
  transaction.Add(fork).mutable_attr()->Swap(&attr);

  pb::Version& version = *transaction.Add(fork).mutable_version();
  version.set_adopted(true);
  *version.add_parents() = view.head->id();
  *version.mutable_content() = view.head->content();
  *version.mutable_mtime() = view.head->mtime();
  Set(version.mutable_directory(), location.directory);
  version.set_name(location.name);

  AddTombstone(transaction, view.stored_as, *view.head, copy.stored_at);
  return Ok();
}

void AddRename(Transaction& transaction, const NodeView& view, const Resident& copy) {
  for (const pb::Entry* entry : ShownEntries(*view.node)) {
    if (LocationOf(*entry) != copy.stored_at) continue;
    AddPlace(transaction, view.id, view.node->type(), IdOf(entry->id()),
             {copy.stored_at.directory, copy.shown_as});
  }
}

// Adds what must keep its name together with `copies`: the database of a sidecar, the sidecars of a
// database, and the losing heads of a node.
Status AddDatabaseGroups(Tree& tree, std::vector<Resident>& copies) {
  for (size_t i = 0; i < copies.size(); ++i) {
    const Resident copy = copies[i];
    const auto add_matching = [&](std::string_view name, auto matches) -> Status {
      CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                           ResidentsOf(tree, copy.stored_at.directory, name));
      for (const Resident& resident : residents) {
        if (matches(resident) && !std::ranges::contains(copies, resident.id, &Resident::id))
          copies.push_back(resident);
      }
      return Ok();
    };
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, copy.id));
    const std::optional<SidecarName> sidecar_name = ParseSidecarName(copy.stored_at.name);
    if (sidecar_name && copy.database_copy) {
      CFS_RETURN_IF_ERROR(add_matching(sidecar_name->database_name, [&](const Resident& other) {
        return other.id == copy.database_copy;
      }));
    } else if (!view.is_losing_head() && view.node->heads_size() > 1) {
      CFS_RETURN_IF_ERROR(add_matching(copy.stored_at.name, [&](const Resident& other) {
        return ShowsVersion(*view.node, other.id.As<VersionId>());
      }));
    }
    for (const std::string_view suffix : kSidecarSuffixes) {
      CFS_RETURN_IF_ERROR(
          add_matching(copy.stored_at.name + std::string(suffix),
                       [&](const Resident& other) { return other.database_copy == copy.id; }));
    }
  }
  return Ok();
}

// A sidecar is forked with its database even if it is the main head of its node. The connection
// that wrote both may still be open, and its next versions must not reach the copy. `target` is
// about to be changed, so it keeps its node id.
StatusOr<bool> RequiresFork(Tree& tree, const NodeView& view, const Resident& copy, NodeId target) {
  if (view.is_losing_head()) return true;
  if (!copy.database_copy || copy.id == target || view.node->heads().empty() ||
      NodeOf(view.head->id()) == view.stored_as) {
    return false;
  }
  CFS_ASSIGN_OR_RETURN(const NodeView database, ViewNode(tree, *copy.database_copy));
  return database.is_losing_head() || view.node->heads_size() > 1;
}

// Settles one conflict copy, or all those of the name if `resident` keeps it or has losing heads,
// which would otherwise follow it.
Status SettleCopies(Transaction& transaction, const Resident& resident) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const std::vector<Resident> rivals,
                       ResidentsOf(tree, resident.stored_at.directory, resident.stored_at.name));
  CFS_ASSIGN_OR_RETURN(const NodeView own, ViewNode(tree, resident.id));
  const bool all =
      !resident.is_conflict_copy() || (!own.is_losing_head() && own.node->heads_size() > 1);
  std::vector<Resident> copies;
  for (const Resident& rival : rivals) {
    if (!all && rival.id != resident.id) continue;
    // A losing head keeps the name if it is the sidecar of the database that does.
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, rival.id));
    if (rival.is_conflict_copy() || view.is_losing_head()) copies.push_back(rival);
  }
  CFS_RETURN_IF_ERROR(AddDatabaseGroups(tree, copies));

  std::vector<NodeId> forked_nodes;
  for (const Resident& copy : copies) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, copy.id));
    CFS_ASSIGN_OR_RETURN(const bool requires_fork, RequiresFork(tree, view, copy, resident.id));
    if (!requires_fork) {
      AddRename(transaction, view, copy);
      continue;
    }
    CFS_RETURN_IF_ERROR(AddFork(transaction, view, copy));
    forked_nodes.push_back(view.stored_as);
    if (std::ranges::count(forked_nodes, view.stored_as) < view.node->heads_size()) continue;
    for (const pb::Entry& entry : view.node->entries())
      AddUnlink(transaction, view.stored_as, entry);
  }
  return transaction.Commit();
}

Status Revive(Transaction& transaction, const NodeView& view) {
  if (view.id == kRootNode || !view.node->entries().empty() || !view.is_shown()) return Ok();
  const pb::Entry& entry = view.node->removed();
  AddPlace(transaction, view.id, view.node->type(), IdOf(entry.id()), LocationOf(entry));
  return transaction.Commit();
}

}  // namespace

pb::Place& AddPlace(Transaction& transaction, NodeId node, uint32_t type, RecordId entry,
                    const Location& location) {
  pb::Place& place = *transaction.Add(node).mutable_place();
  Set(place.mutable_entry(), entry);
  place.set_type(type);
  Set(place.mutable_directory(), location.directory);
  place.set_name(location.name);
  return place;
}

pb::Unlink& AddUnlink(Transaction& transaction, NodeId node, const pb::Entry& entry) {
  pb::Unlink& unlink = *transaction.Add(node).mutable_unlink();
  *unlink.mutable_entry() = entry.id();
  *unlink.mutable_directory() = entry.directory();
  return unlink;
}

void AddTombstone(Transaction& transaction, NodeId file, const pb::Head& head,
                  const Location& location) {
  pb::Version& tombstone = *transaction.Add(file).mutable_version();
  *tombstone.add_parents() = head.id();
  Set(tombstone.mutable_directory(), location.directory);
  tombstone.set_name(location.name);
}

Status SettleDirectory(Transaction& transaction, NodeId directory) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewDirectory(transaction.tree(), directory));
  return Revive(transaction, view);
}

StatusOr<Resident> SettleName(Transaction& transaction, Resident resident) {
  CFS_RETURN_IF_ERROR(SettleDirectory(transaction, resident.stored_at.directory));
  if (transaction.tree().may_have_conflicts())
    CFS_RETURN_IF_ERROR(SettleCopies(transaction, resident));
  resident.stored_at.name = resident.shown_as;
  return resident;
}

StatusOr<NodeView> SettleNode(Transaction& transaction, NodeId id) {
  Tree& tree = transaction.tree();
  if (tree.may_have_conflicts()) {
    CFS_ASSIGN_OR_RETURN(const std::vector<Location> locations, NamesOf(tree, id));
    for (const Location& location : locations) {
      CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                           ResidentsOf(tree, location.directory, location.name));
      for (const Resident& resident : residents) {
        if (resident.id != id) continue;
        CFS_ASSIGN_OR_RETURN(const NodeView own, ViewNode(tree, id));
        if (resident.is_conflict_copy() || (own.is_losing_head() && residents.size() > 1))
          CFS_RETURN_IF_ERROR(SettleCopies(transaction, resident));
      }
    }
  }
  CFS_ASSIGN_OR_RETURN(NodeView view, ViewNode(tree, id));
  // The head has since become its file's main one, and goes by the file's id.
  if (view.is_losing_head()) return PosixError(ESTALE);
  if (!view.node->entries().empty() || view.is_directory()) return view;
  CFS_RETURN_IF_ERROR(Revive(transaction, view));
  return ViewNode(tree, id);
}

}  // namespace cipherfs
