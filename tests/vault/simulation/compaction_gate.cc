#include "tests/vault/simulation/compaction_gate.h"

#include <rocksdb/env.h>

#include <future>
#include <utility>

namespace cipherfs {

// A job that occupies the one thread for compactions.
struct CompactionGate::Blocker {
  static void Run(void* owned) {
    const std::unique_ptr<std::shared_ptr<Blocker>> self(
        static_cast<std::shared_ptr<Blocker>*>(owned));
    (*self)->started.set_value();
    (*self)->is_released.wait();
  }

  std::promise<void> started;
  std::promise<void> released;
  std::future<void> has_started = started.get_future();
  std::future<void> is_released = released.get_future();
};

CompactionGate::CompactionGate() {
  rocksdb::Env::Default()->SetBackgroundThreads(1, rocksdb::Env::LOW);
  Block();
}

CompactionGate::~CompactionGate() { blocker_->released.set_value(); }

void CompactionGate::RunWaiting() {
  while (rocksdb::Env::Default()->GetThreadPoolQueueLen(rocksdb::Env::LOW) > 0) Block();
}

void CompactionGate::Block() {
  const std::shared_ptr<Blocker> old = std::exchange(blocker_, std::make_shared<Blocker>());
  rocksdb::Env::Default()->Schedule(Blocker::Run, new std::shared_ptr(blocker_), rocksdb::Env::LOW);
  if (old) old->released.set_value();
  blocker_->has_started.wait();
}

}  // namespace cipherfs
