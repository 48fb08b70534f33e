#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>

#include "storage/base/worker_pool.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/remote.h"

namespace cipherfs {

// Moves whole packs between this device and stores, checking each against its name. Thread-safe.
class PackTransfers {
 public:
  using Pack = PackInventory::Pack;

  PackTransfers(Engine& engine, Traffic& traffic);

  // First records its block digests, if need be. Returns false for a pack that is damaged here,
  // which counts as missing from then on. Passes over one that has been evicted or dropped.
  StatusOr<bool> Send(const Pack& pack, Store& store, Holdings& holdings, const StoreCall& call);
  // Only that first step.
  Status DigestBlocksOf(const Pack& pack);
  // Stores bytes that are known to have the hash `id`.
  Status Keep(const Digest& id, std::string_view bytes);
  // Makes a pack held if the cache has all of it intact, and returns whether it did.
  StatusOr<bool> PromoteFromCache(const PackSummary& pack);
  // Whether the store has the right bytes. If not, it is taken to lack the pack.
  StatusOr<bool> Verify(const Pack& pack, Store& store, Holdings& holdings, const StoreCall& call);
  // Whether the store has a copy that this device may rely on in place of its own. A writer first
  // replaces one that is absent or corrupt, from its packs or its cache.
  StatusOr<bool> VerifyOrRepair(const Pack& pack, Store& store, Holdings& holdings,
                                const StoreCall& call);
  // Returns whether it is held now. Joins a fetch of the same pack that is under way.
  StatusOr<bool> Fetch(const Pack& pack, Store& store, Holdings& holdings, const StoreCall& call)
      CFS_EXCLUDES(mutex_);

  // Fetch for a pack that is dropped, and so is not in the inventory.
  StatusOr<bool> FetchDropped(const PackSummary& pack, Store& store, Holdings& holdings,
                              const StoreCall& call);

  // Runs `transfer` on the first of `packs`, several at a time, for as long as `goes_on` says so
  // and none fails. Returns how many it began, once those have ended.
  StatusOr<size_t> ForEach(std::span<const Pack> packs, WorkerPool& workers,
                           absl::FunctionRef<Status(const Pack&)> transfer,
                           absl::FunctionRef<StatusOr<bool>()> goes_on) CFS_EXCLUDES(mutex_);

 private:
  StatusOr<bool> LacksDigests(const Pack& pack) const;
  Status RecordDigests(const Pack& pack, std::string_view bytes);
  StatusOr<bool> ReadFrom(Store& store, const PackSummary& pack, MutableBytes out,
                          Holdings& holdings, const StoreCall& call);
  StatusOr<bool> Download(const Pack& pack, Store& store, Holdings& holdings,
                          const StoreCall& call);

  Engine& engine_;
  PackInventory& inventory_;
  Traffic& traffic_;

  Mutex mutex_;
  CondVar transfer_ended_;
  uint64_t bytes_in_flight_ CFS_GUARDED_BY(mutex_) = 0;
  absl::flat_hash_set<Digest> fetching_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
