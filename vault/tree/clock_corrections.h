#pragma once

#include <cstdint>

#include "vault/tree/rows.pb.h"

// A wall clock that is set back was wrong either before the jump or after it. The jump counts as a
// correction unless a forward jump cancels it within its confirmation period.

namespace cipherfs {

struct ClockReading {
  int64_t wall_nanos = 0;
  int64_t running_nanos = 0;  // Since the previous reading, by the boot clock. 0 after a reboot.
  bool has_rebooted = false;
  int64_t skew_nanos = 0;  // The wall time minus the expected wall time.
  uint64_t latest_id_time = 0;
};

// The size of the jump, or one day if that is longer.
int64_t GetConfirmationNanos(const pb::ClockCorrection& correction);

// Adds, cancels and confirms corrections. Returns true if either list in `state` changed.
bool UpdateClockCorrections(const ClockReading& reading, pb::ClockCorrectionState& state);

}  // namespace cipherfs
