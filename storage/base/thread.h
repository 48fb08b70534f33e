#pragma once

#include <system_error>
#include <thread>
#include <utility>

#include "storage/base/status.h"

namespace cipherfs {

// The error for a thread that could not be created. `error` is pthread_create's result.
inline Status ThreadStartError(int error) {
  return SystemError(error,
                     "cannot start a thread; raise the limit on processes (ulimit -u, TasksMax or "
                     "pids.max) or free some memory");
}

// Starts every thread of the product, because std::jthread's constructor throws when the system
// refuses one. `function` may take a std::stop_token.
template <class Function>
StatusOr<std::jthread> StartThread(Function&& function) {
  try {
    return std::jthread(std::forward<Function>(function));
  } catch (const std::system_error& error) {
    return ThreadStartError(error.code().value());
  }
}

}  // namespace cipherfs
