#include "storage/stores/waiting.h"

#include <condition_variable>
#include <mutex>

namespace cipherfs {

void SleepUnlessStopped(std::chrono::nanoseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
}

}  // namespace cipherfs
