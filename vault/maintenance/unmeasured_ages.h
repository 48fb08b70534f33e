#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "storage/base/status.h"
#include "vault/tree/tree.h"

namespace cipherfs {

// Lower bounds on the ages that records already had when this device started to measure time, as
// after an upgrade or the loss of the index.
//
// A record's own date is no evidence. A period with a wrong clock adds one false interval between a
// device's consecutive records: at its start if the clock was ahead, at its end if it was behind.
// So the age is the time that the same device's later records span, less their longest interval.
// Other devices' records may be concurrent, and file times come from the same clock as the dates.
class UnmeasuredAges {
 public:
  // Uses the ids up to `last_id_time`, and takes any after `now_nanos` for `now_nanos`.
  static StatusOr<UnmeasuredAges> Compute(const Tree& tree, uint64_t last_id_time,
                                          int64_t now_nanos);

  // Returns zero if no later record of the same device corroborates an age.
  std::chrono::nanoseconds GetMinimumAge(RecordId record) const;

 private:
  // By id time: the age of a device's records with that or a smaller id time.
  using AgeTable = std::map<uint64_t, std::chrono::nanoseconds>;

  std::vector<AgeTable> age_tables_;  // One for each device.
  std::map<LogId, size_t> table_indexes_;
};

}  // namespace cipherfs
