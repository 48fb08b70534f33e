#include "storage/base/long_wait.h"

#include <cerrno>
#include <utility>

namespace cipherfs {
namespace {

thread_local WaitWatcher* current_watcher = nullptr;

}  // namespace

WaitWatcher::WaitWatcher() : outer_(std::exchange(current_watcher, this)) {}

WaitWatcher::~WaitWatcher() { current_watcher = outer_; }

Status RunLongWait(absl::FunctionRef<Status()> wait) {
  if (current_watcher == nullptr) return wait();
  Status status;
  current_watcher->Surround([&] { status = wait(); });
  return status;
}

Status CheckWaitIsWanted() {
  return current_watcher != nullptr && current_watcher->IsInterrupted() ? PosixError(EINTR) : Ok();
}

}  // namespace cipherfs
