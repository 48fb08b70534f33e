#include "vault/maintenance/collect.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "storage/cas/cas.h"
#include "storage/stores/write_errors.h"
#include "vault/engine.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/maintenance/census.h"
#include "vault/maintenance/repacker.h"
#include "vault/members/membership.h"
#include "vault/sync/synchronizer.h"
#include "vault/tree/packs.h"

namespace cipherfs {
namespace {

bool IsSmall(const PackUse& use) {
  return use.bytes < kMaxSharedUnitBytes && use.needed.size() < SharedPacks::kMaxUnitsPerPack;
}

bool IsWorthTaking(const PackUse& use, bool thorough) {
  return use.garbage_bytes() > 0 &&
         (thorough || IsSmall(use) || use.garbage_bytes() >= use.bytes / 16);
}

void AddDropsSince(const Upkeep::DropTotals& before, const Upkeep& upkeep,
                   CollectSummary& summary) {
  summary.removed_packs += upkeep.drop_totals().packs - before.packs;
  summary.removed_bytes += upkeep.drop_totals().bytes - before.bytes;
}

class Collector {
 public:
  Collector(Engine& engine, const CollectOptions& options)
      : engine_(engine),
        options_(options),
        catalog_(engine.ledger().catalog()),
        units_(engine.contents().units()) {}

  StatusOr<CollectSummary> Run() {
    CFS_RETURN_IF_ERROR(engine_.Admit(0));
    CFS_RETURN_IF_ERROR(RequireEverySegment(engine_));
    CFS_RETURN_IF_ERROR(catalog_.Read([](Tree& tree) { return tree.CheckLayout(); }));
    if (is_shared_) return RunShared();
    // On a full disk the units in memory can get their pack only once others have gone.
    CFS_ASSIGN_OR_RETURN(const bool saw_every_unit, RunRound());
    if (!saw_every_unit) {
      CFS_RETURN_IF_ERROR(units_.shared().Flush());
      CFS_RETURN_IF_ERROR(RunRound().status());
    }
    // The journal may hold copies of what was freed.
    CFS_RETURN_IF_ERROR(engine_.ledger().CheckpointIfChanged());
    return summary_;
  }

 private:
  StatusOr<CollectSummary> RunShared() {
    CFS_RETURN_IF_ERROR(engine_.RequireAdmin("collect"));
    // What an earlier collection is owed comes first, as it may change what is garbage.
    CFS_RETURN_IF_ERROR(Settle());
    CFS_RETURN_IF_ERROR(CondemnUnrecorded());
    units_.shared().Flush().IgnoreError();  // Else the next collection takes them.
    // What was condemned before a full disk stopped it may make room for the next.
    Status status = MarkAndSweep();
    if (options_.forgets_copies) status.Update(ForgetAwaitedCopies(engine_));
    if (status.ok() || IsDiskFull(status)) status.Update(Settle());
    CFS_RETURN_IF_ERROR(engine_.ledger().Sync());
    if (!IsDiskFull(status) || summary_.removed_packs == 0) CFS_RETURN_IF_ERROR(status);
    CFS_ASSIGN_OR_RETURN(summary_.pending, FindPendingCollection(engine_));
    return summary_;
  }

  Status Settle() {
    Upkeep& upkeep = engine_.synchronizer().upkeep();
    const Upkeep::DropTotals before = upkeep.drop_totals();
    CFS_RETURN_IF_ERROR(upkeep.ProcessDeletions(options_.progress).status());
    AddDropsSince(before, upkeep, summary_);
    return Ok();
  }

  // Whoever made such a pack has recorded it by the time it answers, unless it is gone for good.
  // But a copy of a device's directory is not asked, so its records get a week to follow its packs.
  Status CondemnUnrecorded() {
    CFS_ASSIGN_OR_RETURN(const std::vector<Digest> here, FindUnrecordedFiles());
    if (engine_.journal_damage().empty())
      CFS_RETURN_IF_ERROR(CondemnIfUnrecorded(here, std::nullopt));
    if (!options_.thorough && engine_.directory().membership()->revocations().empty()) return Ok();
    const std::set<Digest> strays = engine_.synchronizer().copies().ListStrayPacks();
    return CondemnIfUnrecorded(
        {strays.begin(), strays.end()},
        Timestamp{engine_.clock().Now().seconds + kStrayGracePeriod.count()});
  }

