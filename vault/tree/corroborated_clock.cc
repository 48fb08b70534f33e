#include "vault/tree/corroborated_clock.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "vault/text/times.h"
#include "vault/tree/clock_corrections.h"
#include "vault/tree/proto_types.h"

namespace cipherfs {
namespace {

constexpr int64_t ToNanoCount(std::chrono::nanoseconds duration) { return duration.count(); }

// Marks a reboot after which the clock is behind, so that the time switched off is unknown.
constexpr int64_t kUnknownGapNanos = -1;
// Records that arrive within this interval share a sample.
constexpr int64_t kSampleIntervalNanos = ToNanoCount(std::chrono::milliseconds(100));
// Thinning underestimates an age by at most this fraction of it.
constexpr int64_t kAgeErrorDivisor = 16;
// Each unit of uptime credits this many units of every confirmed gap.
constexpr int64_t kGapCreditRate = 24;
// The least uptime that a boot counts as, for vaults that are only opened right after booting.
constexpr int64_t kMinBootUptimeNanos = ToNanoCount(std::chrono::hours(1));
constexpr int64_t kMaxUptimeStepNanos = ToNanoCount(std::chrono::years(1));
// A skew that lasts for this much uptime is taken for a correction of the clock.
constexpr int64_t kSkewAdoptionNanos = ToNanoCount(std::chrono::days(1));
constexpr int64_t kSaveIntervalNanos = ToNanoCount(std::chrono::hours(1));

constexpr int64_t kWarningSkewNanos = ToNanoCount(std::chrono::minutes(10));
constexpr int64_t kWarningGapNanos = ToNanoCount(std::chrono::days(90));
constexpr int64_t kWarningLifetimeNanos = ToNanoCount(std::chrono::days(7));

std::string FormatNanosAsUtc(int64_t nanos) {
  return FormatUtc({.seconds = nanos / Timestamp::kNanosPerSecond});
}

bool HasUnconfirmedGap(const pb::ClockSample& sample) {
  return sample.gap_nanos() != 0 && !sample.is_gap_confirmed();
}

}  // namespace

int64_t ToClampedNanos(uint64_t nanos) {
  return static_cast<int64_t>(std::min<uint64_t>(nanos, kMaxClampedNanos));
}

int64_t ToClampedNanos(Timestamp time) { return ToClampedNanos(NanosOf(time)); }

void CorroboratedClock::Load(pb::ClockState state) { state_ = std::move(state); }

void CorroboratedClock::Start(uint64_t last_use_id_time, uint64_t latest_id_time) {
  const BootTime boot = clock_.GetBootTime();
  wall_nanos_ = ToClampedNanos(clock_.Now());
  state_.set_boot_id(boot.boot_id);
  state_.set_boot_nanos(boot.nanos);
  int64_t last_use_nanos = ToClampedNanos(last_use_id_time);
  if (last_use_nanos == 0 || wall_nanos_ - last_use_nanos <= kWarningSkewNanos)
    last_use_nanos = wall_nanos_;
  state_.set_last_unmeasured_id_time(latest_id_time);
  state_.set_expected_wall_nanos(last_use_nanos);
  // No record precedes this sample, so its gap adds to no age.
  AddSample(0).set_gap_nanos(wall_nanos_ - last_use_nanos);
  state_.set_expected_wall_nanos(wall_nanos_);
  AddSample(latest_id_time);
  NoteArrival({.max_wall_nanos = ToClampedNanos(latest_id_time)}, latest_id_time);
  needs_saving_ = true;
}

std::string CorroboratedClock::Save() {
  needs_saving_ = false;
  state_.set_saved_running_nanos(state_.running_nanos());
  return state_.SerializeAsString();
}

int64_t CorroboratedClock::MeasureSkew(Timestamp now) {
  const BootTime boot = clock_.GetBootTime();
  wall_nanos_ = ToClampedNanos(now);
  const bool has_rebooted = boot.boot_id != state_.boot_id() || boot.nanos < state_.boot_nanos();
  const int64_t running_nanos = has_rebooted ? 0 : boot.nanos - state_.boot_nanos();
  state_.set_boot_id(boot.boot_id);
  state_.set_boot_nanos(boot.nanos);
  state_.set_running_nanos(state_.running_nanos() + running_nanos);
  state_.set_expected_wall_nanos(state_.expected_wall_nanos() + running_nanos);

  const auto get_skew = [&] { return wall_nanos_ - state_.expected_wall_nanos(); };
  const int64_t adopted_nanos = state_.adopted_skew_nanos();
  if (adopted_nanos != 0 && std::abs(get_skew() + adopted_nanos) <= kClockToleranceNanos) {
    AdoptSkew(get_skew());  // The adopted jump was an error, and has been undone.
    state_.clear_adopted_skew_nanos();
  }
  if (get_skew() < -kClockToleranceNanos) CancelGap(-get_skew());

  int64_t uptime_nanos = running_nanos;
  if (has_rebooted) {
    // After a move to another host, its uptime may exceed the time since the last reading.
    uptime_nanos = std::max(std::min(boot.nanos, get_skew()), kMinBootUptimeNanos);
    needs_saving_ = true;
  }
  if (has_rebooted && get_skew() >= -kClockToleranceNanos) {
    for (pb::ClockSample& sample : *state_.mutable_samples()) {
      sample.set_is_gap_confirmed(sample.gap_nanos() > 0);
    }
    if (get_skew() > 0) AddSample(state_.samples().rbegin()->id_time()).set_gap_nanos(get_skew());
    state_.set_expected_wall_nanos(wall_nanos_);
  } else if (has_rebooted) {
    AddSample(state_.samples().rbegin()->id_time()).set_gap_nanos(kUnknownGapNanos);
  }

  const int64_t skew_nanos = get_skew();
  needs_saving_ |= UpdateClockCorrections({.wall_nanos = wall_nanos_,
                                           .running_nanos = running_nanos,
                                           .has_rebooted = has_rebooted,
                                           .skew_nanos = skew_nanos,
                                           .latest_id_time = state_.samples().rbegin()->id_time()},
                                          *state_.mutable_corrections());
  bool has_unknown_gap = false;
  if (has_rebooted || state_.has_skewed_uptime_nanos()) {
    for (pb::ClockSample& sample : *state_.mutable_samples()) {
      if (sample.gap_nanos() >= 0) continue;
      has_unknown_gap = skew_nanos < -kClockToleranceNanos;
      if (!has_unknown_gap) sample.clear_gap_nanos();
    }
  }
  if (std::abs(skew_nanos) <= kClockToleranceNanos) {
    state_.set_expected_wall_nanos(wall_nanos_);
    state_.clear_skewed_uptime_nanos();
    CreditGaps(uptime_nanos);
    return 0;
  }
  // The uptime before the first skewed reading is no evidence for the skew.
  const bool was_skewed = state_.has_skewed_uptime_nanos();
  state_.set_skewed_uptime_nanos(was_skewed ? state_.skewed_uptime_nanos() + uptime_nanos : 0);
  needs_saving_ |= !was_skewed;
  if (state_.skewed_uptime_nanos() < kSkewAdoptionNanos) {
    return has_unknown_gap ? kUnknownSkewNanos : skew_nanos;
  }
  AdoptSkew(skew_nanos);
  return 0;
}

pb::ClockSample& CorroboratedClock::AddSample(uint64_t id_time) {
  if (state_.samples_size() >= thinning_threshold_) ThinSamples();
  pb::ClockSample& sample = *state_.add_samples();
  sample.set_id_time(id_time);
  sample.set_running_nanos(state_.running_nanos());
  sample.set_wall_nanos(state_.expected_wall_nanos());
  sample_start_nanos_.reset();
  return sample;
}

// A clock that falls back by no more than a pending gap was ahead when that gap was measured.
void CorroboratedClock::CancelGap(int64_t excess_nanos) {
  auto& samples = *state_.mutable_samples();
  const auto sample = std::find_if(samples.rbegin(), samples.rend(), [&](const auto& candidate) {
    return candidate.gap_nanos() + kClockToleranceNanos >= excess_nanos;
  });
  if (sample == samples.rend()) return;
  sample->set_gap_nanos(std::max<int64_t>(sample->gap_nanos() - excess_nanos, 0));
  for (auto later = samples.rbegin(); later != sample; ++later) {
    later->set_wall_nanos(later->wall_nanos() - excess_nanos);
  }
  state_.set_expected_wall_nanos(wall_nanos_);
  needs_saving_ = true;
}

void CorroboratedClock::CreditGaps(int64_t uptime_nanos) {
  state_.set_uncredited_uptime_nanos(state_.uncredited_uptime_nanos() + uptime_nanos);
  if (state_.uncredited_uptime_nanos() < kClockToleranceNanos) return;
  const int64_t limit_nanos =
      kGapCreditRate * std::min(state_.uncredited_uptime_nanos(), kMaxUptimeStepNanos);
  state_.clear_uncredited_uptime_nanos();
  int64_t total_nanos = 0;  // Of the gaps after the sample.
  for (pb::ClockSample& sample : std::views::reverse(*state_.mutable_samples())) {
    if (sample.is_gap_confirmed()) {
      const int64_t remaining_nanos = sample.gap_nanos() - sample.gap_credit_nanos();
      const int64_t credit_nanos = std::clamp<int64_t>(remaining_nanos, 0, limit_nanos);
      total_nanos += credit_nanos;
      sample.set_gap_credit_nanos(sample.gap_credit_nanos() + credit_nanos);
      if (remaining_nanos <= limit_nanos) {
        sample.clear_gap_nanos();
        sample.clear_gap_credit_nanos();
        sample.clear_is_gap_confirmed();
      }
    }
    sample.set_total_credit_nanos(sample.total_credit_nanos() + total_nanos);
  }
  needs_saving_ |=
      total_nanos > 0 && state_.running_nanos() - state_.saved_running_nanos() > kSaveIntervalNanos;
}

// Moves the expected wall time without adding to any age.
void CorroboratedClock::AdoptSkew(int64_t skew_nanos) {
  for (pb::ClockSample& sample : *state_.mutable_samples()) {
    sample.set_wall_nanos(sample.wall_nanos() + skew_nanos);
    if (sample.gap_nanos() < 0) sample.clear_gap_nanos();
  }
  state_.set_expected_wall_nanos(wall_nanos_);
  state_.set_adopted_skew_nanos(skew_nanos);
  state_.clear_skewed_uptime_nanos();
  needs_saving_ = true;
}

// A removed sample's records count from the next sample, and its gap follows the previous one.
// Both only lower ages. The sample count stays logarithmic in the vault's age.
void CorroboratedClock::ThinSamples() {
  constexpr int kSamplesBetweenThinnings = 64;
  auto& samples = *state_.mutable_samples();
  int kept_count = std::min(samples.size(), 1);
  for (int index = 1; index < samples.size(); ++index) {
    pb::ClockSample& previous = samples[kept_count - 1];
    const pb::ClockSample& sample = samples[index];
    const bool is_redundant =
        index + 1 < samples.size() && !HasUnconfirmedGap(previous) && !HasUnconfirmedGap(sample) &&
        samples[index + 1].wall_nanos() - previous.wall_nanos() <=
            (state_.expected_wall_nanos() - samples[index + 1].wall_nanos()) / kAgeErrorDivisor;
    if (!is_redundant) {
      samples.SwapElements(kept_count++, index);
      continue;
    }
    previous.set_gap_nanos(previous.gap_nanos() + sample.gap_nanos());
    previous.set_gap_credit_nanos(previous.gap_credit_nanos() + sample.gap_credit_nanos());
    previous.set_is_gap_confirmed(previous.gap_nanos() > 0);
  }
  samples.DeleteSubrange(kept_count, samples.size() - kept_count);
  thinning_threshold_ = kept_count + kSamplesBetweenThinnings;
}

void CorroboratedClock::NoteArrival(const AppliedRecords& records, uint64_t latest_id_time) {
  const int64_t limit_nanos = state_.expected_wall_nanos() + kWarningSkewNanos;
  const bool is_ahead = records.max_wall_nanos > limit_nanos;
  // If the id is itself in the future, the lag only shows that an earlier record was misdated.
  const bool is_behind = records.lagging_id_nanos <= limit_nanos &&
                         records.lagging_id_nanos - records.lagging_wall_nanos > kWarningSkewNanos;
  if (is_ahead || is_behind) {
    state_.set_misdated_wall_nanos(is_ahead ? records.max_wall_nanos : records.lagging_wall_nanos);
    state_.set_misdated_arrival_nanos(state_.expected_wall_nanos());
    state_.set_is_misdated_ahead(is_ahead);
  }
  if (records.count == 0) return;
  if (records.min_id_time <= state_.last_unmeasured_id_time())
    state_.set_last_unmeasured_id_time(std::max<uint64_t>(records.min_id_time, 1) - 1);
  // A sample asserts that all ids up to its own had arrived, which an older id disproves.
  for (pb::ClockSample& sample : std::views::reverse(*state_.mutable_samples())) {
    if (sample.id_time() < records.min_id_time) break;
    sample.set_id_time(std::max<uint64_t>(records.min_id_time, 1) - 1);
  }
  if (sample_start_nanos_ && state_.running_nanos() - *sample_start_nanos_ < kSampleIntervalNanos) {
    pb::ClockSample& sample = *state_.mutable_samples()->rbegin();
    sample.set_id_time(latest_id_time);
    sample.set_running_nanos(state_.running_nanos());
    sample.set_wall_nanos(state_.expected_wall_nanos());
    return;
  }
  AddSample(latest_id_time);
  sample_start_nanos_ = state_.running_nanos();
}

int64_t CorroboratedClock::GetNanosSinceArrival(RecordId record) const {
  const auto sample = std::partition_point(
      state_.samples().begin(), state_.samples().end(),
      [&](const auto& candidate) { return candidate.id_time() < record.time; });
  if (sample == state_.samples().end()) return 0;
  const int64_t running_nanos = state_.running_nanos() - sample->running_nanos();
  // The wall clock can only lower the credit, which undoes that of a gap found to be wrong.
  return running_nanos + std::clamp<int64_t>(wall_nanos_ - sample->wall_nanos() - running_nanos, 0,
                                             sample->total_credit_nanos());
}

std::chrono::nanoseconds CorroboratedClock::GetMinimumAge(RecordId record) const {
  return std::chrono::nanoseconds(GetNanosSinceArrival(record));
}

int64_t CorroboratedClock::GetLatestPossibleDate(RecordId record) const {
  const int64_t age_nanos = GetNanosSinceArrival(record);
  return std::max(wall_nanos_, state_.expected_wall_nanos()) - age_nanos;
}

std::optional<std::string> CorroboratedClock::GetWarning() {
  const int64_t skew_nanos = MeasureSkew();
  const std::string reading = "this device's clock reads " + FormatNanosAsUtc(wall_nanos_);
  if (std::abs(skew_nanos) > kWarningSkewNanos) {
    return reading + ", but " + FormatNanosAsUtc(state_.expected_wall_nanos()) +
           " was expected from its earlier readings; check the system time";
  }
  const int64_t misdated_nanos = state_.misdated_wall_nanos();
  if (misdated_nanos != 0 &&
      state_.expected_wall_nanos() - state_.misdated_arrival_nanos() < kWarningLifetimeNanos &&
      (!state_.is_misdated_ahead() || misdated_nanos > wall_nanos_ + kWarningSkewNanos)) {
    return reading + ", but a recent change is dated " + FormatNanosAsUtc(misdated_nanos) +
           "; check the clock of each device";
  }
  for (const pb::ClockSample& sample : state_.samples()) {
    if (!HasUnconfirmedGap(sample) || sample.gap_nanos() <= kWarningGapNanos ||
        state_.running_nanos() - sample.running_nanos() >= kSkewAdoptionNanos) {
      continue;
    }
    return reading + ", but the vault's previous use was at " +
           FormatNanosAsUtc(sample.wall_nanos()) + "; check the system time";
  }
  return std::nullopt;
}

}  // namespace cipherfs
