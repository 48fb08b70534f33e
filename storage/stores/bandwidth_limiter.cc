#include "storage/stores/bandwidth_limiter.h"

#include <algorithm>
#include <utility>

#include "storage/base/bytes.h"

namespace cipherfs {
namespace {

constexpr int64_t kTurnsPerSecond = 20;
constexpr int64_t kTurnNanos = Timestamp::kNanosPerSecond / kTurnsPerSecond;
// Keeps bytes times nanoseconds within 64 bits.
constexpr uint64_t kMaxTurnBytes = kGiB;

}  // namespace

BandwidthLimiter::BandwidthLimiter(uint64_t bytes_per_second, Clock& clock, Sleep sleep)
    : clock_(clock),
      sleep_(std::move(sleep)),
      bytes_per_second_(bytes_per_second),
      booked_until_nanos_(clock.MonotonicNanos()) {}

void BandwidthLimiter::SetRate(uint64_t bytes_per_second) {
  const MutexLock lock(mutex_);
  bytes_per_second_ = bytes_per_second;
}

bool BandwidthLimiter::IsLimiting() const {
  const MutexLock lock(mutex_);
  return bytes_per_second_ != kUnlimited;
}

size_t BandwidthLimiter::TakeUpTo(size_t wanted, const std::stop_token& stop) {
  uint64_t granted = 0;
  int64_t wait_nanos = 0;
  {
    const MutexLock lock(mutex_);
    if (bytes_per_second_ == kUnlimited) return wanted;
    granted = std::min<uint64_t>(
        wanted, std::clamp<uint64_t>(bytes_per_second_ / kTurnsPerSecond, 1, kMaxTurnBytes));
    const int64_t now = clock_.MonotonicNanos();
    // Idle time is credited up to one turn, which makes up for sleeps that overrun.
    booked_until_nanos_ =
        std::max(booked_until_nanos_, now - kTurnNanos) +
        static_cast<int64_t>(granted * Timestamp::kNanosPerSecond / bytes_per_second_);
    wait_nanos = booked_until_nanos_ - now;
  }
  if (wait_nanos > 0) sleep_(std::chrono::nanoseconds(wait_nanos), stop);
  return granted;
}

void BandwidthLimiter::Take(size_t bytes, const std::stop_token& stop) {
  while (bytes > 0 && !stop.stop_requested()) bytes -= TakeUpTo(bytes, stop);
}

}  // namespace cipherfs
