#include "tools/daemon/stop_watcher.h"

#include <absl/time/time.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <array>

#include "storage/base/thread.h"
#include "tools/system/interrupt.h"

namespace cipherfs {
namespace {

// Leaves out one that is ignored, as SIGHUP is under nohup.
sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kStopSignals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

StatusOr<std::unique_ptr<StopWatcher>> StopWatcher::Start(Actions actions) {
  constexpr std::string_view kAction = "cannot watch for signals";
  const sigset_t wanted = StopSignals();
  CFS_ASSIGN_OR_RETURN(Descriptor signals,
                       Descriptor::Adopt(signalfd(-1, &wanted, SFD_CLOEXEC), kAction));
  CFS_ASSIGN_OR_RETURN(Descriptor cancel, Descriptor::Adopt(eventfd(0, EFD_CLOEXEC), kAction));
  std::unique_ptr<StopWatcher> watcher(
      new StopWatcher(std::move(actions), std::move(signals), std::move(cancel)));
  CFS_ASSIGN_OR_RETURN(watcher->thread_, StartThread([&started = *watcher] { started.Watch(); }));
  return watcher;
}

StopWatcher::StopWatcher(Actions actions, Descriptor signals, Descriptor cancel)
    : actions_(std::move(actions)), signals_(std::move(signals)), cancel_(std::move(cancel)) {}

StopWatcher::~StopWatcher() {
  eventfd_write(cancel_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void StopWatcher::Watch() const {
  std::array<pollfd, 2> events = {
      {{.fd = cancel_.get(), .events = POLLIN}, {.fd = signals_.get(), .events = POLLIN}}};
  while (true) {
    timespec timeout{};
    if (actions_.on_timer) timeout = absl::ToTimespec(absl::FromChrono(actions_.on_timer()));
    if (ppoll(events.data(), events.size(), actions_.on_timer ? &timeout : nullptr, nullptr) > 0) {
      if (events[0].revents == 0) actions_.on_signal();
      return;
    }
  }
}

}  // namespace cipherfs
