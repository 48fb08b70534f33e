#include "vault/tree/edit_names.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "vault/tree/edit_nodes.h"
#include "vault/tree/fold.h"
#include "vault/tree/settle.h"
#include "vault/tree/transient_names.h"

namespace cipherfs {
namespace {

// An entry that stands for a resident. Merged directories have one each.
struct Holder {
  NodeView view;
  const pb::Entry* entry = nullptr;
};

StatusOr<std::vector<Holder>> HoldersOf(Tree& tree, const Resident& resident) {
  DirectorySet nodes = {resident.id};
  if (resident.is_directory) {
    CFS_ASSIGN_OR_RETURN(nodes, tree.MergedWith(resident.id));
  }
  CFS_ASSIGN_OR_RETURN(const DirectorySet parents, tree.MergedWith(resident.stored_at.directory));
  std::vector<Holder> holders;
  for (const NodeId node : nodes) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
    for (const pb::Entry* entry : ShownEntries(*view.node)) {
      if (entry->name() == resident.stored_at.name &&
          std::ranges::binary_search(parents, NodeOf(entry->directory()))) {
        holders.push_back({view, entry});
      }
    }
  }
  if (holders.empty()) return DamagedRow();
  return holders;
}

StatusOr<std::optional<Resident>> Find(Tree& tree, const Location& location) {
  CFS_RETURN_IF_ERROR(ViewDirectory(tree, location.directory).status());
  return Resolve(tree, location.directory, location.name);
}

Status RequireUnreserved(const Location& location) {
  if (location.directory != kRootNode || location.name != kArchiveName) return Ok();
  return PosixError(EPERM, "the name .cipherfs is kept for the vault's history");
}

StatusOr<Resident> Require(Tree& tree, const Location& location) {
  CFS_ASSIGN_OR_RETURN(auto resident, Find(tree, location));
  if (!resident) CFS_RETURN_IF_ERROR(RequireUnreserved(location));
  if (!resident) return PosixError(ENOENT);
  return *std::move(resident);
}

Status RequireFree(Tree& tree, const Location& location) {
  CFS_ASSIGN_OR_RETURN(const auto resident, Find(tree, location));
  return resident ? PosixError(EEXIST) : RequireUnreserved(location);
}

Status RequireRemovable(Tree& tree, const Resident& resident, bool as_directory) {
  if (resident.is_directory != as_directory) return PosixError(as_directory ? ENOTDIR : EISDIR);
  if (!as_directory) return Ok();
  CFS_ASSIGN_OR_RETURN(const std::vector<Holder> holders, HoldersOf(tree, resident));
  const bool empty = std::ranges::all_of(
      holders, [](const Holder& holder) { return holder.view.node->children().shown() == 0; });
  return empty ? Ok() : PosixError(ENOTEMPTY);
}

Status RequireOutside(Tree& tree, NodeId directory, const Resident& moved, int error) {
  if (!moved.is_directory) return Ok();
  for (NodeId at = directory; at != kRootNode;) {
    if (at == moved.id) return PosixError(error);
    CFS_ASSIGN_OR_RETURN(at, ParentOf(tree, at));
  }
  return Ok();
}

enum class IfTransient : uint8_t { kRetire, kKeep };

Status AddRemoval(Transaction& transaction, const Resident& resident, IfTransient if_transient,
                  const std::optional<pb::ConflictRemoval>& conflict_removal = {}) {
  CFS_ASSIGN_OR_RETURN(const std::vector<Holder> holders, HoldersOf(transaction.tree(), resident));
  for (const Holder& holder : holders) {
    pb::Unlink& unlink = AddUnlink(transaction, holder.view.id, *holder.entry);
    unlink.set_operation(transaction.delete_operation());
    if (conflict_removal) *unlink.mutable_conflict_removal() = *conflict_removal;
  }
  const NodeView& view = holders.front().view;
  const bool was_last_name = std::cmp_less_equal(view.node->entries_size(), holders.size());
  if (!was_last_name) return Ok();
  if (view.head != nullptr) AddTombstone(transaction, view.id, *view.head, resident.stored_at);
  return if_transient == IfTransient::kRetire ? AddRetirementIfTransient(transaction, view) : Ok();
}

// Empty unless `resident` is a conflict copy.
StatusOr<std::optional<pb::ConflictRemoval>> DescribeConflictRemoval(Tree& tree,
                                                                     const Resident& resident) {
  if (!resident.is_conflict_copy()) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const std::vector<Holder> holders, HoldersOf(tree, resident));
  pb::ConflictRemoval removal;
  removal.set_contested_name(resident.stored_at.name);
  if (!holders.front().view.is_losing_head())
    *removal.mutable_observed_place() = holders.front().entry->placed();
  return removal;
}

Status Remove(Transaction& transaction, const Location& location, bool directory,
              IfTransient if_transient) {
  CFS_ASSIGN_OR_RETURN(Resident resident, Require(transaction.tree(), location));
  CFS_RETURN_IF_ERROR(RequireRemovable(transaction.tree(), resident, directory));
  CFS_ASSIGN_OR_RETURN(const auto conflict_removal,
                       DescribeConflictRemoval(transaction.tree(), resident));
  CFS_ASSIGN_OR_RETURN(resident, SettleName(transaction, std::move(resident)));
  CFS_RETURN_IF_ERROR(AddRemoval(transaction, resident, if_transient, conflict_removal));
  return transaction.Commit();
}

