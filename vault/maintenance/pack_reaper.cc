#include "vault/maintenance/pack_reaper.h"

#include <algorithm>
#include <string>

#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/maintenance/repacker.h"
#include "vault/maintenance/resurrected_files.h"
#include "vault/partial/keeper.h"
#include "vault/tree/packs.h"

namespace cipherfs {

StatusOr<PackReaper::Result> PackReaper::Run(const ProgressSink& progress) {
  Engine& engine = parts_.engine;
  const uint64_t segment_count = parts_.intake.applied_segment_count();
  CFS_ASSIGN_OR_RETURN(Candidates candidates, FindCandidates());
  const size_t candidate_count = candidates.size();
  CFS_ASSIGN_OR_RETURN(const std::vector<PackUse> uses, MarkAndRescue(candidates, progress));
  // The journal has only one copy, so the files go once a segment says why.
  if (!uses.empty()) CFS_RETURN_IF_ERROR(engine.ledger().CheckpointIfChanged());

  DeletionApprovals::ByPack approved;
  bool retains_needed_packs = false;
  bool is_outdated = false;
  for (const PackUse& use : uses) {
    const Candidate& candidate = candidates.at(*use.pack);
    const bool is_needed = use.needed_bytes() > 0;
    CFS_ASSIGN_OR_RETURN(auto replacements, InspectReplacements(use));
    if (candidate.is_held || candidate.cached) {
      retains_needed_packs |= is_needed;
      if (!is_needed && MayDeleteLocalCopy(replacements)) {
        CFS_ASSIGN_OR_RETURN(const bool is_deleted, DeleteLocalCopy(*use.pack, segment_count));
        is_outdated |= !is_deleted;
      } else if (candidate.cached) {
        CFS_RETURN_IF_ERROR(parts_.transfers.PromoteFromCache(*candidate.cached).status());
      }
    }
    if (!is_needed) approved.emplace(*use.pack, std::move(replacements));
  }
  if (uses.empty()) {
    intact_here_.clear();
    intact_in_store_.clear();
  }
  CFS_RETURN_IF_ERROR(parts_.risks.SetRetainsNeededPacks(retains_needed_packs));
  const bool has_new_approvals = parts_.approvals.Set(std::move(approved), segment_count);
  return Result{candidates.size() < candidate_count, has_new_approvals && engine.is_writer(),
                is_outdated};
}

StatusOr<PackReaper::Candidates> PackReaper::FindCandidates() {
  Engine& engine = parts_.engine;
  Candidates candidates;
  // First, since loading the cache can move packs out of it.
  CFS_RETURN_IF_ERROR(AddCachedCandidates(candidates));
  CFS_ASSIGN_OR_RETURN(const std::vector<Digest> held, engine.inventory().Dropped());
  for (const Digest& pack : held) candidates[pack].is_held = true;
  if (!engine.is_writer()) return candidates;
  for (const Digest& pack : parts_.copies.ListStrayPacks()) {
    CFS_ASSIGN_OR_RETURN(const bool is_dropped,
                         engine.ledger().Read([&](Tree& tree) { return IsDropped(tree, pack); }));
    if (is_dropped) candidates.try_emplace(pack);
  }
  return candidates;
}

Status PackReaper::AddCachedCandidates(Candidates& candidates) {
  Engine& engine = parts_.engine;
  CFS_ASSIGN_OR_RETURN(const uint64_t drop_count, engine.inventory().CountDrops());
  if (cache_clean_at_ == drop_count) return Ok();
  UnitTags unrecorded = engine.cache().ListPacks();
  CFS_RETURN_IF_ERROR(engine.inventory().ForEach(
      [&](const PackInventory::Pack& pack) { unrecorded.erase(TagOf(pack.id.view())); }));
  for (const UnitTag tag : std::set(unrecorded.begin(), unrecorded.end())) {
    CFS_ASSIGN_OR_RETURN(const auto locator, engine.ledger().Read([&](Tree& tree) {
      return FindFormerLocatorByTag(tree, tag);
    }));
    if (!locator) continue;
    const PackSummary pack = PackSummary::Of(*locator);
    if (engine.cache().Contains(pack.id, 0, pack.bytes)) {
      candidates[pack.id].cached = pack;
    } else {
      engine.cache().Forget(pack.id);
    }
  }
  if (candidates.empty()) cache_clean_at_ = drop_count;
  return Ok();
}

StatusOr<std::vector<PackUse>> PackReaper::MarkAndRescue(Candidates& candidates,
                                                         const ProgressSink& progress) {
  // A rescued pack may hold pages that name more.
  while (!candidates.empty()) {
    CFS_RETURN_IF_ERROR(parts_.engine.keeper().Refresh(Keeper::When::kNow));
    std::vector<Digest> dropped;
    dropped.reserve(candidates.size());
    for (const auto& [pack, candidate] : candidates) dropped.push_back(pack);
    Marking marking(parts_.engine);
    CFS_ASSIGN_OR_RETURN(Census census,
                         marking.TakeCensus({.progress = progress, .dropped = dropped}));
    std::erase_if(census.packs, [](const PackUse& use) { return !use.is_dropped; });
    for (const PackUse& use : census.packs) {
      CFS_ASSIGN_OR_RETURN(const bool has_lost_replacement, HasLostReplacement(use));
      if (!parts_.engine.is_writer() || (use.needed_bytes() == 0 && !has_lost_replacement))
        continue;
      CFS_ASSIGN_OR_RETURN(const bool is_rescued, Rescue(*use.pack, candidates.at(*use.pack)));
      if (is_rescued) candidates.erase(*use.pack);
    }
    if (candidates.size() < dropped.size()) continue;
    CFS_ASSIGN_OR_RETURN(const bool has_repaired,
                         RepairResurrectedFiles(census.resurrected_files, candidates));
    if (has_repaired) continue;
    CFS_RETURN_IF_ERROR(census.unread);
    return std::move(census.packs);
  }
  return std::vector<PackUse>();
}

StatusOr<bool> PackReaper::RepairResurrectedFiles(const std::vector<NodeId>& files,
                                                  Candidates& candidates) {
  Engine& engine = parts_.engine;
  if (!engine.is_writer()) return false;
  ResurrectedFileRepair repair(engine.ledger().catalog(), engine.contents().units(),
                               engine.files());
  bool has_repaired = false;
  for (const NodeId file : files) {
    CFS_ASSIGN_OR_RETURN(const bool is_collected, repair.IsCollected(file));
    if (!is_collected) continue;
    // A dropped pack can be read only while it is held.
    for (auto& [pack, candidate] : candidates) {
      if (const auto cached = std::exchange(candidate.cached, std::nullopt)) {
        CFS_ASSIGN_OR_RETURN(candidate.is_held, parts_.transfers.PromoteFromCache(*cached));
      }
    }
    CFS_ASSIGN_OR_RETURN(const bool is_reverted, repair.RevertToLocalVersion(file));
    has_repaired |= is_reverted;
  }
  return has_repaired;
}

StatusOr<bool> PackReaper::HasLostReplacement(const PackUse& use) {
  for (const Digest& id : use.replacements) {
    CFS_ASSIGN_OR_RETURN(const auto pack, parts_.engine.inventory().Find(id));
    if (pack && !pack->is_held && parts_.risks.IsInNoStore(id)) return true;
  }
  return false;
}

StatusOr<bool> PackReaper::Rescue(const Digest& pack, const Candidate& candidate) {
  CFS_ASSIGN_OR_RETURN(auto locator, parts_.engine.ledger().Read(
                                         [&](Tree& tree) { return FormerLocatorOf(tree, pack); }));
  if (!locator) return DamagedRow();
  if (candidate.cached) {
    CFS_RETURN_IF_ERROR(parts_.transfers.PromoteFromCache(*candidate.cached).status());
  } else if (!candidate.is_held) {
    // The store's copy is not enough: its deletion by another device may be under way.
    pb::Record former;
    *former.mutable_locator() = *locator;
    const StatusOr<bool> is_held = parts_.copies.FetchDroppedPack(PackSummary::Of(former));
    if (!IsDiskFull(is_held.status()) && !is_held.value_or(false)) return is_held;
  }
  locator->set_repacked(true);
  locator->set_rescued(true);
  CFS_RETURN_IF_ERROR(
      parts_.engine.Record([&](pb::Record& record) { *record.mutable_locator() = *locator; }));
  return true;
}

StatusOr<std::vector<DeletionApprovals::Replacement>> PackReaper::InspectReplacements(
    const PackUse& use) {
  Engine& engine = parts_.engine;
  std::vector<DeletionApprovals::Replacement> replacements;
  for (const Digest& id : use.replacements) {
    CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(id));
    if (!pack) return Fail(Failure::kOther, "pack " + id.Hex() + " was dropped meanwhile; retry");
    if (pack->is_held && !intact_here_.contains(id)) {
      const Status hashed = engine.packs().Inspect({.digest = id}, /*hash=*/true).status();
      if (hashed.ok()) intact_here_.insert(id);
      if (FailureOf(hashed) == Failure::kDamage) engine.inventory().SetHeld(id, false);
    }
    replacements.push_back({*pack, pack->is_held && intact_here_.contains(id)});
  }
  return replacements;
}

bool PackReaper::MayDeleteLocalCopy(
    const std::vector<DeletionApprovals::Replacement>& replacements) {
  if (parts_.copies.AwaitsSegments()) return false;
  return std::ranges::all_of(replacements, [&](const DeletionApprovals::Replacement& replacement) {
    if (replacement.is_intact_here) return true;
    const PackInventory::Pack& pack = replacement.pack;
    if (pack.is_wanted) return false;
    if (!intact_in_store_.contains(pack.id) && parts_.copies.VerifyCopy(pack).value_or(false))
      intact_in_store_.insert(pack.id);
    return intact_in_store_.contains(pack.id);
  });
}

StatusOr<bool> PackReaper::DeleteLocalCopy(const Digest& pack, uint64_t segment_count) {
  const MutexLock no_intake(parts_.intake.mutex());
  if (parts_.intake.is_fetching() || parts_.intake.applied_segment_count() != segment_count)
    return false;
  parts_.engine.cache().Forget(pack);
  CFS_RETURN_IF_ERROR(RemovePackFile(parts_.engine, pack));
  parts_.engine.inventory().SetHeld(pack, false);
  return true;
}

}  // namespace cipherfs
