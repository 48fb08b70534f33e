// Synchronizer's half that tells how things stand.

#include <algorithm>

#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/members/membership.h"
#include "vault/partial/keeper.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {

std::vector<StoreState> Synchronizer::Stores() {
  std::vector<StoreState> stores;
  for (const auto& link : links()) stores.push_back({link->url(), link->problem()});
  return stores;
}

bool Synchronizer::HasPublished(uint64_t record_time) {
  return std::ranges::any_of(
      links(), [&](const auto& link) { return link->published_mark().Get().time >= record_time; });
}

std::function<bool(const PackInventory::Pack&)> Synchronizer::KeptPacks() {
  return [all = links()](const PackInventory::Pack& pack) {
    return std::ranges::any_of(all, [&](const auto& link) { return link->Keeps(pack); });
  };
}

StatusOr<SyncStatus> Synchronizer::GetStatus() {
  SyncStatus status{.stores = Stores(),
                    .is_partial = engine_.keeper().is_partial(),
                    .cache_bytes = engine_.cache().bytes()};
  const pb::Totals totals = engine_.ledger().Read([](Tree& tree) { return tree.totals(); });
  const uint64_t loose_bytes = engine_.contents().unwritten_content_bytes();
  if (!engine_.is_shared()) {
    status.unpublished_bytes = totals.stored_bytes() + loose_bytes;
    status.local_bytes =
        totals.stored_bytes() + engine_.contents().units().shared().pending_bytes();
    status.safe_to_remove = totals.files() + totals.directories() + status.unpublished_bytes == 0;
    return status;
  }

  const auto is_kept = KeptPacks();
  PublishedMark::Value published;
  for (const auto& link : links()) {
    published = std::max(published, link->published_mark().Get());
    status.awaited_segments = std::max(status.awaited_segments, link->awaited_segments());
  }
  const auto membership = engine_.directory().membership();
  const bool writes = membership->own() != nullptr && membership->own()->role != Role::kReader;
  status.unpublished_bytes = loose_bytes;
  status.local_bytes = status.cache_bytes + engine_.contents().units().shared().pending_bytes();
  CFS_RETURN_IF_ERROR(engine_.keeper().Refresh(Keeper::When::kNow));
  CFS_RETURN_IF_ERROR(engine_.inventory().ForEach([&](const PackInventory::Pack& pack) {
    if (status.is_partial && pack.is_wanted && !pack.holds_pages) status.pinned_bytes += pack.bytes;
    if (pack.is_held) {
      status.local_bytes += pack.bytes;
      if (writes && pack.recorded > published.time && !is_kept(pack))
        status.unpublished_bytes += pack.bytes;
    } else if (pack.is_wanted) {
      status.missing_units += pack.units;
      status.missing_bytes += pack.bytes;
    }
  }));
  const bool has_published_all =
      !writes || (status.unpublished_bytes == 0 && totals.latest_time() <= published.time &&
                  membership->objects().size() <= published.member_objects &&
                  !engine_.files().has_writers() && !engine_.files().has_changes());
  status.has_content_at_risk = risks_.has_any();
  status.safe_to_remove = has_published_all && !status.has_content_at_risk;
  return status;
}

Status Synchronizer::RequireCopiesBeside(const StoreUrl& url) {
  Links others = links();
  const auto leaving = std::ranges::find(others, url, &StoreLink::url);
  if (leaving == others.end()) return Ok();
  const bool awaits_segments = (*leaving)->awaited_segments() > 0;
  others.erase(leaving);

  CFS_ASSIGN_OR_RETURN(auto lone, engine_.inventory().Select([](const PackInventory::Pack& pack) {
    return !pack.is_held;
  }));
  // Only a listing that is made now counts.
  for (const auto& link : others) {
    if (lone.empty() || !link->RunToEnd({.scope = SyncScope::kPublishing}).ok()) continue;
    std::erase_if(lone, [&](const PackInventory::Pack& pack) { return link->Keeps(pack); });
  }
  if (lone.empty() && !awaits_segments) return Ok();
  return Fail(Failure::kOther,
              url.ToText() + " may hold the only copy of what this device lacks; " +
                  (engine_.keeper().is_partial() ? "have a Full device fill another store"
                                                 : "run 'cipherfs sync'") +
                  " first or, if it is lost, add --force");
}

}  // namespace cipherfs
