#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/time/civil_time.h>

#include <cstdint>
#include <optional>

namespace cipherfs {

// The rule --keep-daily for one path, whose versions it sees newest first. A version that looks
// misdated is kept without using up one of the days, so that it displaces no other.
class DailyRule {
 public:
  explicit DailyRule(uint64_t day_count = 0) : day_count_(day_count) {}

  bool KeepsVersion(absl::CivilDay day, bool is_dated_in_future) {
    if (is_exhausted_ || day_count_ == 0 || day == previous_day_) return false;
    const bool is_out_of_order = previous_day_ && day > *previous_day_;
    previous_day_ = day;
    if (is_dated_in_future || is_out_of_order || days_.contains(day)) return true;
    is_exhausted_ = days_.size() == day_count_;
    days_.insert(day);
    return !is_exhausted_;
  }

 private:
  uint64_t day_count_;
  absl::flat_hash_set<absl::CivilDay> days_;
  std::optional<absl::CivilDay> previous_day_;
  bool is_exhausted_ = false;
};

}  // namespace cipherfs
