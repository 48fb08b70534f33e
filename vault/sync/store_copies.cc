#include "vault/sync/store_copies.h"

#include <algorithm>

namespace cipherfs {
namespace {

bool IsPeerLink(const std::shared_ptr<StoreLink>& link) {
  return link->url().kind == StoreUrl::Kind::kPeer;
}

}  // namespace

std::set<Digest> StoreCopies::ListStrayPacks() const {
  std::set<Digest> strays;
  for (const auto& link : get_links_()) strays.insert_range(link->strays());
  return strays;
}

std::set<Digest> StoreCopies::ListMissingPacks() const {
  std::optional<std::set<Digest>> missing;
  for (const auto& link : get_links_()) {
    if (!link->keeps_everything()) continue;
    if (missing) {
      std::erase_if(*missing,
                    [&](const Digest& pack) { return !link->holdings().IsMissing(pack); });
    } else {
      missing = link->holdings().GetMissing();
    }
  }
  return std::move(missing).value_or(std::set<Digest>());
}

bool StoreCopies::AreAllListed() const {
  const Links links = get_links_();
  return std::ranges::all_of(links, &StoreLink::is_listed) &&
         std::ranges::any_of(links, &StoreLink::keeps_everything);
}

std::optional<bool> StoreCopies::LacksRecords() const {
  std::optional<bool> lacks_records;
  for (const auto& link : get_links_()) {
    if (const auto lacks = link->LacksRecords())
      lacks_records = *lacks && lacks_records.value_or(true);
  }
  return lacks_records;
}

bool StoreCopies::HasListedCopy(const Pack& pack) const {
  return std::ranges::any_of(get_links_(), [&](const auto& link) { return link->Keeps(pack); });
}

bool StoreCopies::HasArchivedCopy(const Digest& pack) const {
  return std::ranges::any_of(get_links_(),
                             [&](const auto& link) { return link->holdings().IsArchived(pack); });
}

StatusOr<bool> StoreCopies::TryEachLink(
    absl::FunctionRef<StatusOr<bool>(StoreLink&)> request) const {
  StatusOr<bool> result = false;
  bool has_reply = false;
  for (const auto& link : get_links_()) {
    const StatusOr<bool> reply = request(*link);
    if (reply.value_or(false)) return true;
    if (!has_reply) result = reply;
    has_reply |= reply.ok();
  }
  return result;
}

StatusOr<bool> StoreCopies::VerifyCopy(const Pack& pack) const {
  return TryEachLink([&](StoreLink& link) { return link.VerifyCopy(pack); });
}

StatusOr<bool> StoreCopies::FetchDroppedPack(const PackSummary& pack) const {
  return TryEachLink([&](StoreLink& link) { return link.FetchDropped(pack); });
}

bool StoreCopies::AwaitsSegments() const {
  return std::ranges::any_of(get_links_(),
                             [](const auto& link) { return link->awaited_segments() > 0; });
}

uint64_t StoreCopies::GetTimeSyncedWithAny() const {
  Links links = get_links_();
  if (!std::ranges::all_of(links, IsPeerLink)) std::erase_if(links, IsPeerLink);
  uint64_t time = links.empty() ? UINT64_MAX : 0;
  for (const auto& link : links) time = std::max(time, link->synced_time());
  return time;
}

uint64_t StoreCopies::GetTimeSyncedWithAll() const {
  uint64_t time = GetTimeSyncedWithAny();
  for (const auto& link : get_links_()) {
    if (!IsPeerLink(link)) time = std::min(time, link->synced_time());
  }
  return time;
}

uint64_t StoreCopies::GetVersion() const {
  uint64_t version = 0;
  for (const auto& link : get_links_())
    version += 1 + link->synced_time() + link->survey_count() + link->awaited_segments();
  return version;
}

}  // namespace cipherfs
