#pragma once

#include <chrono>
#include <functional>
#include <stop_token>
#include <string_view>

#include "storage/base/clock.h"
#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/stores/waiting.h"

namespace cipherfs {

// A failure that another attempt may not meet.
inline Status Transient(std::string_view message) {
  return absl::UnavailableError(ToAbsl(message));
}

struct RetryPolicy {
  int max_attempts = 6;
  // Doubles with each failure. A pause lasts between half and all of it.
  std::chrono::milliseconds first_pause{200};
  // Attempts that time out are slow, so none starts later than this after the first failure.
  std::chrono::seconds give_up_after{20};
};

// Repeats transient failures, with jittered exponential backoff. Thread-safe.
class Retrier {
 public:
  Retrier(const RetryPolicy& policy, Clock& clock, Random& random, Sleep sleep);

  // Returns the last attempt's result, unless a stop came first.
  Status Run(const std::stop_token& stop, const std::function<Status()>& attempt) const;

 private:
  std::chrono::nanoseconds Jitter(std::chrono::nanoseconds pause) const;

  const RetryPolicy policy_;
  Clock& clock_;
  Random& random_;
  const Sleep sleep_;
};

}  // namespace cipherfs
