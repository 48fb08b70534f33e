#pragma once

#include <absl/functional/function_ref.h>
#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <deque>
#include <string_view>
#include <thread>
#include <vector>

#include "fuse/libfuse.h"
#include "fuse/request_order.h"
#include "storage/base/mutex.h"
#include "storage/base/status.h"

namespace cipherfs {

// What a loop may do, a short step at a time, in place of polling for the next request.
class IdleWork {
 public:
  virtual ~IdleWork() = default;
  virtual bool is_due() const = 0;
  virtual void Step() = 0;
};

// Takes requests from the kernel and runs them.
//
// Handing a request to another thread costs more than most requests do, so one thread takes one
// after the other, and polls briefly before it sleeps. More threads join when a request turns out
// to be slow. RequestOrder says which may not run yet.
//
// If the system refuses another thread, the watcher thread takes requests itself. It runs those
// that a worker in AwaitOtherRequests may be waiting for, and defers the rest to the workers.
class RequestLoop {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  RequestLoop(fuse_session* session, IdleWork& idle_work);
  ~RequestLoop();

  // Starts the watcher and the first worker. After a failure the loop is stopped.
  Status Start() CFS_EXCLUDES(mutex_);

  // Returns once the file system is unmounted or Stop is called, and every request has ended.
  void Wait() CFS_EXCLUDES(mutex_);
  void Stop() CFS_EXCLUDES(mutex_);

  // Keeps the requests of the daemon's own `thread_id` out of last_activity. 0 means no thread.
  void SetInternalThread(pid_t thread_id) CFS_EXCLUDES(mutex_);
  // When a program last asked for more than free space.
  Instant last_activity() const CFS_EXCLUDES(mutex_);

  // Returns once the files that programs have closed so far have been saved, or that has failed.
  // `open` are the inodes that seem to be open for writing.
  void AwaitCloses(const std::vector<uint64_t>& open) CFS_EXCLUDES(mutex_);

  // A write calls this just before it answers.
  static void NoteAnswerToWrite();
  // The request that this thread is running.
  static std::string_view CurrentRequest();
  // Whether the loop that runs this thread is to end.
  static bool IsStopping();
  // Runs what takes long, or cannot end until further requests are answered, and makes sure that
  // they are.
  static void AwaitOtherRequests(absl::FunctionRef<void()> wait);

 private:
  struct Received {
    std::string_view request = {};  // Empty if there is none.
    bool was_waiting = false;       // It was already there.
    bool ends_loop = false;
  };
  // How a thread's last turn went, which decides its next.
  enum class Turn : uint8_t {
    kQuick,
    kSlow,      // A queue behind it is worth another thread.
    kRelieved,  // Another thread holds the next write to the same file, so this one parks.
    kLast,
  };

  void Work() CFS_EXCLUDES(mutex_);
  // Adds a thread when a period passes with no step and work may be waiting.
  void Watch() CFS_EXCLUDES(mutex_);
  Turn TakeRequest(fuse_buf& buffer, Turn previous) CFS_REQUIRES(mutex_);
  Received Receive(fuse_buf& buffer, bool may_wait) const;
  Turn Run(uint64_t number, std::string_view request) CFS_REQUIRES(mutex_);
  void TakeIdleStep() CFS_REQUIRES(mutex_);
  // Fails if none of the files can have a close on its way.
  bool SendMarker(const std::vector<uint64_t>& files) CFS_REQUIRES(mutex_);
  // Returns false if that takes a thread which the system refuses.
  bool WakeReceiver() CFS_REQUIRES(mutex_);
  Status AddThread(void (RequestLoop::*run)()) CFS_REQUIRES(mutex_);
  void RunRequestOnWatcher(fuse_buf& buffer) CFS_REQUIRES(mutex_);
  void StopLocked() CFS_REQUIRES(mutex_);

  fuse_session* const session_;
  IdleWork& idle_work_;
  const int stop_event_;
  const int deferred_event_;  // Wakes the receiver when `deferred_` grows.
  const bool may_spin_;

  mutable Mutex mutex_;
  CondVar receiver_needed_;  // A parked thread is needed.
  CondVar finished_;         // A request has ended.
  CondVar watch_;
  CondVar stopped_;
  RequestOrder order_ CFS_GUARDED_BY(mutex_);
  bool stopping_ CFS_GUARDED_BY(mutex_) = false;
  bool has_receiver_ CFS_GUARDED_BY(mutex_) = false;  // A thread is reading the kernel's queue.
  bool watcher_sleeps_ CFS_GUARDED_BY(mutex_) = false;
  bool takes_idle_step_ CFS_GUARDED_BY(mutex_) = false;
  uint64_t steps_ CFS_GUARDED_BY(mutex_) = 0;          // Requests begun and ended, and idle steps.
  size_t awaiting_others_ CFS_GUARDED_BY(mutex_) = 0;  // Not counted against the limit of threads.
  size_t held_back_ CFS_GUARDED_BY(mutex_) = 0;  // Threads whose write waits for an earlier one.
  size_t parked_ CFS_GUARDED_BY(mutex_) = 0;
  uint32_t last_syncer_ CFS_GUARDED_BY(mutex_) = 0;  // Who sent the latest FSYNC.
  pid_t internal_thread_ CFS_GUARDED_BY(mutex_) = 0;
  Instant last_activity_ CFS_GUARDED_BY(mutex_) = std::chrono::steady_clock::now();
  std::deque<RequestOrder::PutOff> deferred_ CFS_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
