#pragma once

#include <sys/types.h>

#include <chrono>

namespace cipherfs {

// Tells whether any process has an inotify watch on a file system. The kernel does not tell a FUSE
// daemon, so this scans procfs, where it sees only the processes that it may inspect. Not
// thread-safe.
class WatchDetector {
 public:
  // Reuses its last result for 20 times as long as the scan took.
  bool IsWatched(dev_t device);

 private:
  bool is_watched_ = false;
  std::chrono::steady_clock::time_point expiry_;
};

}  // namespace cipherfs
