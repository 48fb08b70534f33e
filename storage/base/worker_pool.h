#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"

namespace cipherfs {

// Runs jobs in the order given, on threads that start when they are first needed. The queue is
// bounded by its users, whose jobs each hold memory from the budget.
class WorkerPool {
 public:
  // Submit runs the job itself if `max_threads` is 0, which makes a run repeatable, or if the
  // system refuses the pool's first thread. So never call it with a lock that the job takes.
  explicit WorkerPool(size_t max_threads) : max_threads_(max_threads) {}
  ~WorkerPool();

  // Starts the first thread now, for jobs that must never run on the thread that submits them.
  Status StartFirstThread() CFS_EXCLUDES(mutex_);

  void Submit(std::move_only_function<void()> job) CFS_EXCLUDES(mutex_);
  // Returns once every job has finished and been destroyed.
  void Drain() CFS_EXCLUDES(mutex_);

 private:
  Status AddThread() CFS_REQUIRES(mutex_);
  void RunJob(std::move_only_function<void()> job) CFS_REQUIRES(mutex_);
  void Work() CFS_EXCLUDES(mutex_);

  const size_t max_threads_;
  Mutex mutex_;
  CondVar work_arrived_;
  CondVar drained_;
  std::deque<std::move_only_function<void()>> jobs_ CFS_GUARDED_BY(mutex_);
  size_t unfinished_ CFS_GUARDED_BY(mutex_) = 0;
  bool stopping_ CFS_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;  // Grows under mutex_.
};

}  // namespace cipherfs
