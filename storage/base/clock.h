#pragma once

#include <compare>
#include <cstdint>

namespace cipherfs {

// A POSIX time. Two fields, because programs set times that 64 bits of nanoseconds cannot hold.
struct Timestamp {
  static constexpr int64_t kNanosPerSecond = 1'000'000'000;

  int64_t seconds = 0;
  uint32_t nanos = 0;

  friend auto operator<=>(const Timestamp&, const Timestamp&) = default;
};

// The time since the system booted, including suspension. Setting the wall clock does not change
// it.
struct BootTime {
  uint64_t boot_id = 0;  // Readings with different ids are not comparable.
  int64_t nanos = 0;
};

class Clock {  // Thread-safe.
 public:
  virtual ~Clock() = default;
  // Wall time, which may jump either way.
  virtual Timestamp Now() = 0;
  // Nanoseconds since an arbitrary start; never goes back.
  virtual int64_t MonotonicNanos() = 0;
  virtual BootTime GetBootTime() { return {.nanos = MonotonicNanos()}; }
};

Clock& SystemClock();

}  // namespace cipherfs
