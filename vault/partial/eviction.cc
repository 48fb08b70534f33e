#include "vault/partial/eviction.h"

#include <cerrno>
#include <map>
#include <string>

#include "vault/engine.h"
#include "vault/maintenance/condemnation.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {

StatusOr<std::vector<PackInventory::Pack>> SelectEvictablePacks(Engine& engine) {
  const bool is_limited_to_own_packs = engine.is_writer() && !engine.registration().is_confirmed();
  const LogId own_log = engine.ledger().catalog().log();
  CFS_ASSIGN_OR_RETURN(const CondemnedPacks condemned, FindCondemnedPacks(engine));
  return engine.inventory().Select([&](const PackInventory::Pack& pack) {
    return IsEvictable(pack) && !condemned.contains(pack.id) &&
           (!is_limited_to_own_packs || pack.log == own_log);
  });
}

StatusOr<std::vector<PackEvictor::Pack>> PackEvictor::SelectListed(std::span<const Pack> packs) {
  // Listing only their prefixes keeps the cost from growing with the vault.
  std::map<std::string, std::vector<const Pack*>> by_prefix;
  for (const Pack& pack : packs) {
    const std::string key = PackKey(pack.id);
    by_prefix[key.substr(0, key.rfind('/') + 1)].push_back(&pack);
  }
  StoreCall call = call_;
  call.on_archived = [&](std::string_view key) {
    if (const auto pack = ParsePackKey(key)) holdings_.SetArchived(*pack, true);
  };
  std::vector<Pack> listed;
  for (const auto& [prefix, candidates] : by_prefix) {
    std::map<Digest, uint64_t> sizes;
    for (const Pack* pack : candidates) sizes[pack->id] = 0;
    const auto visit = [&](std::string_view key, uint64_t size) {
      if (const auto found = sizes.find(ParsePackKey(key).value_or(Digest())); found != sizes.end())
        found->second = size;
      return Ok();
    };
    CFS_RETURN_IF_ERROR(store_.List(prefix, visit, call));
    if (!store_.keeps_everything()) break;
    for (const Pack* pack : candidates) {
      if (sizes[pack->id] != pack->bytes) {
        holdings_.Remove(pack->id, pack->bytes);
      } else if (holdings_.IsArchived(pack->id)) {
        holdings_.MarkMissing(pack->id);
      } else {
        listed.push_back(*pack);
      }
    }
  }
  return listed;
}

StatusOr<bool> PackEvictor::RemoveIfEvictable(const Pack& pack,
                                              absl::FunctionRef<StatusOr<bool>()> remove) {
  CFS_ASSIGN_OR_RETURN(const auto now, parts_.inventory.Find(pack.id));
  if (!now || !IsEvictable(*now)) return false;
  parts_.inventory.SetHeld(pack.id, false);
  StatusOr<bool> is_removed = remove();
  if (SystemErrorOf(is_removed.status()) == ENOENT) return true;
  if (!is_removed.ok()) {
    parts_.inventory.Forget();
  } else if (!*is_removed) {
    parts_.inventory.SetHeld(pack.id, true);
  }
  return is_removed;
}

StatusOr<std::vector<PackEvictor::Pack>> PackEvictor::MoveToCache(std::span<const Pack> packs) {
  std::vector<Pack> uncached;
  std::vector<Pack> candidates;
  for (const Pack& pack : packs) (pack.is_expired ? uncached : candidates).push_back(pack);
  CFS_ASSIGN_OR_RETURN(const std::vector<Pack> listed, SelectListed(candidates));
  for (const Pack& pack : listed) {
    CFS_ASSIGN_OR_RETURN(const bool is_cached, RemoveIfEvictable(pack, [&] {
                           return parts_.cache.MoveFromPacks(pack.id, pack.bytes);
                         }));
    if (!is_cached) uncached.push_back(pack);
  }
  return uncached;
}

StatusOr<bool> PackEvictor::DeleteIfVerified(const Pack& pack) {
  CFS_ASSIGN_OR_RETURN(const bool is_verified,
                       parts_.transfers.VerifyOrRepair(pack, store_, holdings_, call_));
  if (!is_verified) return false;
  return RemoveIfEvictable(pack, [&]() -> StatusOr<bool> {
    CFS_RETURN_IF_ERROR(parts_.packs.Remove({.digest = pack.id}));
    return true;
  });
}

}  // namespace cipherfs
