#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "vault/sync/store_link.h"

namespace cipherfs {

// What all of a device's stores and peers together are known to hold. Thread-safe.
class StoreCopies {
 public:
  using Pack = PackInventory::Pack;
  using Links = std::vector<std::shared_ptr<StoreLink>>;

  explicit StoreCopies(std::function<Links()> get_links) : get_links_(std::move(get_links)) {}

  // The packs in stores that no record named when they were last listed.
  std::set<Digest> ListStrayPacks() const;
  // The packs that every store and Full peer was found to lack, by a listing or by a read.
  std::set<Digest> ListMissingPacks() const;
  // Whether there is a store or Full peer, and all stores and peers have been listed.
  bool AreAllListed() const;
  // For a reader: whether each listed store and peer lacks some user's change that is applied here.
  // Empty if none has been listed.
  std::optional<bool> LacksRecords() const;
  bool HasListedCopy(const Pack& pack) const;
  bool HasArchivedCopy(const Digest& pack) const;
  // Reads the pack back, and repairs a bad copy if it can. Returns whether any store has an intact
  // one, and fails only if none could be asked.
  StatusOr<bool> VerifyCopy(const Pack& pack) const;
  // Makes a dropped pack held. Returns false if no store has an intact copy, and fails only if none
  // could be asked.
  StatusOr<bool> FetchDroppedPack(const PackSummary& pack) const;

  // Whether a store's heads name segments that are not applied here.
  bool AwaitsSegments() const;
  // Records up to these times were published, and all segments were fetched afterwards, at any
  // store or at every store. Peers count only if there is no store. With neither, no bound applies.
  uint64_t GetTimeSyncedWithAny() const;
  uint64_t GetTimeSyncedWithAll() const;
  // Changes when any of the above may have.
  uint64_t GetVersion() const;

 private:
  // Returns true once `request` does for any link, and an error only if it fails for all.
  StatusOr<bool> TryEachLink(absl::FunctionRef<StatusOr<bool>(StoreLink&)> request) const;

  const std::function<Links()> get_links_;
};

}  // namespace cipherfs