  Status CondemnIfUnrecorded(const std::vector<Digest>& found,
                             std::optional<Timestamp> not_before) {
    constexpr size_t kMaxPacks = 4096;
    CFS_ASSIGN_OR_RETURN(const CondemnedPacks condemned, FindCondemnedPacks(engine_));
    std::set<Digest> packs;
    for (const Digest& pack : found) {
      CFS_ASSIGN_OR_RETURN(const auto locator, FindLocator(catalog_, pack));
      CFS_ASSIGN_OR_RETURN(const bool dropped,
                           catalog_.Read([&](Tree& tree) { return IsDropped(tree, pack); }));
      if (!locator && !dropped && !condemned.contains(pack) && packs.size() < kMaxPacks)
        packs.insert(pack);
    }
    if (packs.empty()) return Ok();
    return engine_.Write(0, [&](Transaction& transaction) {
      pb::Condemnation& asked =
          AddCondemnation(engine_, transaction, std::vector(packs.begin(), packs.end()), {});
      if (not_before) Set(asked.mutable_not_before(), *not_before);
      return transaction.Commit();
    });
  }

  Status MarkAndSweep() {
    Marking marking(engine_);
    CFS_ASSIGN_OR_RETURN(Census census,
                         marking.TakeCensus({options_.units_per_pass, options_.progress}));
    CFS_RETURN_IF_ERROR(census.unread);
    return Sweep(Choose(std::move(census.packs)));
  }

  StatusOr<bool> RunRound() {
    CFS_ASSIGN_OR_RETURN(const std::vector<Digest> unrecorded, FindUnrecordedFiles());
    bool is_packed = false;
    const Status room = engine_.space().MakeRoomToFree(units_.shared().pending_bytes());
    if (room.ok()) is_packed = units_.shared().Flush().ok();
    // Otherwise one of them may be about to be recorded, or be all that is left of a lost record.
    if (is_packed && engine_.journal_damage().empty())
      CFS_RETURN_IF_ERROR(RemoveIfUnrecorded(unrecorded));

    CFS_RETURN_IF_ERROR(MarkAndSweep());
    return is_packed;
  }

  // Crashes leave them.
  StatusOr<std::vector<Digest>> FindUnrecordedFiles() {
    std::vector<Digest> found;
    CFS_RETURN_IF_ERROR(engine_.packs().ForEach([&](const LeafName& name) -> Status {
      if (name != LeafName{.digest = name.digest}) return Ok();
      CFS_ASSIGN_OR_RETURN(const auto locator, FindLocator(catalog_, name.digest));
      if (!locator) found.push_back(name.digest);
      return Ok();
    }));
    return found;
  }

  Status RemoveIfUnrecorded(const std::vector<Digest>& packs) {
    // The Drop of one of them may have been committed by a collection that then failed.
    if (!packs.empty()) CFS_RETURN_IF_ERROR(engine_.ledger().Sync());
    for (const Digest& pack : packs) {
      CFS_ASSIGN_OR_RETURN(const auto locator, FindLocator(catalog_, pack));
      if (locator) continue;
      ++summary_.removed_packs;
      summary_.removed_bytes += engine_.packs().Inspect({.digest = pack}, false).value_or(0);
      CFS_RETURN_IF_ERROR(RemovePackFile(engine_, pack));
    }
    return Ok();
  }

  // Those that free the most for the least come first.
  std::vector<PackUse> Choose(std::vector<PackUse> packs) const {
    std::erase_if(packs, [&](const PackUse& use) {
      return use.is_condemned || (!IsWorthTaking(use, options_.thorough) && !IsSmall(use));
    });
    std::ranges::sort(packs, {}, [&](const PackUse& use) {
      return std::tuple(use.needed_bytes() > 0, use.holds_pages, use.garbage_bytes() == 0,
                        use.needed_bytes(), use.pack);
    });
    // One small pack has nothing to merge with.
    for (const bool pages : {false, true}) {
      const auto is_copied = [&](const PackUse& use) {
        return use.holds_pages == pages && use.needed_bytes() > 0;
      };
      if (std::ranges::count_if(packs, is_copied) != 1) continue;
      std::erase_if(packs,
                    [&](const PackUse& use) { return is_copied(use) && use.garbage_bytes() == 0; });
    }
    return packs;
  }

