#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "vault/tree/corroborated_clock.h"

namespace cipherfs {

// The estimated true dates of records that were written with a wrong clock. Dates are nanoseconds
// since the epoch. docs/format.md gives the rules.
class DateCorrections {
 public:
  using DeviceNameLookup = absl::FunctionRef<const std::string&(LogId)>;

  // `runs` are sorted by first id. No record can be truly dated after `now_nanos`. With
  // `trusts_wall_clock`, this device's provisional clock corrections count too.
  static DateCorrections Compute(std::span<const pb::DateRun> runs, int64_t now_nanos,
                                 const CorroboratedClock& clock, bool trusts_wall_clock,
                                 DeviceNameLookup get_device_name);

  // Returns nullopt if `wall` needs no correction.
  std::optional<int64_t> FindCorrectedDate(RecordId id, Timestamp wall) const;
  // True if the record's corrected date is only an upper bound, and it may be `date` or earlier.
  bool MayPrecede(RecordId id, int64_t date) const;
  // The least id time of any corrected run that ends after `date`.
  std::optional<uint64_t> FindFirstIdTimeAfter(int64_t date) const;

 private:
  struct Correction {
    pb::DateRun run;
    int64_t skew_nanos = 0;                     // To subtract from the wall time.
    std::optional<int64_t> earliest_date = {};  // Set if the corrected date may be too late.
  };

  // A log's records up to `last_id_time` precede a clock correction, so none is after `max_date`.
  struct DateLimit {
    uint64_t last_id_time = 0;
    int64_t max_date = 0;
    int64_t jump_nanos = 0;
  };

  const Correction* FindCorrection(RecordId id) const;
  std::span<const DateLimit> GetDateLimits(LogId log) const;

  std::map<std::pair<LogId, uint64_t>, Correction> corrections_;  // By log and first id time.
  std::map<LogId, std::vector<DateLimit>> date_limits_;
};

}  // namespace cipherfs
