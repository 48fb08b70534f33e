#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

// std::mutex with Clang's thread-safety annotations. Debian's absl::Mutex is no use here: it is
// opaque to ThreadSanitizer and its deadlock detector aborts release builds.

#ifdef __clang__
#define CFS_THREAD_ANNOTATION(x) __attribute__((x))
#else
#define CFS_THREAD_ANNOTATION(x)
#endif

#define CFS_GUARDED_BY(mutex) CFS_THREAD_ANNOTATION(guarded_by(mutex))
#define CFS_REQUIRES(...) CFS_THREAD_ANNOTATION(requires_capability(__VA_ARGS__))
#define CFS_EXCLUDES(...) CFS_THREAD_ANNOTATION(locks_excluded(__VA_ARGS__))

namespace cipherfs {

class CFS_THREAD_ANNOTATION(capability("mutex")) Mutex {
 public:
  void Lock() CFS_THREAD_ANNOTATION(acquire_capability()) { mutex_.lock(); }
  void Unlock() CFS_THREAD_ANNOTATION(release_capability()) { mutex_.unlock(); }

 private:
  friend class CondVar;
  std::mutex mutex_;
};

class CFS_THREAD_ANNOTATION(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) CFS_THREAD_ANNOTATION(acquire_capability(mutex))
      : mutex_(mutex) {
    mutex_.Lock();
  }
  ~MutexLock() CFS_THREAD_ANNOTATION(release_capability()) { mutex_.Unlock(); }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;

 private:
  Mutex& mutex_;
};

// Waits can end spuriously: call them in a loop.
class CondVar {
 public:
  void Wait(Mutex& mutex) CFS_REQUIRES(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    condition_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions): the caller loops.
    lock.release();
  }
  // Returns false once the deadline has passed.
  bool WaitUntil(Mutex& mutex, std::chrono::steady_clock::time_point deadline) CFS_REQUIRES(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    const std::cv_status result = condition_.wait_until(lock, deadline);
    lock.release();
    return result == std::cv_status::no_timeout;
  }
  void NotifyOne() { condition_.notify_one(); }
  void NotifyAll() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace cipherfs
