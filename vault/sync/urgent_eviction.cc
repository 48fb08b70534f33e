#include "vault/sync/urgent_eviction.h"

#include <algorithm>
#include <span>

#include "vault/engine.h"
#include "vault/partial/eviction.h"
#include "vault/partial/keeper.h"

namespace cipherfs {

StatusOr<bool> SendAndEvictOldest(Engine& engine, std::vector<std::shared_ptr<StoreLink>> links) {
  constexpr size_t kPacksAtATime = 4;
  CFS_RETURN_IF_ERROR(engine.contents().units().large().WaitDurable());
  std::vector<PackInventory::Pack> packs;
  for (const Keeper::When when : {Keeper::When::kOnceRested, Keeper::When::kNow}) {
    CFS_RETURN_IF_ERROR(engine.keeper().Refresh(when));
    if (when == Keeper::When::kNow) engine.cache().ReturnUnverifiedRuns(kPacksAtATime);
    CFS_ASSIGN_OR_RETURN(packs, SelectEvictablePacks(engine));
    // A round evicts those, once every store has them.
    if (links.size() > 1) std::erase_if(packs, [](const auto& pack) { return pack.is_repacked; });
    if (!packs.empty()) break;
  }
  if (packs.empty()) return false;

  // The background sends the newest first.
  const auto oldest = std::span(packs).last(std::min(packs.size(), kPacksAtATime));
  std::erase_if(links, [&](const auto& link) { return !link->SendNow(oldest).value_or(false); });
  return std::ranges::any_of(
      links, [&](const auto& link) { return link->DeleteVerifiedPacks(oldest).value_or(0) > 0; });
}

}  // namespace cipherfs
