#include "storage/base/clock.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <optional>
#include <string>

#include "storage/base/procfs.h"

namespace cipherfs {
namespace {

Timestamp ToTimestamp(const timespec& time) {
  return {.seconds = time.tv_sec, .nanos = static_cast<uint32_t>(time.tv_nsec)};
}

// Returns the time that the kernel gives a file that is modified now. No clock id exposes it: since
// Linux 6.13 it is the later of the coarse clock and the last fine-grained file timestamp.
std::optional<Timestamp> ReadFileClock() {
  static const int kProbeFile = memfd_create("cipherfs-clock", MFD_CLOEXEC);
  struct stat attributes{};
  if (futimens(kProbeFile, nullptr) != 0 || fstat(kProbeFile, &attributes) != 0)
    return std::nullopt;
  return ToTimestamp(attributes.st_mtim);
}

// Returns the first 64 bits of the kernel's boot id, or 0 if /proc is unreadable. With a constant
// id a reboot can go unnoticed, which only makes intervals look shorter.
uint64_t ReadShortBootId() {
  std::string text = ReadBootId();
  text.resize(std::min(text.size(), 2 * sizeof(uint64_t)));
  uint64_t boot_id = 0;
  std::from_chars(text.data(), text.data() + text.size(), boot_id, 16);
  return boot_id;
}

class KernelClock final : public Clock {
 public:
  // The kernel timestamps writes and the daemon timestamps creations. Both must use one clock, or a
  // later file can get an earlier mtime.
  Timestamp Now() override {
    const std::optional<Timestamp> file_time = ReadFileClock();
    timespec now{};
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    const Timestamp coarse_time = ToTimestamp(now);
    // The file clock leads by a few ticks at most, unless the wall clock was just set back.
    const Timestamp limit{.seconds = coarse_time.seconds + 1, .nanos = coarse_time.nanos};
    return file_time > coarse_time && file_time < limit ? *file_time : coarse_time;
  }

  BootTime GetBootTime() override {
    static const uint64_t kBootId = ReadShortBootId();
    timespec now{};
    clock_gettime(CLOCK_BOOTTIME, &now);
    return {.boot_id = kBootId, .nanos = (now.tv_sec * Timestamp::kNanosPerSecond) + now.tv_nsec};
  }

  int64_t MonotonicNanos() override {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * Timestamp::kNanosPerSecond) + now.tv_nsec;
  }
};

}  // namespace

Clock& SystemClock() {
  static KernelClock clock;
  return clock;
}

}  // namespace cipherfs
