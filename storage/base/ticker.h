#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "storage/base/mutex.h"
#include "storage/base/status.h"

namespace cipherfs {

// Calls a function once a period while there is work, and sleeps for good while there is none.
class Ticker {
 public:
  Ticker() = default;
  ~Ticker() { Stop(); }

  // `tick` returns whether it wants another call.
  Status Start(std::chrono::milliseconds period, std::function<bool()> tick);
  // Asks for a call within one period. Cheap enough for every operation.
  void Arm() CFS_EXCLUDES(mutex_);
  // Waits for a call that is under way; none follows.
  void Stop() CFS_EXCLUDES(mutex_);

 private:
  bool AwaitTurn(std::chrono::milliseconds period) CFS_EXCLUDES(mutex_);

  Mutex mutex_;
  CondVar changed_;
  std::atomic<bool> armed_ = false;
  bool stopping_ CFS_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace cipherfs
