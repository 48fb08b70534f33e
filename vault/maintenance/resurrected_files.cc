#include "vault/maintenance/resurrected_files.h"

#include <optional>
#include <string>
#include <vector>

#include "storage/units/unit_store.h"
#include "vault/files/open_files.h"
#include "vault/ledger/catalog.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/nodes.h"
#include "vault/tree/transaction.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

// Empty unless `file` still shows a deleted version.
StatusOr<std::optional<VersionId>> FindResurrectedVersion(Tree& tree, NodeId file) {
  CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(file));
  if (!node || !node->heads().empty() || !IsShown(*node) || MainHead(*node) == nullptr)
    return std::nullopt;
  return IdOf<VersionId>(MainHead(*node)->id());
}

bool IsWhollyLocal(UnitStore& units, const pb::Content& content) {
  bool is_local = true;
  std::string first_byte(1, '\0');
  UnitWalk walk(units, [&](const Unit& unit) {
    is_local = is_local && units.Read(unit, 0, first_byte, IfAbsent::kFail).ok();
  });
  return walk.Through(content).ok() && is_local;
}

}  // namespace

StatusOr<bool> ResurrectedFileRepair::IsCollected(NodeId file) {
  CFS_ASSIGN_OR_RETURN(
      const pb::Content content, catalog_.Read([&](Tree& tree) -> StatusOr<pb::Content> {
        CFS_ASSIGN_OR_RETURN(const auto version, FindResurrectedVersion(tree, file));
        if (!version) return pb::Content();
        CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, RetirementOf(tree, file, *version));
        return retirement == pb::KEPT ? pb::Content() : ContentOf(tree, file, *version);
      }));
  const auto is_recorded = [&](const Unit& unit) -> StatusOr<bool> {
    if (unit.sealed_size() > kMaxSharedUnitBytes) {
      CFS_ASSIGN_OR_RETURN(const auto locator, FindLocator(catalog_, unit.id));
      return locator.has_value();
    }
    if (units_.shared().Find(unit.id)) return true;
    CFS_ASSIGN_OR_RETURN(const UnitLocations locations, catalog_.Locate(unit.id));
    return !locations.empty();
  };
  StatusOr<bool> are_all_recorded = true;
  UnitWalk walk(units_, [&](const Unit& unit) {
    if (are_all_recorded.value_or(false)) are_all_recorded = is_recorded(unit);
  });
  walk.Through(content).IgnoreError();  // A page is visited before it is read.
  CFS_RETURN_IF_ERROR(are_all_recorded.status());
  return !*are_all_recorded;
}

StatusOr<bool> ResurrectedFileRepair::RevertToLocalVersion(NodeId file) {
  CFS_ASSIGN_OR_RETURN(const std::optional<VersionId> current, catalog_.Read([&](Tree& tree) {
    return FindResurrectedVersion(tree, file);
  }));
  if (!current) return false;
  std::vector<VersionId> earlier_versions;
  CFS_RETURN_IF_ERROR(catalog_.Read([&](Tree& tree) {
    return ScanVersions(tree.index(), file, *current, [&](VersionId id, pb::VersionSummary&) {
      earlier_versions.push_back(id);
      return true;
    });
  }));
  for (const VersionId version : earlier_versions) {
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, catalog_.Read([&](Tree& tree) {
      return RetirementOf(tree, file, version);
    }));
    if (retirement == pb::PURGED) continue;
    CFS_ASSIGN_OR_RETURN(const pb::Content content,
                         catalog_.Read([&](Tree& tree) { return ContentOf(tree, file, version); }));
    if (!IsWhollyLocal(units_, content)) continue;
    CFS_RETURN_IF_ERROR(files_.ReplaceAndShow([&](Transaction& transaction) -> Status {
      CFS_ASSIGN_OR_RETURN(const auto latest, FindResurrectedVersion(transaction.tree(), file));
      if (latest != current) return Ok();
      return SaveVersion(transaction, file,
                         {.parent = current,
                          .content = content,
                          .mtime = transaction.now(),
                          .ctime = transaction.now()})
          .status();
    }));
    return true;
  }
  return false;
}

}  // namespace cipherfs
