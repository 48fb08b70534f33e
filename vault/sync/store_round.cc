// StoreLink's half that runs one round.

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "storage/stores/write_errors.h"
#include "vault/engine.h"
#include "vault/members/membership.h"
#include "vault/partial/eviction.h"
#include "vault/partial/keeper.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/store_audit.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/store_link.h"
#include "vault/sync/unpublished_changes.h"
#include "vault/tree/packs.h"

namespace cipherfs {
namespace {

uint64_t BytesOf(std::span<const PackInventory::Pack> packs) {
  return std::ranges::fold_left(packs, uint64_t{0},
                                [](uint64_t sum, const auto& pack) { return sum + pack.bytes; });
}

}  // namespace

Status StoreLink::CheckIn(Round& round) const {
  Status status = round.options.progress(moved_bytes() - round.moved_before, round.total_bytes);
  if (round.cancel.stop_requested())
    status.Update(absl::CancelledError("the vault is being closed"));
  if (!status.ok()) round.cancel.request_stop();
  return status;
}

StatusOr<bool> StoreLink::GoesOn(Round& round) const {
  CFS_RETURN_IF_ERROR(CheckIn(round));
  return !round.ends_at ||
         (parts_.engine.clock().MonotonicNanos() < round.ends_at && waiting_commands_ == 0);
}

StatusOr<bool> StoreLink::Exchange(Round& round, Remote& remote) {
  const auto check_in = [&] { return CheckIn(round); };
  IndexFetcher fetcher({parts_.engine, parts_.intake, workers_, check_in}, remote);
  CFS_ASSIGN_OR_RETURN(const bool has_news, Learn(round, remote, fetcher));
  if (awaited_segments_ == 0 && fetcher.intake_failure().ok())
    synced_time_ = publisher_.sent_record_time();
  CFS_RETURN_IF_ERROR(PlanFetching(round, has_news));
  round.total_bytes = moved_bytes() - round.moved_before + BytesOf(to_fetch_);

  // A failure to publish is no reason not to fetch: the store may be full or read-only.
  const bool writes = parts_.engine.directory().membership()->own()->role != Role::kReader;
  Status failure = writes ? Publish(round, remote) : Ok();
  if (round.cancel.stop_requested()) CFS_RETURN_IF_ERROR(failure);
  if (writes && failure.ok() && !publisher_.is_busy()) failure = SweepDropped(round, remote);
  if (IsStoreFull(failure)) {
    const size_t stray_count = to_remove_.size();
    CFS_RETURN_IF_ERROR(SweepDropped(round, remote));
    if (to_remove_.size() < stray_count) failure = Publish(round, remote);
  }
  if (IsWriteDenied(failure)) {
    publisher_.StartOver();  // Otherwise its plan would never include later changes.
    if (!HasChangesToPublish(round).value_or(true)) failure = Ok();
  }
  // Before fetching too, which may need the room.
  failure.Update(EvictPublished(round, remote).status());
  CFS_RETURN_IF_ERROR(FetchPacks(round, remote));
  const StatusOr<bool> has_more_to_evict = EvictPublished(round, remote);
  failure.Update(has_more_to_evict.status());
  CFS_RETURN_IF_ERROR(failure);
  CFS_RETURN_IF_ERROR(fetcher.intake_failure());
  return publisher_.is_busy() || !to_fetch_.empty() || *has_more_to_evict;
}

StatusOr<bool> StoreLink::HasChangesToPublish(const Round& round) {
  if (round.options.resends || round.options.report_damage) return true;
  Engine& engine = parts_.engine;
  CFS_ASSIGN_OR_RETURN(const auto unsent, engine.inventory().Select([&](const Pack& pack) {
    return pack.is_held && !holdings_.Contains(pack.id, pack.bytes);
  }));
  if (!unsent.empty()) return true;
  return LacksUserChanges(holdings_, engine.ledger().parts().segments,
                          *engine.directory().membership());
}

StatusOr<bool> StoreLink::Learn(Round& round, Remote& remote, IndexFetcher& fetcher) {
  Engine& engine = parts_.engine;
  CFS_ASSIGN_OR_RETURN(const uint64_t drops, engine.inventory().CountDrops());
  const Circumstances circumstances{drops, engine.directory().membership()->roster_digest()};
  bool polled = false;
  if (!must_survey_.exchange(false) && is_surveyed_ && !round.surveys &&
      circumstances == surveyed_in_) {
    CFS_ASSIGN_OR_RETURN(polled, fetcher.Poll(round.retries));
    polled &= keeps_everything_ == remote.store.keeps_everything();
  }
  if (!polled) {
    CFS_RETURN_IF_ERROR(Survey(round, remote, fetcher));
    surveyed_in_ = circumstances;
  }
  CFS_RETURN_IF_ERROR(engine.directory().membership()->RequireRole(Role::kReader, "sync"));
  awaited_segments_ = fetcher.CountAwaited();

  const int64_t now = engine.clock().MonotonicNanos();
  const uint64_t segments = parts_.traffic.fetched_segments;
  const bool has_news =
      std::exchange(segments_seen_, segments) != segments || !polled || fetcher.met_new_head();
  if (has_news) news_at_ = now;
  if (round.retries) retried_at_ = now;
  return has_news;
}

Status StoreLink::Survey(Round& round, Remote& remote, IndexFetcher& fetcher) {
  Engine& engine = parts_.engine;
  const UnlockedVault& directory = engine.directory();
  is_surveyed_ = false;
  is_emptied_ = false;
  publisher_.StartOver();
  evicted_at_.reset();
  CFS_ASSIGN_OR_RETURN(const auto label, ReadLabel(remote.store, remote.call));
  if (Status labelled = RequireLabel(remote.store, label, directory.vault_id(), remote.call);
      !labelled.ok()) {
    labelled.Update(published_mark_.Set({}));
    holdings_.Clear();
    labelled.Update(
        engine.inventory().ForEach([&](const Pack& pack) { holdings_.MarkMissing(pack.id); }));
    is_emptied_ = true;
    return labelled;
  }
  engine.registration().NoteSync();
  CFS_RETURN_IF_ERROR(fetcher.Survey());
  CFS_RETURN_IF_ERROR(directory.membership()->RequireRole(Role::kReader, "sync"));
  CFS_RETURN_IF_ERROR(VerifyCorruptPacks(round, remote));
  if (round.options.resends) {
    CFS_RETURN_IF_ERROR(PromoteCachedPacks(/*all=*/true));
    // What cannot be sent again keeps its listed state.
    CFS_ASSIGN_OR_RETURN(const auto absent,
                         engine.inventory().Select([](const Pack& pack) { return !pack.is_held; }));
    holdings_.ClearAllBut(absent | std::views::transform([](const Pack& pack) {
                            return std::pair(pack.id, uint64_t{pack.bytes});
                          }) |
                          std::ranges::to<std::vector>());
  }
  if (round.options.report_damage) {
    CFS_RETURN_IF_ERROR(AuditStore(engine, parts_.transfers, workers_, remote,
                                   round.options.report_damage, [&] { return GoesOn(round); }));
  }
  keeps_everything_ = remote.store.keeps_everything();
  if (keeps_everything_) CFS_RETURN_IF_ERROR(PromoteCachedPacks(/*all=*/false));
  if (!engine.is_writer()) {
    CFS_ASSIGN_OR_RETURN(
        lacks_records_,
        LacksUserChanges(holdings_, engine.ledger().parts().segments, *directory.membership()));
  }
  is_surveyed_ = true;
  surveyed_at_ = engine.clock().MonotonicNanos();
  // A peer removes its own.
  to_remove_ = url_.kind == StoreUrl::Kind::kPeer ? std::vector<Digest>() : fetcher.strays();
  const MutexLock lock(mutex_);
  strays_ = to_remove_;
  ++survey_count_;
  return Ok();
}

Status StoreLink::VerifyCorruptPacks(Round& round, Remote& remote) {
  for (const Digest& id : holdings_.GetCorrupt()) {
    CFS_ASSIGN_OR_RETURN(const auto pack, parts_.engine.inventory().Find(id));
    if (!pack) continue;
    CFS_RETURN_IF_ERROR(CheckIn(round));
    CFS_RETURN_IF_ERROR(
        parts_.transfers.Verify(*pack, remote.store, holdings_, remote.call).status());
  }
  return Ok();
}

Status StoreLink::PromoteCachedPacks(bool all) {
  Engine& engine = parts_.engine;
  CFS_ASSIGN_OR_RETURN(const auto packs, engine.inventory().Select([&](const Pack& pack) {
    return !pack.is_held && (all || holdings_.IsMissing(pack.id));
  }));
  for (const Pack& pack : packs) {
    const Status promoted = parts_.transfers.PromoteFromCache(pack).status();
    if (!IsDiskFull(promoted)) CFS_RETURN_IF_ERROR(promoted);
  }
  return Ok();
}

Status StoreLink::PlanFetching(const Round& round, bool has_news) {
  Engine& engine = parts_.engine;
  const SyncScope scope = round.options.scope;
  CFS_RETURN_IF_ERROR(
      engine.keeper().Refresh(round.ends_at ? Keeper::When::kOnceRested : Keeper::When::kNow));
  const uint64_t wishes = engine.inventory().wishes();
  const bool has_new_wishes = std::exchange(wishes_seen_, wishes) != wishes;
  if (!has_news && !has_new_wishes && !(round.retries && to_fetch_.empty() && lacks_packs_))
    return Ok();

  CFS_ASSIGN_OR_RETURN(std::vector<Pack> lacking, engine.inventory().Select([](const Pack& pack) {
    return pack.is_wanted && !pack.is_held;
  }));
  lacks_packs_ = !lacking.empty();
  to_fetch_.clear();
  // The pages of maps count as part of the index.
  if (scope != SyncScope::kPublishing)
    std::ranges::copy_if(lacking, std::back_inserter(to_fetch_), &Pack::holds_pages);
  if (scope == SyncScope::kEverything)
    std::ranges::remove_copy_if(lacking, std::back_inserter(to_fetch_), &Pack::holds_pages);
  if (to_fetch_.size() < lacking.size()) wishes_seen_ = UINT64_MAX;  // The next round plans again.
  return Ok();
}

Status StoreLink::Publish(Round& round, Remote& remote) {
  const uint64_t digested = parts_.traffic.digested_packs;
  const auto advance = [&]() CFS_REQUIRES(round_mutex_) -> Status {
    CFS_RETURN_IF_ERROR(publisher_.Prepare(remote));
    round.total_bytes += publisher_.bytes_left(holdings_);
    return publisher_.is_busy()
               ? publisher_.Advance(remote, workers_, [&] { return GoesOn(round); })
               : Ok();
  };
  Status status = advance();
  // Sending packs records their block digests.
  if (status.ok() && !publisher_.is_busy() && digested != parts_.traffic.digested_packs)
    status = advance();
  if (IsStoreFull(status) && round.options.frees_full_store)
    status.Update(publisher_.SendMetadata(remote, [&] { return GoesOn(round); }));
  // A repair or a collection may change what there is to send.
  if (FailureOf(status) == Failure::kDamage || IsStoreFull(status)) publisher_.StartOver();
  return status;
}

Status StoreLink::FetchPacks(Round& round, Remote& remote) {
  const auto fetch = [&](const Pack& pack) {
    return parts_.transfers.Fetch(pack, remote.store, holdings_, remote.call).status();
  };
  while (!to_fetch_.empty()) {
    const uint64_t changes = parts_.engine.inventory().changes();
    CFS_ASSIGN_OR_RETURN(
        const size_t tried,
        parts_.transfers.ForEach(to_fetch_, workers_, fetch, [&] { return GoesOn(round); }));
    to_fetch_.erase(to_fetch_.begin(), to_fetch_.begin() + static_cast<ptrdiff_t>(tried));
    if (round.ends_at || changes == parts_.engine.inventory().changes()) break;
    // Pages that have come tell what else a pin needs.
    CFS_RETURN_IF_ERROR(PlanFetching({.options = round.options}, false));
    round.total_bytes += BytesOf(to_fetch_);
  }
  return Ok();
}

StatusOr<bool> StoreLink::HasReplacements(
    const std::vector<DeletionApprovals::Replacement>& replacements, Remote& remote,
    std::set<Digest>& verified) {
  for (const auto& [pack, is_intact_here] : replacements) {
    if (!holdings_.HasCopy(pack.id, pack.bytes)) return false;
    if (is_intact_here || verified.contains(pack.id)) continue;
    CFS_ASSIGN_OR_RETURN(const bool is_intact,
                         parts_.transfers.Verify(pack, remote.store, holdings_, remote.call));
    if (!is_intact) return false;
    verified.insert(pack.id);
  }
  return true;
}

Status StoreLink::SweepDropped(Round& round, Remote& remote) {
  if (to_remove_.empty() || awaited_segments_ > 0) return Ok();
  std::set<Digest> verified;
  std::set<Digest> removed;
  const absl::Cleanup forget_removed = [&]() CFS_REQUIRES(round_mutex_) {
    std::erase_if(to_remove_, [&](const Digest& pack) { return removed.contains(pack); });
    const MutexLock lock(mutex_);
    strays_ = to_remove_;
  };
  for (const Digest& pack : to_remove_) {
    const auto replacements = parts_.approvals.Find(pack, parts_.traffic.fetched_segments);
    if (!replacements) continue;
    CFS_ASSIGN_OR_RETURN(const bool goes_on, GoesOn(round));
    if (!goes_on) break;
    CFS_ASSIGN_OR_RETURN(const bool is_replaced, HasReplacements(*replacements, remote, verified));
    CFS_ASSIGN_OR_RETURN(const bool is_dropped, parts_.engine.ledger().Read([&](Tree& tree) {
      return IsDropped(tree, pack);
    }));
    if (!is_replaced || !is_dropped) continue;
    CFS_RETURN_IF_ERROR(remote.store.Remove(PackKey(pack), remote.call));
    holdings_.ForgetCorrupt(pack);
    removed.insert(pack);
  }
  return Ok();
}

StatusOr<bool> StoreLink::EvictPublished(Round& round, Remote& remote) {
  Engine& engine = parts_.engine;
  if (!engine.keeper().is_partial() || !keeps_everything_) return false;
  PackEvictor evictor = MakeEvictor(remote.store, remote.call);
  // Caching a pack can expire others, which the next pass deletes.
  while (true) {
    // Also learns of the packs that the cache has expired.
    CFS_ASSIGN_OR_RETURN(const uint64_t drop_count, engine.inventory().CountDrops());
    const uint64_t changes = engine.inventory().changes();
    const uint64_t state = engine.inventory().wishes() + changes + drop_count + synced_time_ +
                           parts_.traffic.sent_bytes +
                           static_cast<uint64_t>(engine.registration().is_confirmed());
    if (evicted_at_ == state) return false;
    CFS_RETURN_IF_ERROR(engine.keeper().Refresh(Keeper::When::kOnceRested));
    CFS_ASSIGN_OR_RETURN(std::vector<Pack> packs, SelectEvictablePacks(engine));
    std::erase_if(packs, [&](const Pack& pack) { return !holdings_.HasCopy(pack.id, pack.bytes); });
    const bool is_all = !engine.is_writer() || std::erase_if(packs, parts_.is_awaited) == 0;
    std::ranges::reverse(packs);  // The newest are the last to leave the cache.
    CFS_ASSIGN_OR_RETURN(const std::vector<Pack> uncached, evictor.MoveToCache(packs));
    const auto evict = [&](const Pack& pack) { return evictor.DeleteIfVerified(pack).status(); };
    CFS_ASSIGN_OR_RETURN(
        const size_t tried,
        parts_.transfers.ForEach(uncached, workers_, evict, [&] { return GoesOn(round); }));
    if (std::ranges::any_of(packs, [&](const Pack& pack) { return holdings_.IsMissing(pack.id); }))
      publisher_.StartOver();
    if (tried < uncached.size()) return true;
    if (!remote.store.keeps_everything()) return false;
    if (uncached.size() == packs.size()) {
      if (is_all) evicted_at_ = state + (engine.inventory().changes() - changes);
      return false;
    }
  }
}

}  // namespace cipherfs
