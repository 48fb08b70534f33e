#pragma once

#include <array>
#include <cerrno>
#include <csignal>

#include "storage/base/status.h"

namespace cipherfs {

inline constexpr std::array kStopSignals = {SIGINT, SIGTERM, SIGHUP};

// From now on the stop signals make blocking system calls fail instead of ending the process, so
// that a command unwinds, and cleans up, as after any other failure.
void CatchInterrupts();

bool Interrupted();
// Fails once a stop signal has come.
Status CheckInterrupt();

// Repeats a system call that fails with EINTR, unless a stop signal caused that.
template <class Call>
auto RetryUnlessInterrupted(Call call) {
  while (true) {
    const auto result = call();
    if (result >= 0 || errno != EINTR || Interrupted()) return result;
  }
}

}  // namespace cipherfs
