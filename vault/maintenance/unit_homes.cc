#include "vault/maintenance/unit_homes.h"

#include <algorithm>
#include <tuple>

#include "vault/engine.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {

StatusOr<UnitHomes> UnitHomes::Of(Engine& engine) {
  UnitHomes homes;
  if (!engine.is_shared()) return homes;
  CFS_ASSIGN_OR_RETURN(homes.condemned_, FindCondemnedPacks(engine));
  const auto is_listed = engine.synchronizer().KeptPacks();
  CFS_RETURN_IF_ERROR(engine.inventory().ForEach([&](const PackInventory::Pack& pack) {
    if (pack.is_held) return;
    const UnitTag tag = TagOf(pack.id.view());
    homes.absent_.insert(tag);
    if (pack.is_wanted) homes.wanted_.insert(tag);
    if (!is_listed(pack)) homes.unlisted_.insert(tag);
  }));
  return homes;
}

const Digest& UnitHomes::Choose(const UnitLocations& locations) const {
  const auto rank = [&](const UnitLocation& location) {
    const UnitTag tag = TagOf(location.pack.view());
    return std::tuple(IsCondemned(location.pack), absent_.contains(tag), unlisted_.contains(tag));
  };
  return std::ranges::min_element(locations, {}, rank)->pack;
}

bool UnitHomes::Needs(const Digest& pack, const UnitLocations& locations) const {
  if (locations.empty()) return true;
  const Digest& home = Choose(locations);
  const UnitTag tag = TagOf(home.view());
  // Whoever condemned `pack` had a fresher listing than this device need have.
  const bool is_in_doubt =
      IsCondemned(home) || wanted_.contains(tag) || (unlisted_.contains(tag) && !IsCondemned(pack));
  return home == pack ||
         (is_in_doubt && std::ranges::contains(locations, pack, &UnitLocation::pack));
}

}  // namespace cipherfs
