#include "vault/check/content_check.h"

#include <algorithm>
#include <string>

#include "vault/content/extent_maps.h"
#include "vault/ledger/recorded_packs.h"

namespace cipherfs {
namespace {

// A distrusted pack that is absent is not to be expected from elsewhere.
Status AsLoss(const Status& read) {
  return FailureOf(read) == Failure::kUnreachable ? Damage("its pack is missing") : read;
}

}  // namespace

Status ContentCheck::CheckMap(std::string_view root, int depth) {
  CFS_ASSIGN_OR_RETURN(const MapPage page, MapPage::Decode(root));
  for (const Extent& extent : page.extents) {
    const Unit* unit = extent.slice.unit.get();
    if (unit == nullptr || sound_.Find(unit->id)) continue;
    CFS_RETURN_IF_ERROR(page.is_leaf ? CheckExtent(extent) : CheckPage(*unit, depth));
  }
  return Ok();
}

Status ContentCheck::CheckPage(const Unit& unit, int depth) {
  const StatusOr<std::string> bytes = ExtentMaps::ReadPage(units_, unit, depth);
  if (!bytes.ok()) {
    CFS_ASSIGN_OR_RETURN(const bool is_trusted, HasTrustedHome(unit));
    return is_trusted ? bytes.status() : AsLoss(bytes.status());
  }
  CFS_RETURN_IF_ERROR(CheckMap(*bytes, depth + 1));
  sound_.Insert(unit.id, yes_, 1);
  return Ok();
}

Status ContentCheck::CheckExtent(const Extent& extent) {
  const Unit& unit = *extent.slice.unit;
  CFS_ASSIGN_OR_RETURN(const bool is_trusted, HasTrustedHome(unit));
  if (is_trusted) {
    sound_.Insert(unit.id, yes_, 1);
    return Ok();
  }
  // The damage may lie in another part of the pack, and a unit in no pack may be in memory.
  std::string bytes(extent.end - extent.begin, '\0');
  return AsLoss(units_.Read(unit, extent.slice.offset, bytes, IfAbsent::kFail));
}

StatusOr<bool> ContentCheck::HasTrustedHome(const Unit& unit) {
  // Locate takes a large unit to be its own pack, even one that has been dropped.
  if (unit.sealed_size() > kMaxSharedUnitBytes) {
    CFS_ASSIGN_OR_RETURN(const auto locator, FindLocator(catalog_, unit.id));
    if (!locator) return false;
  }
  CFS_ASSIGN_OR_RETURN(const UnitLocations homes, units_.Locate(unit));
  return std::ranges::any_of(
      homes, [&](const UnitLocation& home) { return !bad_packs_.contains(home.pack); });
}

}  // namespace cipherfs
