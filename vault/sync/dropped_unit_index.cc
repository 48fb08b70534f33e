#include "vault/sync/dropped_unit_index.h"

#include <algorithm>

#include "vault/tree/packs.h"
#include "vault/tree/proto_types.h"

namespace cipherfs {

StatusOr<pb::Locator> DroppedUnitIndex::ReadLocator(const Digest& pack) const {
  CFS_ASSIGN_OR_RETURN(auto locator,
                       catalog_.Read([&](Tree& tree) { return FormerLocatorOf(tree, pack); }));
  return std::move(locator).value_or(pb::Locator());
}

Status DroppedUnitIndex::Refresh() {
  CFS_ASSIGN_OR_RETURN(const uint64_t drop_count, inventory_.CountDrops());
  const uint64_t version = drop_count + inventory_.changes();
  if (inventory_version_ == version) return Ok();
  CFS_ASSIGN_OR_RETURN(std::vector<Digest> packs, inventory_.Dropped());
  if (packs != packs_) {
    std::vector<std::pair<uint32_t, uint32_t>> units;
    for (uint32_t index = 0; index < packs.size(); ++index) {
      CFS_ASSIGN_OR_RETURN(const pb::Locator locator, ReadLocator(packs[index]));
      CFS_RETURN_IF_ERROR(ForEachUnit(locator, [&](std::string_view id, uint32_t, uint32_t) {
        units.emplace_back(LoadBigEndian<uint32_t>(id.data()), index);
        return Ok();
      }));
    }
    std::sort(units.begin(), units.end());
    units_ = std::move(units);
    packs_ = std::move(packs);
  }
  inventory_version_ = version;
  return Ok();
}

StatusOr<UnitLocations> DroppedUnitIndex::Locate(const Digest& unit) {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(Refresh());
  const auto prefix = LoadBigEndian<uint32_t>(unit.bytes.data());
  UnitLocations locations;
  for (auto entry = std::lower_bound(units_.begin(), units_.end(), std::pair(prefix, 0U));
       entry != units_.end() && entry->first == prefix; ++entry) {
    const Digest& pack = packs_[entry->second];
    CFS_ASSIGN_OR_RETURN(const pb::Locator locator, ReadLocator(pack));
    CFS_RETURN_IF_ERROR(ForEachUnit(locator, [&](std::string_view id, uint32_t offset, uint32_t) {
      if (id == unit.view()) locations.push_back({pack, offset});
      return Ok();
    }));
  }
  return locations;
}

}  // namespace cipherfs
