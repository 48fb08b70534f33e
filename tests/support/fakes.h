#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "storage/crypto/random.h"

namespace cipherfs {

// Stands still until it is advanced.
class FakeClock final : public Clock {
 public:
  Timestamp Now() override {
    const int64_t nanos = nanos_ + wall_offset_nanos_;
    return {.seconds = nanos / Timestamp::kNanosPerSecond,
            .nanos = static_cast<uint32_t>(nanos % Timestamp::kNanosPerSecond)};
  }
  int64_t MonotonicNanos() override { return nanos_; }
  BootTime GetBootTime() override { return {.boot_id = boot_id_, .nanos = nanos_ - boot_nanos_}; }

  void AdvanceSeconds(int64_t seconds) { nanos_ += seconds * Timestamp::kNanosPerSecond; }
  // Makes the wall clock wrong by `seconds`, or right again with 0.
  void SetWallOffsetSeconds(int64_t seconds) {
    wall_offset_nanos_ = seconds * Timestamp::kNanosPerSecond;
  }
  void Reboot() {
    ++boot_id_;
    boot_nanos_ = nanos_.load();
  }

 private:
  std::atomic<int64_t> nanos_ = 1'800'000'000 * Timestamp::kNanosPerSecond;  // 2027-01-15 08:00 UTC
  std::atomic<int64_t> wall_offset_nanos_ = 0;
  std::atomic<uint64_t> boot_id_ = 0;
  std::atomic<int64_t> boot_nanos_ = 0;
};

class SeededRandom final : public Random {
 public:
  explicit SeededRandom(uint64_t seed) : engine_(seed) {}

  void Fill(MutableBytes out) override {
    const MutexLock lock(mutex_);
    for (size_t at = 0; at < out.size(); at += sizeof(uint64_t)) {
      const uint64_t word = engine_();
      std::memcpy(&out[at], &word, std::min(sizeof(word), out.size() - at));
    }
  }
  std::string Bytes(size_t size) {
    std::string bytes(size, '\0');
    Fill(bytes);
    return bytes;
  }

 private:
  Mutex mutex_;
  std::mt19937_64 engine_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