Status AddMove(Transaction& transaction, const Resident& resident, const Location& to) {
  CFS_ASSIGN_OR_RETURN(const std::vector<Holder> holders, HoldersOf(transaction.tree(), resident));
  CFS_ASSIGN_OR_RETURN(const auto database_version, FindDatabaseVersion(transaction.tree(), to));
  for (const Holder& holder : holders) {
    pb::Place& place = AddPlace(transaction, holder.view.id, holder.view.node->type(),
                                IdOf(holder.entry->id()), to);
    *place.mutable_left() = holder.entry->directory();
    if (database_version) Set(place.mutable_database_version(), *database_version);
  }
  return Ok();
}

Status CheckNewNode(const NewNode& node) {
  switch (node.mode & S_IFMT) {
    case S_IFLNK:
      if (node.link_target.empty()) return PosixError(ENOENT);
      return node.link_target.size() > kMaxLinkTargetBytes ? PosixError(ENAMETOOLONG) : Ok();
    case S_IFREG:
    case S_IFDIR:
    case S_IFIFO:
    case S_IFSOCK:
    case S_IFCHR:
    case S_IFBLK:
      return node.link_target.empty() ? Ok() : PosixError(EINVAL);
    default:
      return PosixError(EINVAL);
  }
}

}  // namespace

StatusOr<NodeId> CreateNode(Transaction& transaction, const Location& location,
                            const NewNode& node) {
  CFS_RETURN_IF_ERROR(CheckNewNode(node));
  CFS_RETURN_IF_ERROR(RequireFree(transaction.tree(), location));
  CFS_RETURN_IF_ERROR(SettleDirectory(transaction, location.directory));
  const RecordId entry = transaction.next_id();
  const auto id = entry.As<NodeId>();
  AddPlace(transaction, id, node.mode & S_IFMT, entry, location);
  CFS_RETURN_IF_ERROR(AddFirstAttributes(transaction, id, location.directory, node));
  CFS_RETURN_IF_ERROR(transaction.Commit());
  return id;
}

StatusOr<NodeId> CreateUnnamedFile(Transaction& transaction, NodeId directory,
                                   const NewNode& node) {
  if (!S_ISREG(node.mode)) return PosixError(EINVAL);
  CFS_RETURN_IF_ERROR(SettleDirectory(transaction, directory));
  const Location location{directory, UnnamedFileName(transaction.next_id().As<NodeId>())};
  CFS_ASSIGN_OR_RETURN(const NodeId file, CreateNode(transaction, location, node));
  CFS_RETURN_IF_ERROR(RemoveName(transaction, location, false));
  return file;
}

Status LinkNode(Transaction& transaction, NodeId node, const Location& location) {
  CFS_RETURN_IF_ERROR(RequireFree(transaction.tree(), location));
  CFS_RETURN_IF_ERROR(SettleDirectory(transaction, location.directory));
  CFS_ASSIGN_OR_RETURN(const NodeView view, SettleNode(transaction, node));
  if (view.is_directory()) return PosixError(EPERM);
  if (!view.is_shown() && view.node->removed().name() != UnnamedFileName(node))
    return PosixError(ENOENT);
  if (std::cmp_greater_equal(view.node->entries_size(), kMaxLinks)) return PosixError(EMLINK);
  AddPlace(transaction, node, view.node->type(), transaction.next_id(), location);
  return transaction.Commit();
}

Status RemoveName(Transaction& transaction, const Location& location, bool directory) {
  return Remove(transaction, location, directory, IfTransient::kRetire);
}

Status RemoveNameAndKeep(Transaction& transaction, const Location& location, bool directory) {
  return Remove(transaction, location, directory, IfTransient::kKeep);
}

Status RenameName(Transaction& transaction, const Location& from, const Location& to,
                  RenameMode mode) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(Resident source, Require(tree, from));
  CFS_ASSIGN_OR_RETURN(std::optional<Resident> target, Find(tree, to));
  const bool exchange = mode == RenameMode::kExchange;
  if (target && mode == RenameMode::kNoReplace) return PosixError(EEXIST);
  if (!target) CFS_RETURN_IF_ERROR(RequireUnreserved(to));
  if (!target && exchange) return PosixError(ENOENT);
  if (from.directory != to.directory) {
    CFS_RETURN_IF_ERROR(RequireOutside(tree, to.directory, source, EINVAL));
    if (target) {
      CFS_RETURN_IF_ERROR(
          RequireOutside(tree, from.directory, *target, exchange ? EINVAL : ENOTEMPTY));
    }
  }
  if (target && target->id == source.id) return Ok();
  if (target && !exchange)
    CFS_RETURN_IF_ERROR(RequireRemovable(tree, *target, source.is_directory));

  CFS_RETURN_IF_ERROR(SettleDirectory(transaction, to.directory));
  CFS_ASSIGN_OR_RETURN(source, SettleName(transaction, std::move(source)));
  if (target) {
    // Settling the source may have settled the target too.
    CFS_ASSIGN_OR_RETURN(Resident displaced, Require(tree, to));
    CFS_ASSIGN_OR_RETURN(displaced, SettleName(transaction, std::move(displaced)));
    CFS_RETURN_IF_ERROR(exchange ? AddMove(transaction, displaced, from)
                                 : AddRemoval(transaction, displaced, IfTransient::kRetire));
  }
  CFS_RETURN_IF_ERROR(AddMove(transaction, source, to));
  return transaction.Commit();
}

}  // namespace cipherfs
