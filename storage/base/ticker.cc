#include "storage/base/ticker.h"

#include <utility>

#include "storage/base/thread.h"

namespace cipherfs {

Status Ticker::Start(std::chrono::milliseconds period, std::function<bool()> tick) {
  auto run = [this, period, tick = std::move(tick)] {
    while (AwaitTurn(period)) {
      armed_ = false;
      if (tick()) armed_ = true;
    }
  };
  CFS_ASSIGN_OR_RETURN(thread_, StartThread(std::move(run)));
  return Ok();
}

void Ticker::Arm() {
  if (armed_ || armed_.exchange(true)) return;
  const MutexLock lock(mutex_);
  changed_.NotifyOne();
}

void Ticker::Stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.NotifyOne();
  if (thread_.joinable()) thread_.join();
}

bool Ticker::AwaitTurn(std::chrono::milliseconds period) {
  const MutexLock lock(mutex_);
  while (!armed_ && !stopping_) changed_.Wait(mutex_);
  const auto deadline = std::chrono::steady_clock::now() + period;
  while (!stopping_ && changed_.WaitUntil(mutex_, deadline)) {
  }
  return !stopping_;
}

}  // namespace cipherfs
