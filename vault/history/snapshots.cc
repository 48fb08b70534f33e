#include "vault/history/snapshots.h"

#include <algorithm>
#include <cerrno>
#include <string>

#include "vault/engine.h"
#include "vault/sync/reference_guard.h"
#include "vault/text/times.h"
#include "vault/tree/edit_vault.h"
#include "vault/tree/fold.h"
#include "vault/tree/past.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {
namespace {

StatusOr<std::optional<SnapshotInfo>> Named(Tree& tree, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const auto all, tree.past().Snapshots());
  const auto found = std::ranges::find(*all, name, &SnapshotInfo::name);
  if (found == all->end()) return std::nullopt;
  return *found;
}

StatusOr<SnapshotInfo> Require(Tree& tree, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const auto found, Named(tree, name));
  if (!found) return PosixError(ENOENT, "snapshot " + std::string(name));
  return *found;
}

StatusOr<std::string> ChooseName(Tree& tree, std::optional<std::string_view> given, Timestamp now) {
  const std::string stem = given ? std::string(*given) : FormatUtc({.seconds = now.seconds});
  std::string name = stem;
  for (int count = 2;; ++count) {
    CFS_ASSIGN_OR_RETURN(const auto taken, Named(tree, name));
    if (!taken) return name;
    if (given) {
      return Fail(Failure::kOther,
                  "a snapshot named " + stem + " exists; delete it, or choose another name");
    }
    name = stem;
    name.append("-").append(std::to_string(count));
  }
}

}  // namespace

StatusOr<SnapshotInfo> CreateSnapshot(Vault& vault, std::optional<std::string_view> name) {
  if (name && !CheckName(*name).ok()) {
    return Fail(Failure::kBadInput,
                "a snapshot's name is that of a directory: 1 to 255 bytes with no slash, and "
                "neither '.' nor '..'");
  }
  Engine& engine = vault.engine();
  CFS_RETURN_IF_ERROR(engine.Admit(0));
  CFS_RETURN_IF_ERROR(PrepareAnyReference(engine));
  CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  SnapshotInfo made;
  CFS_RETURN_IF_ERROR(engine.Write(0, [&](Transaction& transaction) -> Status {
    CFS_ASSIGN_OR_RETURN(const std::string chosen,
                         ChooseName(transaction.tree(), name, transaction.now()));
    CFS_ASSIGN_OR_RETURN(made, AddSnapshot(transaction, chosen));
    return Ok();
  }));
  if (const auto listener = engine.files().listener()) listener->SnapshotChanged(made.name);
  CFS_RETURN_IF_ERROR(vault.Sync());
  return made;
}

StatusOr<std::vector<SnapshotInfo>> ListSnapshots(Vault& vault) {
  CFS_ASSIGN_OR_RETURN(const auto all, vault.engine().ledger().Read(
                                           [](Tree& tree) { return tree.past().Snapshots(); }));
  return *all;
}

StatusOr<SnapshotInfo> FindSnapshot(Vault& vault, std::string_view name) {
  return vault.engine().ledger().Read([&](Tree& tree) { return Require(tree, name); });
}

Status DeleteSnapshot(Vault& vault, std::string_view name) {
  Engine& engine = vault.engine();
  CFS_RETURN_IF_ERROR(engine.RequireAdmin("delete a snapshot"));
  CFS_RETURN_IF_ERROR(engine.Write(0, [&](Transaction& transaction) -> Status {
    CFS_ASSIGN_OR_RETURN(const SnapshotInfo found, Require(transaction.tree(), name));
    return EndSnapshot(transaction, found.id);
  }));
  if (const auto listener = engine.files().listener()) listener->SnapshotChanged(name);
  return engine.ledger().Sync();
}

}  // namespace cipherfs
