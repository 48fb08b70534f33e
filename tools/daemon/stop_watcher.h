#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

#include "storage/base/status.h"
#include "tools/system/descriptor.h"

namespace cipherfs {

// Keeps the stop signals pending for a StopWatcher. Call it before any thread starts.
void BlockStopSignals();

// A thread that sleeps until a stop signal comes or a time is up.
class StopWatcher {
 public:
  struct Actions {
    std::function<void()> on_signal;
    // Called at the start, and again after the time that it returns. Without it, nothing wakes.
    std::function<std::chrono::nanoseconds()> on_timer = {};
  };

  static StatusOr<std::unique_ptr<StopWatcher>> Start(Actions actions);
  ~StopWatcher();

 private:
  StopWatcher(Actions actions, Descriptor signals, Descriptor cancel);
  void Watch() const;

  const Actions actions_;
  const Descriptor signals_;
  const Descriptor cancel_;
  std::jthread thread_;
};

}  // namespace cipherfs
