#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <vector>

#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/sync/pack_transfers.h"

namespace cipherfs {

// A rescued pack stays: a device that has yet to learn of that may delete it from a store.
inline bool IsEvictable(const PackInventory::Pack& pack) {
  return pack.is_held && !pack.is_wanted && !pack.is_rescued;
}

// Newest first. Leaves out condemned packs, which this device may have to rescue. While its replica
// registration is unconfirmed, selects only what was recorded since the vault was opened, which no
// collector can know of without also seeing every reference to it.
StatusOr<std::vector<PackInventory::Pack>> SelectEvictablePacks(Engine& engine);

// Takes a Partial device's packs out of its CAS, relying on the copies in one store.
class PackEvictor {
 public:
  using Pack = PackInventory::Pack;
  struct Parts {
    PackInventory& inventory;
    PackTransfers& transfers;
    Cas& packs;
    RangeCache& cache;
  };

  PackEvictor(const Parts& parts, Store& store, Holdings& holdings, StoreCall call)
      : parts_(parts), store_(store), holdings_(holdings), call_(std::move(call)) {}

  // Moves to the cache those of `packs` that the store lists now at their size; the others leave
  // `holdings`. Returns the listed packs that are expired or do not fit in the cache.
  StatusOr<std::vector<Pack>> MoveToCache(std::span<const Pack> packs);
  // Deletes the local copy if the store's copy reads back intact, and returns whether it did.
  // Thread-safe.
  StatusOr<bool> DeleteIfVerified(const Pack& pack);

 private:
  StatusOr<std::vector<Pack>> SelectListed(std::span<const Pack> packs);
  // Runs `remove` unless the pack was pinned or dropped, or the device made Full, meanwhile.
  StatusOr<bool> RemoveIfEvictable(const Pack& pack, absl::FunctionRef<StatusOr<bool>()> remove);

  const Parts parts_;
  Store& store_;
  Holdings& holdings_;
  const StoreCall call_;
};

}  // namespace cipherfs
