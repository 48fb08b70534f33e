#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

#include "storage/base/status.h"

namespace cipherfs {

inline Status CheckNotStopped(const std::stop_token& stop) {
  return stop.stop_requested() ? absl::CancelledError("the transfer was cancelled") : Ok();
}

// Returns after the duration, or as soon as a stop is requested.
using Sleep = std::function<void(std::chrono::nanoseconds duration, const std::stop_token& stop)>;

void SleepUnlessStopped(std::chrono::nanoseconds duration, const std::stop_token& stop);

}  // namespace cipherfs
