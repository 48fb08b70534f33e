#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/ledger/catalog.h"
#include "vault/sync/pack_inventory.h"

namespace cipherfs {

// Locates units in dropped packs whose files this device retains. The index forgets those locations
// at the Drop, but until the replacement arrives they may be the only ones that can be read. Takes
// 8 bytes for each such unit. Thread-safe.
class DroppedUnitIndex {
 public:
  DroppedUnitIndex(Catalog& catalog, PackInventory& inventory)
      : catalog_(catalog), inventory_(inventory) {}

  StatusOr<UnitLocations> Locate(const Digest& unit) CFS_EXCLUDES(mutex_);

 private:
  Status Refresh() CFS_REQUIRES(mutex_);
  StatusOr<pb::Locator> ReadLocator(const Digest& pack) const;

  Catalog& catalog_;
  PackInventory& inventory_;
  Mutex mutex_;  // Before the inventory's in the lock order.
  std::optional<uint64_t> inventory_version_ CFS_GUARDED_BY(mutex_);
  std::vector<Digest> packs_ CFS_GUARDED_BY(mutex_);
  // Sorted pairs of a unit id's first 4 bytes and an index into `packs_`.
  std::vector<std::pair<uint32_t, uint32_t>> units_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
