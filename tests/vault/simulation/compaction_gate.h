#pragma once

#include <memory>

namespace cipherfs {

// RocksDB compacts on a thread of its own, where it would race for a vault's seeded randomness and
// for the disk step at which a fault strikes. While this lives, compactions wait for RunWaiting.
// That must come before an index has taken 20 writes, or RocksDB stalls. Only one may exist.
class CompactionGate {
 public:
  CompactionGate();
  ~CompactionGate();
  CompactionGate(const CompactionGate&) = delete;
  CompactionGate& operator=(const CompactionGate&) = delete;

  // Returns when none is left.
  void RunWaiting();

 private:
  struct Blocker;

  // Puts a new blocker behind the waiting jobs, and lets those run.
  void Block();

  std::shared_ptr<Blocker> blocker_;
};

}  // namespace cipherfs
