#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "storage/base/clock.h"
#include "vault/tree/rows.pb.h"
#include "vault/types.h"

namespace cipherfs {

// Dates that differ by no more than this are considered equal.
inline constexpr int64_t kClockToleranceNanos = 60 * Timestamp::kNanosPerSecond;

inline constexpr int64_t kMaxClampedNanos = (int64_t{1} << 62U) - 1;
// The skew of a clock that is behind by an unknown amount.
inline constexpr int64_t kUnknownSkewNanos = -kMaxClampedNanos;

// Nanoseconds since the epoch, clamped to [0, 2^62) so that a sum of two cannot overflow.
int64_t ToClampedNanos(uint64_t nanos);
int64_t ToClampedNanos(Timestamp time);

// A summary of consecutively applied records.
struct AppliedRecords {
  uint64_t count = 0;
  uint64_t min_id_time = std::numeric_limits<uint64_t>::max();
  int64_t max_wall_nanos = 0;
  // The record whose id is furthest ahead of its wall time.
  int64_t lagging_id_nanos = 0;
  int64_t lagging_wall_nanos = 0;
};

// Measures how long this device has had each record, without trusting any single wall clock
// reading. Within one boot only the boot clock counts. The wall time that passed across a reboot
// (a "gap") counts once the clock of a further boot agrees, and then at a limited rate.
// Not thread-safe: the Catalog's lock guards it.
class CorroboratedClock {
 public:
  CorroboratedClock(Clock& clock, std::string device_name)
      : clock_(clock), device_name_(std::move(device_name)) {}

  const std::string& device_name() const { return device_name_; }
  // The corrections of this device's clock that no record holds yet.
  const pb::ClockCorrectionState& corrections() const { return state_.corrections(); }
  void MoveConfirmedCorrections(pb::LogStart& record) {
    record.mutable_clock_corrections()->Swap(state_.mutable_corrections()->mutable_confirmed());
  }

  Timestamp ReadWallClock() const { return clock_.Now(); }
  bool is_started() const { return !state_.samples().empty(); }
  void Load(pb::ClockState state);
  // Starts without saved state. Ids up to `latest_id_time` count as having arrived now.
  // `last_use_id_time`, or 0, dates the vault's previous use, for GetWarning only.
  void Start(uint64_t last_use_id_time, uint64_t latest_id_time);
  // Records up to this id time may be older than GetMinimumAge says; see UnmeasuredAges.
  uint64_t last_unmeasured_id_time() const { return state_.last_unmeasured_id_time(); }
  // Serializes the state, and clears needs_saving().
  std::string Save();
  // True if measured time would be lost at the next reboot unless the state is saved.
  bool needs_saving() const { return needs_saving_; }

  // The functions below require is_started().

  // Reads the clocks. Returns the wall time minus the expected wall time, or 0 within tolerance.
  int64_t MeasureSkew() { return MeasureSkew(clock_.Now()); }
  int64_t MeasureSkew(Timestamp now);
  // Call after MeasureSkew and after applying `records`.
  void NoteArrival(const AppliedRecords& records, uint64_t latest_id_time);

  // These are as of the last MeasureSkew.
  // A lower bound on the real time since `record` was written, whatever any wall clock read.
  std::chrono::nanoseconds GetMinimumAge(RecordId record) const;
  // An upper bound on the true date of `record`, in nanoseconds, from the time of its arrival.
  int64_t GetLatestPossibleDate(RecordId record) const;
  int64_t wall_nanos() const { return wall_nanos_; }
  int64_t expected_wall_nanos() const { return state_.expected_wall_nanos(); }

  // A message for the user if this device's clock, or a recent writer's, looks wrong.
  std::optional<std::string> GetWarning();

 private:
  pb::ClockSample& AddSample(uint64_t id_time);
  void CancelGap(int64_t excess_nanos);
  void CreditGaps(int64_t uptime_nanos);
  void AdoptSkew(int64_t skew_nanos);
  void ThinSamples();
  int64_t GetNanosSinceArrival(RecordId record) const;

  Clock& clock_;
  const std::string device_name_;
  pb::ClockState state_;
  int64_t wall_nanos_ = 0;  // At the last MeasureSkew.
  bool needs_saving_ = false;
  std::optional<int64_t> sample_start_nanos_;  // When the last sample was added, by running time.
  int thinning_threshold_ = 0;
};

}  // namespace cipherfs
