#include "storage/base/worker_pool.h"

#include <algorithm>
#include <utility>

#include "storage/base/background_thread.h"
#include "storage/base/thread.h"

namespace cipherfs {

WorkerPool::~WorkerPool() {
  Drain();
  const MutexLock lock(mutex_);
  stopping_ = true;
  work_arrived_.NotifyAll();
}

Status WorkerPool::StartFirstThread() {
  const MutexLock lock(mutex_);
  return threads_.empty() ? AddThread() : Ok();
}

Status WorkerPool::AddThread() {
  CFS_ASSIGN_OR_RETURN(std::jthread thread, StartThread([this] { Work(); }));
  threads_.push_back(std::move(thread));
  return Ok();
}

void WorkerPool::RunJob(std::move_only_function<void()> job) {
  mutex_.Unlock();
  job();
  job = nullptr;
  mutex_.Lock();
  if (--unfinished_ == 0) drained_.NotifyAll();
}

void WorkerPool::Submit(std::move_only_function<void()> job) {
  if (max_threads_ == 0) {
    job();
    return;
  }
  {
    const MutexLock lock(mutex_);
    ++unfinished_;
    // After a failure the existing threads take the job, and the next Submit tries again.
    if (threads_.size() < std::min(unfinished_, max_threads_)) AddThread().IgnoreError();
    if (threads_.empty()) {
      RunJob(std::move(job));
      return;
    }
    jobs_.push_back(std::move(job));
  }
  work_arrived_.NotifyOne();
}

void WorkerPool::Drain() {
  const MutexLock lock(mutex_);
  while (unfinished_ > 0) drained_.Wait(mutex_);
}

void WorkerPool::Work() {
  MarkThreadAsBackground();
  const MutexLock lock(mutex_);
  while (true) {
    while (jobs_.empty() && !stopping_) work_arrived_.Wait(mutex_);
    if (jobs_.empty()) return;
    std::move_only_function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    RunJob(std::move(job));
  }
}

}  // namespace cipherfs
