#pragma once

#include <functional>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

using Job = std::function<Status(const std::function<void()>& ready)>;

// Both run `job` with the stop signals blocked, and must be called before any thread starts.

Status RunInForeground(const Job& job, const std::function<void()>& ready);

// Forks a daemon, and returns once its job is ready or has failed. From then on the daemon logs to
// syslog, and holds none of the caller's streams, nor the `inherited` descriptors, so that whoever
// reads those to their end is not kept waiting.
Status RunInBackground(const Job& job, const std::vector<int>& inherited);

}  // namespace cipherfs
