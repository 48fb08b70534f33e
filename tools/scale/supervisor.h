#pragma once

#include <sys/types.h>

#include <fstream>
#include <functional>
#include <list>
#include <string>

#include "tools/scale/disk_use.h"
#include "tools/system/descriptor.h"

namespace cipherfs::scale {

// What is run in a process of its own, so that its time and memory are its alone.
using Work = std::function<StatusOr<Json>()>;

inline Work Doing(std::function<Status()> work) {
  return [work = std::move(work)]() -> StatusOr<Json> {
    CFS_RETURN_IF_ERROR(work());
    return Json();
  };
}

// What one such process did. Memory is the peak, in bytes.
struct Report {
  std::string name;
  std::string started_utc;
  double started_monotonic = 0;
  double seconds = 0;
  double cpu_seconds = 0;
  int exit_code = 0;         // 128 plus the signal, if one ended it.
  uint64_t sampled_rss = 0;  // With its descendants'.
  uint64_t high_water = 0;   // The kernel's mark.
  uint64_t heap = 0;         // 0 if it was killed.
  uint64_t swap = 0;
  Status status = {};
  Json result = {};

  Json ToJson() const;
};

// Does the work in this process while sampling its heap, tells its supervisor, and exits.
[[noreturn]] void WorkAndExit(const Work& work);

// Forks processes and samples them. Its own process must have no other thread.
class Supervisor {
 public:
  // Since ResetPeaks, over all the processes at once.
  struct Peaks {
    uint64_t rss = 0;
    uint64_t temporary_bytes = 0;
  };

  // Each sample becomes a line of `samples`. Temporary files are looked for in `watched`.
  Supervisor(const Path& samples, Path watched);
  // Kills what still runs.
  ~Supervisor();

  // It is killed once it has run for `limit` seconds.
  StatusOr<pid_t> Start(const std::string& name, const Work& work, double limit);
  // Samples until `is_done`, or the end of `process`.
  void Watch(pid_t process, const std::function<bool()>& is_done);
  Report Await(pid_t process);
  // Start and Await. Whether the work failed is in the report.
  StatusOr<Report> Run(const std::string& name, const Work& work, double limit);
  const Peaks& peaks() const { return peaks_; }
  void ResetPeaks();

 private:
  struct Child {
    pid_t pid = 0;
    Descriptor output;  // Closed once it has ended.
    Report report;
    double limit = 0;
    std::string text = {};
  };

  void Sample();
  static void ReadFrom(Child& child);

  std::ofstream samples_;
  const Path watched_;
  std::list<Child> children_;
  Peaks peaks_;
  TemporaryBytes temporary_{watched_};
};

}  // namespace cipherfs::scale
