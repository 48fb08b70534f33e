#include "vault/sync/upkeep.h"

#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/maintenance/condemnation.h"
#include "vault/members/membership.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/revoked_records.h"

namespace cipherfs {

// A sum of counters, which changes when any does.
uint64_t Upkeep::state() const {
  return engine_.ledger().catalog().applied_record_count() + outdated_reaps_ +
         engine_.inventory().changes() + engine_.directory().membership()->objects().size() +
         copies_.GetVersion();
}

bool Upkeep::is_due() const {
  return done_at_ != state() && engine_.clock().MonotonicNanos() >= rests_until_;
}

bool Upkeep::is_deferred() const { return !has_failed_ && done_at_ != state(); }

Status Upkeep::Run(Trigger trigger, const ProgressSink& progress) {
  constexpr int64_t kFailureBackoffNanos = 60 * Timestamp::kNanosPerSecond;
  // A retained pack calls for a mark phase at every change, which must not take all of a core.
  constexpr int64_t kBackoffPerWork = 4;
  const MutexLock lock(engine_.collection_mutex());
  const uint64_t began_at = state();
  const int64_t start = engine_.clock().MonotonicNanos();
  const StatusOr<bool> needs_round = RunSteps(trigger, progress);
  if (needs_round.ok() && !lacks_packs_since_) done_at_ = began_at;
  if (needs_round.value_or(false)) ++eventful_runs_;
  has_failed_ = !needs_round.ok();
  const int64_t end = engine_.clock().MonotonicNanos();
  rests_until_ =
      end + (has_failed_ ? kFailureBackoffNanos
                         : std::min(kBackoffPerWork * (end - start), kFailureBackoffNanos));
  return needs_round.status();
}

StatusOr<bool> Upkeep::RunSteps(Trigger trigger, const ProgressSink& progress) {
  bool needs_round = false;
  if (engine_.is_writer()) {
    CFS_ASSIGN_OR_RETURN(needs_round, UpdateRegistration(trigger));
    CFS_ASSIGN_OR_RETURN(const bool has_resolved, ResolveConflicts(progress));
    needs_round |= has_resolved;
  } else {
    lacks_packs_since_.reset();
    const MutexLock lock(intake_.mutex());
    CFS_ASSIGN_OR_RETURN(needs_round, WithdrawUnvouchedRecords(engine_));
  }
  if (needs_round && !engine_.is_writer()) request_survey_();
  const StatusOr<bool> has_deletion_work = ProcessDeletions(progress);
  CFS_RETURN_IF_ERROR(
      Annotate(has_deletion_work.status(), "this device cannot do its part in a collection"));
  return needs_round || *has_deletion_work;
}

StatusOr<bool> Upkeep::ResolveConflicts(const ProgressSink& progress) {
  if (!resolver_) resolver_.emplace(engine_.files(), engine_.contents());
  ConflictResolver::Request request{.applied_segment_count = intake_.applied_segment_count()};
  if (engine_.keeper().is_partial()) request.fetch_for_author = engine_.directory().device_name();
  return resolver_->Run(request, progress);
}

StatusOr<bool> Upkeep::UpdateRegistration(Trigger trigger) {
  // Every round lacks packs between applying a segment and fetching them. That must not register a
  // Full device, since gc would then wait for it even after it is restored from a backup.
  constexpr int64_t kFetchGraceNanos = 30 * Timestamp::kNanosPerSecond;
  ReplicaRegistration& registration = engine_.registration();
  CFS_ASSIGN_OR_RETURN(const bool holds_all_packs, engine_.inventory().HoldsAllPacks());
  const bool is_partial = engine_.keeper().is_partial();
  const int64_t now = engine_.clock().MonotonicNanos();
  const int64_t since = std::exchange(lacks_packs_since_, std::nullopt).value_or(now);
  if (!holds_all_packs && !is_partial && registration.id() == 0 &&
      trigger == Trigger::kBackground && now - since < kFetchGraceNanos) {
    lacks_packs_since_ = since;
    return false;
  }
  CFS_ASSIGN_OR_RETURN(const bool has_changed, registration.Update(is_partial || !holds_all_packs,
                                                                   copies_.GetTimeSyncedWithAny()));
  return has_changed || (registration.is_pending() && !copies_.AwaitsSegments());
}

StatusOr<bool> Upkeep::ProcessDeletions(const ProgressSink& progress) {
  bool needs_round = false;
  const auto reap = [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const PackReaper::Result result, reaper_.Run(progress));
    if (result.has_rescued) request_survey_();
    if (result.is_outdated) ++outdated_reaps_;
    needs_round |= result.has_rescued || result.has_new_approvals || result.is_outdated;
    return Ok();
  };
  // First, because an answer may need pages that are in a rescued pack.
  CFS_RETURN_IF_ERROR(reap());
  if (!engine_.is_writer()) return needs_round;
  CFS_ASSIGN_OR_RETURN(const Settlement settled,
                       SettleCondemnations(engine_, copies_.GetTimeSyncedWithAll(), progress));
  dropped_packs_ += settled.dropped_packs;
  dropped_bytes_ += settled.dropped_bytes;
  if (settled.dropped_packs > 0) CFS_RETURN_IF_ERROR(reap());
  return needs_round || settled.made_records || (settled.awaits_sync && !copies_.AwaitsSegments());
}

bool Upkeep::DigestSomePacks() {
  constexpr size_t kPacksAtATime = 64;
  if (!engine_.is_writer() || !engine_.contents().units().large().WaitDurable().ok()) return false;
  const auto packs = engine_.inventory().Select([&](const PackInventory::Pack& pack) {
    return pack.is_held && !digested_.contains(TagOf(pack.id.view()));
  });
  if (!packs.ok()) return false;
  const uint64_t before = engine_.ledger().catalog().commits();
  for (const PackInventory::Pack& pack : *packs) {
    if (engine_.ledger().catalog().commits() >= before + kPacksAtATime) return true;
    // Without them it is fetched whole.
    transfers_.DigestBlocksOf(pack).IgnoreError();
    digested_.insert(TagOf(pack.id.view()));
  }
  return false;
}

}  // namespace cipherfs
