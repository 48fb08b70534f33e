#include "vault/merge/conflict_sides.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/settle.h"

namespace cipherfs {
namespace {

Status AttachSidecars(Tree& tree, const Location& location, std::vector<ConflictSide>& sides) {
  for (size_t index = 0; index < kSidecarSuffixes.size(); ++index) {
    const std::string suffix(kSidecarSuffixes[index]);
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> sidecars,
                         ResidentsOf(tree, location.directory, location.name + suffix));
    for (const Resident& sidecar : sidecars) {
      for (ConflictSide& side : sides) {
        if (sidecar.is_directory || sidecar.shown_as != side.file.resident.shown_as + suffix)
          continue;
        CFS_ASSIGN_OR_RETURN(side.sidecars[index], ReadConflictFile(tree, sidecar));
      }
    }
  }
  return Ok();
}

Status AddMissingXattrs(Transaction& transaction, const NodeView& source, const NodeView& target) {
  for (const pb::XattrSource& xattr : source.node->xattrs()) {
    // An ACL belongs with the permissions, which `target` keeps.
    if (xattr.name() == kAccessAcl ||
        std::ranges::contains(target.node->xattrs(), xattr.name(), &pb::XattrSource::name)) {
      continue;
    }
    CFS_ASSIGN_OR_RETURN(const auto value, XattrOf(transaction.tree(), source, xattr.name()));
    pb::Xattr& copy = *transaction.Add(target.stored_as).mutable_attr()->add_xattrs();
    copy.set_name(xattr.name());
    copy.set_value(value.value_or(""));
  }
  return Ok();
}

}  // namespace

StatusOr<ConflictFile> ReadConflictFile(Tree& tree, const Resident& resident) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident.id));
  ConflictFile file{.resident = resident,
                    .change = view.id.As<RecordId>(),
                    .type = view.node->type(),
                    .link_target = view.node->attributes().link_target(),
                    .device_number = view.node->attributes().device()};
  if (view.head != nullptr) {
    file.change = IdOf(view.head->id());
    file.content = view.head->content();
    file.wall_seconds = view.head->wall_seconds();
  }
  CFS_ASSIGN_OR_RETURN(const auto author, tree.DeviceNameOf(file.change.log));
  file.author = author.value_or("unknown");
  return file;
}

Status AddSideRemoval(Transaction& transaction, const Resident& resident) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), resident.id));
  int remaining_entries = view.node->entries_size();
  if (view.node->heads_size() <= 1) {
    for (const pb::Entry& entry : view.node->entries()) {
      if (LocationOf(entry) != resident.stored_at) continue;
      pb::ConflictRemoval& removal =
          *AddUnlink(transaction, view.stored_as, entry).mutable_conflict_removal();
      *removal.mutable_observed_place() = entry.placed();
      removal.set_contested_name(entry.name());
      --remaining_entries;
    }
    if (remaining_entries > 0) return Ok();
  }
  if (view.head != nullptr)
    AddTombstone(transaction, view.stored_as, *view.head, resident.stored_at);
  return Ok();
}

bool ConflictSide::HasSameVersions(const ConflictSide& other) const {
  return file.change == other.file.change &&
         std::ranges::equal(sidecars, other.sidecars, {}, &ConflictFile::change,
                            &ConflictFile::change);
}

StatusOr<std::vector<ConflictSide>> ListConflictSides(Tree& tree, const Location& location) {
  std::vector<ConflictSide> sides;
  if (const std::optional<SidecarName> name = ParseSidecarName(location.name)) {
    CFS_ASSIGN_OR_RETURN(const std::vector<Resident> databases,
                         ResidentsOf(tree, location.directory, name->database_name));
    if (databases.size() > 1) return sides;
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                       ResidentsOf(tree, location.directory, location.name));
  for (const Resident& resident : residents) {
    if (resident.is_directory) continue;
    CFS_ASSIGN_OR_RETURN(ConflictFile file, ReadConflictFile(tree, resident));
    sides.push_back({.file = std::move(file)});
  }
  CFS_RETURN_IF_ERROR(AttachSidecars(tree, location, sides));
  std::ranges::sort(sides, std::greater(),
                    [](const ConflictSide& side) { return side.file.change; });
  return sides;
}

Status RemoveDuplicateSide(Transaction& transaction, const ConflictSide& duplicate,
                           const ConflictSide& kept) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const NodeView removed_view, ViewNode(tree, duplicate.file.resident.id));
  CFS_ASSIGN_OR_RETURN(const NodeView kept_view, ViewNode(tree, kept.file.resident.id));
  // A tombstone hides a head under all the names of its node, and `kept` may have only this one.
  if (removed_view.stored_as != kept_view.stored_as && removed_view.node->heads_size() > 1 &&
      removed_view.node->entries_size() > 1) {
    return Ok();
  }
  CFS_RETURN_IF_ERROR(AddMissingXattrs(transaction, removed_view, kept_view));
  CFS_RETURN_IF_ERROR(AddSideRemoval(transaction, duplicate.file.resident));
  for (const ConflictFile& sidecar : duplicate.sidecars) {
    if (sidecar.exists()) CFS_RETURN_IF_ERROR(AddSideRemoval(transaction, sidecar.resident));
  }
  return transaction.Commit();
}

}  // namespace cipherfs
