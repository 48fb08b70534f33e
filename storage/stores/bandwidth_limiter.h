#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "storage/stores/waiting.h"

namespace cipherfs {

// Shares one rate among any number of transfers, which take short turns. Thread-safe.
class BandwidthLimiter {
 public:
  static constexpr uint64_t kUnlimited = 0;

  explicit BandwidthLimiter(uint64_t bytes_per_second = kUnlimited, Clock& clock = SystemClock(),
                            Sleep sleep = SleepUnlessStopped);

  // Transfers under way follow it from their next turn.
  void SetRate(uint64_t bytes_per_second);
  bool IsLimiting() const;

  // Waits for one turn, or for a stop, and returns how many of the `wanted` bytes it covers: at
  // least one, unless none are wanted.
  size_t TakeUpTo(size_t wanted, const std::stop_token& stop);
  // Takes as many turns as `bytes` need.
  void Take(size_t bytes, const std::stop_token& stop);

 private:
  Clock& clock_;
  const Sleep sleep_;

  mutable Mutex mutex_;
  uint64_t bytes_per_second_ CFS_GUARDED_BY(mutex_);
  // When the turns given out so far are over.
  int64_t booked_until_nanos_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
