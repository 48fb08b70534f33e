#include "tools/system/interrupt.h"

#include <unistd.h>

#include <atomic>

namespace cipherfs {
namespace {

std::atomic<bool> interrupted = false;

// The alarm comes back here every second, which also breaks a call that blocks after the signal.
void OnInterrupt(int /*signal*/) {
  interrupted = true;
  alarm(1);
}

}  // namespace

void CatchInterrupts() {
  struct sigaction action{};
  action.sa_handler = OnInterrupt;
  sigaction(SIGALRM, &action, nullptr);
  for (const int signal : kStopSignals) {
    struct sigaction inherited{};
    sigaction(signal, nullptr, &inherited);
    const bool under_nohup = signal == SIGHUP && inherited.sa_handler == SIG_IGN;
    if (!under_nohup) sigaction(signal, &action, nullptr);
  }
}

bool Interrupted() { return interrupted; }

Status CheckInterrupt() { return interrupted ? Fail(Failure::kOther, "interrupted") : Ok(); }

}  // namespace cipherfs
