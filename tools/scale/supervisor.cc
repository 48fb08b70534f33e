#include "tools/scale/supervisor.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <malloc.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "storage/base/memory_budget.h"
#include "tools/daemon/stop_watcher.h"
#include "tools/system/child_process.h"

namespace cipherfs::scale {
namespace {

constexpr std::chrono::milliseconds kSamplePeriod{50};

double SecondsOf(timeval time) { return absl::ToDoubleSeconds(absl::DurationFromTimeval(time)); }

// What every thread and library has from malloc, and the buffers that are mapped apart from it.
uint64_t LiveHeap() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd + MemoryBudget::mapped_bytes();
}

struct Resident {
  uint64_t rss = 0;
  uint64_t swap = 0;
};

void AddProcessTree(pid_t process, Resident& sum) {
  const std::string directory = absl::StrCat("/proc/", process);
  std::ifstream status(directory + "/status");
  for (std::string line; std::getline(status, line);) {
    const auto bytes = [&] { return std::stoull(line.substr(line.find(':') + 1)) * kKiB; };
    if (line.starts_with("VmRSS:")) sum.rss += bytes();
    if (line.starts_with("VmSwap:")) sum.swap += bytes();
  }
  std::ifstream children(absl::StrCat(directory, "/task/", process, "/children"));
  for (pid_t child = 0; children >> child;) AddProcessTree(child, sum);
}

}  // namespace

Json Report::ToJson() const {
  Json json = {{"name", name},
               {"started_utc", started_utc},
               {"started_monotonic", started_monotonic},
               {"seconds", seconds},
               {"cpu_seconds", cpu_seconds},
               {"exit_code", exit_code},
               {"sampled_rss_bytes", sampled_rss},
               {"high_water_bytes", high_water},
               {"heap_bytes", heap},
               {"swap_bytes", swap},
               {"result", result}};
  if (!status.ok()) json["error"] = MessageOf(status);
  return json;
}

void WorkAndExit(const Work& work) {
  std::atomic<uint64_t> heap = 0;
  std::thread([&] {
    BlockStopSignals();  // They are for the work.

    for (;; std::this_thread::sleep_for(kSamplePeriod)) heap = std::max(heap.load(), LiveHeap());
  }).detach();
  StatusOr<Json> result;
  try {
    result = work();
  } catch (const std::exception& error) {
    result = Wrong(error.what());
  }
  const Json told = {{"heap", std::max(heap.load(), LiveHeap())},
                     {"error", MessageOf(result.status())},
                     {"result", result.value_or(Json())}};
  const std::string text = told.dump(-1, ' ', false, Json::error_handler_t::replace);
  _exit(WriteAll(STDOUT_FILENO, text, "the report").ok() && result.ok() ? 0 : 1);
}

Supervisor::Supervisor(const Path& samples, Path watched)
    : samples_(samples), watched_(std::move(watched)) {
  samples_ << "monotonic_seconds,process,rss_bytes,swap_bytes\n" << std::fixed;
}

Supervisor::~Supervisor() {
  for (const Child& child : children_) {
    if (child.output.is_open()) kill(child.pid, SIGKILL);
  }
  for (const Child& child : children_) {
    if (child.output.is_open()) waitpid(child.pid, nullptr, 0);
  }
}

StatusOr<pid_t> Supervisor::Start(const std::string& name, const Work& work, double limit) {
  CFS_ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  Child child{.output = std::move(pipe.reader),
              .report = {.name = name,
                         .started_utc = absl::FormatTime(absl::Now(), absl::UTCTimeZone()),
                         .started_monotonic = MonotonicSeconds()},
              .limit = limit};
  child.pid = fork();
  if (child.pid < 0) return SystemError(errno, "cannot start a process");
  if (child.pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(pipe.writer.get(), STDOUT_FILENO);
    WorkAndExit(work);
  }
  return children_.emplace_back(std::move(child)).pid;
}

void Supervisor::Watch(pid_t process, const std::function<bool()>& is_done) {
  const Child& awaited = *std::ranges::find(children_, process, &Child::pid);
  while (awaited.output.is_open() && !is_done()) {
    Sample();
    std::vector<pollfd> events;
    events.reserve(children_.size());
    for (const Child& child : children_)
      events.push_back({.fd = child.output.get(), .events = POLLIN});
    poll(events.data(), events.size(), kSamplePeriod.count());
    for (auto event = events.begin(); Child& child : children_) {
      if ((event++)->revents != 0) ReadFrom(child);
    }
  }
}

Report Supervisor::Await(pid_t process) {
  Watch(process, [] { return false; });
  const auto child = std::ranges::find(children_, process, &Child::pid);
  Report report = std::move(child->report);
  children_.erase(child);
  return report;
}

StatusOr<Report> Supervisor::Run(const std::string& name, const Work& work, double limit) {
  CFS_ASSIGN_OR_RETURN(const pid_t process, Start(name, work, limit));
  return Await(process);
}

void Supervisor::ResetPeaks() {
  peaks_ = {};
  temporary_ = TemporaryBytes(watched_);
}

void Supervisor::Sample() {
  const double now = MonotonicSeconds();
  uint64_t total = 0;
  for (Child& child : children_) {
    if (!child.output.is_open()) continue;
    if (now - child.report.started_monotonic > child.limit) {
      child.report.status = Wrong(absl::StrCat("it was stopped after ", child.limit, " s"));
      kill(child.pid, SIGKILL);
    }
    Resident resident;
    AddProcessTree(child.pid, resident);
    child.report.sampled_rss = std::max(child.report.sampled_rss, resident.rss);
    child.report.swap = std::max(child.report.swap, resident.swap);
    total += resident.rss;
    samples_ << now << ',' << child.report.name << ',' << resident.rss << ',' << resident.swap
             << '\n';
  }
  peaks_.rss = std::max(peaks_.rss, total);
  constexpr size_t kEntriesPerSample = 200;  // Under a millisecond, however many packs there are.
  peaks_.temporary_bytes = std::max(peaks_.temporary_bytes, temporary_.Count(kEntriesPerSample));
}

void Supervisor::ReadFrom(Child& child) {
  std::array<char, 4 * kKiB> buffer{};
  const size_t size = ReadSome(child.output.get(), buffer, "a report").value_or(0);
  child.text.append(buffer.data(), size);
  if (size > 0) return;

  int result = 0;
  rusage usage{};
  wait4(child.pid, &result, 0, &usage);
  child.output = Descriptor();
  Report& report = child.report;
  report.seconds = MonotonicSeconds() - report.started_monotonic;
  report.cpu_seconds = SecondsOf(usage.ru_utime) + SecondsOf(usage.ru_stime);
  report.exit_code = ShellExitCode(result);
  report.high_water = usage.ru_maxrss * kKiB;
  const Json told = Json::parse(child.text, nullptr, false);
  if (told.is_discarded()) {
    report.status.Update(Wrong(absl::StrCat("it ended with code ", report.exit_code)));
    return;
  }
  report.heap = told.at("heap");
  report.result = told.at("result");
  if (report.exit_code != 0) report.status.Update(Wrong(told.at("error")));
}

}  // namespace cipherfs::scale
