#pragma once

#include <absl/functional/function_ref.h>

#include "storage/base/status.h"

namespace cipherfs {

// While it lives, it watches over its thread's waits for the network, however deep in a call.
class WaitWatcher {
 public:
  WaitWatcher();
  virtual ~WaitWatcher();
  WaitWatcher(const WaitWatcher&) = delete;
  WaitWatcher& operator=(const WaitWatcher&) = delete;

  // Asked many times a second during a wait.
  virtual bool IsInterrupted() = 0;
  virtual void Surround(absl::FunctionRef<void()> wait) { wait(); }

 private:
  WaitWatcher* const outer_;
};

Status RunLongWait(absl::FunctionRef<Status()> wait);
// A PosixError with EINTR if the thread's watcher wants the wait to end.
Status CheckWaitIsWanted();

}  // namespace cipherfs
