#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>

#include "vault/maintenance/pack_reaper.h"
#include "vault/merge/conflict_resolver.h"
#include "vault/sync/pack_transfers.h"
#include "vault/sync/segment_intake.h"
#include "vault/types.h"

namespace cipherfs {

// What a device of a shared vault owes once it has taken in news, whichever store brought it.
// Thread-safe.
class Upkeep {
 public:
  enum class Trigger : uint8_t { kBackground, kCommand };

  struct DropTotals {
    uint64_t packs = 0;
    uint64_t bytes = 0;
  };

  // `request_survey` has every store listed again, soon.
  Upkeep(const PackReaper::Parts& parts, std::function<void()> request_survey)
      : engine_(parts.engine),
        transfers_(parts.transfers),
        copies_(parts.copies),
        intake_(parts.intake),
        request_survey_(std::move(request_survey)),
        reaper_(parts) {}

  // Whether anything has changed since the last Run, and the backoff after that has passed.
  bool is_due() const;
  // Whether it will be due without any further change or failure.
  bool is_deferred() const;
  // How many runs, on any thread, have left something for a round to do.
  uint64_t eventful_runs() const { return eventful_runs_; }
  // Of the packs that this device has dropped since the vault was opened.
  DropTotals drop_totals() const { return {dropped_packs_, dropped_bytes_}; }
  // Follows revocations, resolves conflicts, registers this replica if it lacks content, and calls
  // ProcessDeletions.
  Status Run(Trigger trigger, const ProgressSink& progress);
  // Answers and ends condemnations, and reaps dropped packs. Returns whether a round has work as a
  // result. The caller must hold the engine's collection mutex.
  StatusOr<bool> ProcessDeletions(const ProgressSink& progress);
  // For one thread: records the block digests of packs that are served without ever being sent.
  // Returns whether more are waiting.
  bool DigestSomePacks();

 private:
  uint64_t state() const;
  // Each returns whether a round has work as a result.
  StatusOr<bool> RunSteps(Trigger trigger, const ProgressSink& progress);
  StatusOr<bool> UpdateRegistration(Trigger trigger);
  StatusOr<bool> ResolveConflicts(const ProgressSink& progress);

  Engine& engine_;
  PackTransfers& transfers_;
  const StoreCopies& copies_;
  SegmentIntake& intake_;
  const std::function<void()> request_survey_;
  PackReaper reaper_;                         // Under the engine's collection mutex.
  std::optional<ConflictResolver> resolver_;  // Likewise.
  // Likewise. Since when this unregistered device has lacked a pack, on the monotonic clock.
  std::optional<int64_t> lacks_packs_since_;
  std::atomic<uint64_t> dropped_packs_ = 0;
  std::atomic<uint64_t> dropped_bytes_ = 0;
  std::atomic<uint64_t> outdated_reaps_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::atomic<uint64_t> eventful_runs_ = 0;
  std::atomic<uint64_t> done_at_ = UINT64_MAX;
  std::atomic<int64_t> rests_until_ = INT64_MIN;
  UnitTags digested_;
};

}  // namespace cipherfs
