#include "vault/sync/reference_guard.h"

#include <algorithm>

#include "storage/base/long_wait.h"
#include "vault/engine.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/synchronizer.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

StatusOr<bool> MayReferenceAnything(Engine& engine) {
  if (!engine.registration().must_hold_referenced_content()) return true;
  return engine.inventory().HoldsAllPacks();
}

Status MakeUnconfirmedError() {
  return Fail(
      Failure::kUnreachable,
      "the content is not on this device, and this vault directory has not completed a sync "
      "since it was copied, restored or first lacked content; run 'cipherfs sync'");
}

Status FetchPackOfUnit(Engine& engine, const Unit& unit) {
  UnitStore& units = engine.contents().units();
  if (units.shared().Find(unit.id) || units.large().Find(unit.id)) return Ok();
  CFS_ASSIGN_OR_RETURN(const UnitLocations locations, units.Locate(unit));
  std::vector<PackInventory::Pack> absent;
  for (const UnitLocation& location : locations) {
    CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(location.pack));
    if (pack && pack->is_held) return Ok();
    if (pack) absent.push_back(*pack);
  }
  // A unit in no recorded pack is lost or awaits a rescue, and a reference changes neither.
  if (absent.empty()) return Ok();
  return RunLongWait([&] {
    const auto fetch = [&](const auto& pack) { return engine.synchronizer().FetchPack(pack); };
    return std::ranges::any_of(absent, fetch) ? Ok() : MakeUnconfirmedError();
  });
}

}  // namespace

Status PrepareReference(Engine& engine, std::span<const Extent> extents) {
  CFS_ASSIGN_OR_RETURN(const bool is_allowed, MayReferenceAnything(engine));
  if (is_allowed) return Ok();
  for (const Extent& extent : extents) {
    if (extent.slice.unit) CFS_RETURN_IF_ERROR(FetchPackOfUnit(engine, *extent.slice.unit));
  }
  return Ok();
}

Status PrepareReference(Engine& engine, NodeId file) {
  CFS_ASSIGN_OR_RETURN(const bool is_allowed, MayReferenceAnything(engine));
  if (is_allowed) return Ok();
  CFS_ASSIGN_OR_RETURN(const pb::Content content, engine.ledger().Read([&](Tree& tree) {
    return GetCurrentContent(tree, file);
  }));
  Status status;
  UnitWalk walk(engine.contents().units(), [&](const Unit& unit) {
    if (status.ok()) status = FetchPackOfUnit(engine, unit);
  });
  walk.Through(content).IgnoreError();  // A page that cannot be fetched is in `status`.
  return status;
}

Status PrepareAnyReference(Engine& engine) {
  CFS_ASSIGN_OR_RETURN(bool is_allowed, MayReferenceAnything(engine));
  if (is_allowed) return Ok();
  engine.synchronizer().Run({.scope = SyncScope::kPublishing, .runs_upkeep = true}).IgnoreError();
  CFS_ASSIGN_OR_RETURN(is_allowed, MayReferenceAnything(engine));
  return is_allowed ? Ok() : MakeUnconfirmedError();
}

}  // namespace cipherfs
