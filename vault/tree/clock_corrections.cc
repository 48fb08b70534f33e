#include "vault/tree/clock_corrections.h"

#include <algorithm>

#include "vault/tree/corroborated_clock.h"

namespace cipherfs {
namespace {

constexpr int64_t kMinConfirmationNanos = 86'400 * Timestamp::kNanosPerSecond;
constexpr int kMaxListedCorrections = 64;

// Time switched off looks like a forward jump. It cancels a correction only if the clock had not
// yet made up the jump. A short jump within one boot also reached the hardware clock, so it stays.
bool IsCancelledByReboot(const pb::ClockCorrection& correction, int64_t last_wall_nanos,
                         int64_t step_nanos) {
  return step_nanos + kClockToleranceNanos >= correction.jump_nanos() &&
         last_wall_nanos - correction.wall_nanos() < correction.jump_nanos() &&
         (correction.spans_reboot() || correction.jump_nanos() >= kMinConfirmationNanos);
}

}  // namespace

int64_t GetConfirmationNanos(const pb::ClockCorrection& correction) {
  return std::max(correction.jump_nanos(), kMinConfirmationNanos);
}

bool UpdateClockCorrections(const ClockReading& reading, pb::ClockCorrectionState& state) {
  const int64_t last_wall_nanos = state.last_wall_nanos();
  state.set_last_wall_nanos(reading.wall_nanos);
  if (last_wall_nanos == 0) return false;
  auto& provisional = *state.mutable_provisional();
  bool has_changed = false;

  int64_t step_nanos = reading.wall_nanos - last_wall_nanos - reading.running_nanos;
  while (step_nanos > kClockToleranceNanos && !provisional.empty()) {
    const pb::ClockCorrection& last = *provisional.rbegin();
    if (reading.has_rebooted && !IsCancelledByReboot(last, last_wall_nanos, step_nanos)) break;
    step_nanos -= last.jump_nanos();  // If this is negative, the rest is a new correction.
    provisional.RemoveLast();
    has_changed = true;
  }
  if (step_nanos < -kClockToleranceNanos) {
    pb::ClockCorrection& correction = *provisional.Add();
    correction.set_last_id_time(reading.latest_id_time);
    correction.set_wall_nanos(reading.wall_nanos);
    correction.set_jump_nanos(-step_nanos);
    correction.set_min_wall_nanos(reading.wall_nanos - reading.running_nanos);
    correction.set_clock_skew_nanos(reading.skew_nanos);
    correction.set_spans_reboot(reading.has_rebooted);
    has_changed = true;
  }
  for (auto entry = provisional.begin(); entry != provisional.end();) {
    if (reading.wall_nanos - entry->wall_nanos() < GetConfirmationNanos(*entry)) {
      ++entry;
      continue;
    }
    *state.add_confirmed() = *entry;
    entry = provisional.erase(entry);
    has_changed = true;
  }
  for (auto* list : {&provisional, state.mutable_confirmed()}) {
    if (list->size() > kMaxListedCorrections)
      list->DeleteSubrange(0, list->size() - kMaxListedCorrections);
  }
  return has_changed;
}

}  // namespace cipherfs
