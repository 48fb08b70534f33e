#include "storage/stores/retry.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cipherfs {

using std::chrono::nanoseconds;

Retrier::Retrier(const RetryPolicy& policy, Clock& clock, Random& random, Sleep sleep)
    : policy_(policy), clock_(clock), random_(random), sleep_(std::move(sleep)) {}

Status Retrier::Run(const std::stop_token& stop, const std::function<Status()>& attempt) const {
  Status status = attempt();
  const nanoseconds deadline = nanoseconds(clock_.MonotonicNanos()) + policy_.give_up_after;
  nanoseconds pause = policy_.first_pause;
  for (int made = 1; made < policy_.max_attempts && absl::IsUnavailable(status); ++made) {
    if (nanoseconds(clock_.MonotonicNanos()) + pause > deadline) break;
    sleep_(Jitter(pause), stop);
    CFS_RETURN_IF_ERROR(CheckNotStopped(stop));
    pause = std::min<nanoseconds>(2 * pause, policy_.give_up_after);
    status = attempt();
  }
  return status;
}

nanoseconds Retrier::Jitter(nanoseconds pause) const {
  std::array<char, sizeof(uint16_t)> bytes{};
  random_.Fill(bytes);
  return pause / 2 + pause / 2 * LoadBigEndian<uint16_t>(bytes.data()) / UINT16_MAX;
}

}  // namespace cipherfs