  Status Sweep(const std::vector<PackUse>& packs) {
    Repacker repacker(engine_, summary_, is_shared_);
    UnitTags freed;
    for (size_t done = 0; done < packs.size(); ++done) {
      const PackUse& use = packs[done];
      CFS_RETURN_IF_ERROR(options_.progress(done, packs.size()));
      // Free what costs nothing before writing anything.
      if (done > 0 && packs[done - 1].needed_bytes() == 0 && use.needed_bytes() > 0) {
        CFS_RETURN_IF_ERROR(repacker.Finish());
      }
      CFS_ASSIGN_OR_RETURN(const pb::Locator locator, LocatorOfPack(use));
      CFS_RETURN_IF_ERROR(repacker.Take(use, locator));
      for (size_t i = 0; i < use.needed.size(); ++i) {
        if (!use.needed[i])
          freed.insert(TagOf(std::string_view(locator.units()).substr(i * Digest::kSize)));
      }
      if (freed.size() >= options_.units_per_pass) {
        CFS_RETURN_IF_ERROR(ForgetFingerprints(std::exchange(freed, {})));
      }
    }
    CFS_RETURN_IF_ERROR(repacker.Finish());
    return ForgetFingerprints(freed);
  }

  Status ForgetFingerprints(const UnitTags& units) {
    // A write of nothing starts a checkpoint if one is due.
    return catalog_.ForgetFingerprints(
        units, [&] { return engine_.Write(0, [](Transaction&) { return Ok(); }); });
  }

  StatusOr<pb::Locator> LocatorOfPack(const PackUse& use) {
    CFS_ASSIGN_OR_RETURN(auto locator, FindLocator(catalog_, *use.pack));
    if (!locator || std::cmp_not_equal(locator->sealed_sizes_size(), use.needed.size())) {
      return DamagedRow();
    }
    return *std::move(locator);
  }

  Engine& engine_;
  const CollectOptions& options_;
  Catalog& catalog_;
  UnitStore& units_;
  const bool is_shared_ = engine_.is_shared();
  CollectSummary summary_;
};

}  // namespace

StatusOr<CollectSummary> Collect(Engine& engine, const CollectOptions& options) {
  const MutexLock lock(engine.collection_mutex());
  return Collector(engine, options).Run();
}

StatusOr<CollectSummary> Collect(Vault& vault, const CollectOptions& options) {
  Engine& engine = vault.engine();
  engine.files().AwaitClosedFiles();
  if (!engine.has_stores()) return Collect(engine, options);
  CFS_RETURN_IF_ERROR(engine.RequireAdmin("collect"));
  CFS_RETURN_IF_ERROR(engine.Admit(0));
  SyncOptions sync{.scope = SyncScope::kPublishing,
                   .runs_upkeep = true,
                   .credentials = options.credentials,
                   .progress = [&](uint64_t, uint64_t) { return options.progress(0, 0); }};
  const Upkeep& upkeep = engine.synchronizer().upkeep();
  const Upkeep::DropTotals start = upkeep.drop_totals();
  Status synced = SyncVault(vault, sync).status();
  if (absl::IsCancelled(synced)) return synced;
  StatusOr<CollectSummary> summary;
  // On a full disk, what one pass frees makes room for the next to repack.
  for (bool has_freed = true; has_freed;) {
    const uint64_t dropped_packs = upkeep.drop_totals().packs;
    summary = Collect(engine, options);
    if (!summary.ok() && !IsDiskFull(summary.status())) return summary;
    sync.frees_full_store = summary.ok() && summary->pending.condemned_bytes > 0;
    if (FailureOf(synced) != Failure::kUnreachable || IsStoreFull(synced))
      synced = SyncVault(vault, sync).status();
    has_freed = !summary.ok() && upkeep.drop_totals().packs > dropped_packs;
  }
  CFS_RETURN_IF_ERROR(summary.status());
  CFS_RETURN_IF_ERROR(
      Annotate(synced, "this device has done its part, but the rest waits for a sync"));
  summary->removed_packs = summary->removed_bytes = 0;
  AddDropsSince(start, upkeep, *summary);
  CFS_ASSIGN_OR_RETURN(summary->pending, FindPendingCollection(engine));
  return summary;
}

StatusOr<SpaceUse> MeasureSpace(Vault& vault, const ProgressSink& progress) {
  Engine& engine = vault.engine();
  engine.files().AwaitClosedFiles();
  engine.ledger().HealIndex();
  CFS_ASSIGN_OR_RETURN(const Census census, EstimateCensus(engine, {.progress = progress}));
  SpaceUse total;
  for (const PackUse& use : census.packs) {
    total.history_bytes += use.history_bytes;
    if (!use.is_condemned && IsWorthTaking(use, false))
      total.reclaimable_bytes += use.garbage_bytes();
  }
  return total;
}

}  // namespace cipherfs
