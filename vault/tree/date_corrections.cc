#include "vault/tree/date_corrections.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <ranges>
#include <set>
#include <vector>

#include "vault/tree/clock_corrections.h"

namespace cipherfs {
namespace {

// How a run relates to the corrections of its device's clock.
struct RunEvidence {
  bool is_ahead = false;      // Some of its dates are later than a correction that followed them.
  bool is_corrected = false;  // Its dates are from the corrected clock, whatever its skew says.
};

struct DeviceClockCorrection {
  std::string device_name;
  pb::ClockCorrection correction;
};

std::vector<DeviceClockCorrection> ListClockCorrections(
    std::span<const pb::DateRun> runs, const CorroboratedClock& clock, bool includes_provisional,
    DateCorrections::DeviceNameLookup get_device_name) {
  std::vector<DeviceClockCorrection> result;
  const auto add_all = [&](const std::string& device_name, const auto& corrections) {
    for (const pb::ClockCorrection& correction : corrections) {
      // Another device's values must not overflow the arithmetic.
      const auto [min_value, max_value] =
          std::minmax({correction.wall_nanos(), correction.jump_nanos()});
      if (min_value >= 0 && max_value <= kMaxClampedNanos)
        result.push_back({device_name, correction});
    }
  };
  for (const pb::DateRun& run : runs) {
    if (run.clock_corrections_size() > 0)
      add_all(get_device_name(run.log()), run.clock_corrections());
  }
  add_all(clock.device_name(), clock.corrections().confirmed());
  if (includes_provisional) add_all(clock.device_name(), clock.corrections().provisional());
  return result;
}

bool AreIdsAhead(const pb::DateRun& run) {
  return ToClampedNanos(run.first_id_time()) > run.min_wall_nanos() + kClockToleranceNanos;
}

// True if `run` follows `correction`, and its skew or its ids still show that jump and no other.
bool UsesCorrectedClock(const pb::DateRun& run, const pb::ClockCorrection& correction) {
  if (run.first_id_time() <= correction.last_id_time() ||
      run.min_wall_nanos() + kClockToleranceNanos < correction.min_wall_nanos() ||
      (run.min_wall_nanos() - correction.wall_nanos()) / 2 > GetConfirmationNanos(correction)) {
    return false;
  }
  if (run.skew_nanos() == 0) return AreIdsAhead(run);
  if (correction.clock_skew_nanos() >= -kClockToleranceNanos) return false;
  return run.skew_nanos() == kUnknownSkewNanos ||
         (correction.clock_skew_nanos() >= run.skew_nanos() - kClockToleranceNanos &&
          correction.clock_skew_nanos() <= run.skew_nanos() + kClockToleranceNanos);
}

// Decides which runs are misdated, in one pass in id order.
class RunClassifier {
 public:
  enum class Verdict : uint8_t { kCorrect, kKnownSkew, kUnknownSkew };
  struct Result {
    Verdict verdict = Verdict::kCorrect;
    int64_t earliest_date = 0;  // The date of a correctly dated predecessor.
  };

  RunClassifier(std::span<const pb::DateRun> runs, std::span<const RunEvidence> evidence,
                int64_t now_nanos, const CorroboratedClock& clock)
      : runs_(runs),
        evidence_(evidence),
        now_nanos_(now_nanos),
        clock_(clock),
        results_(runs.size()) {}

  std::vector<Result> ClassifyAll() && {
    for (size_t index = 0; index < runs_.size(); ++index) ClassifyRun(index);
    return std::move(results_);
  }

 private:
  void ClassifyRun(size_t index) {
    const pb::DateRun& run = runs_[index];
    const RunEvidence evidence = evidence_[index];
    if ((run.skew_nanos() < 0 && !evidence.is_corrected && IsSkewPlausible(run)) ||
        run.min_wall_nanos() > GetLatestDate(run) + kClockToleranceNanos) {
      MarkMisdated(index);
      return;
    }
    if (evidence.is_corrected) return;
    const auto conflicts = std::ranges::partition_point(leaders_, [&](size_t leader) {
      return runs_[leader].min_wall_nanos() <= run.min_wall_nanos() + kClockToleranceNanos;
    });
    if (conflicts != leaders_.end()) {
      if (!AreLeadersAhead(index, *conflicts, static_cast<size_t>(leaders_.end() - conflicts))) {
        MarkMisdated(index);
        return;
      }
      const std::vector<size_t> misdated(conflicts, leaders_.end());
      leaders_.erase(conflicts, leaders_.end());
      for (const size_t leader : misdated) MarkMisdated(leader);
    }
    // While ids run ahead of the clocks, id order says nothing about concurrent runs' dates.
    if (run.skew_nanos() > 0 || (!AreIdsAhead(run) && !evidence.is_ahead))
      leaders_.push_back(index);
  }

  // The run at `index` is dated before `leader_count` leaders, starting with `first_leader`.
  // Returns true if those were ahead, and false if this run was behind.
  bool AreLeadersAhead(size_t index, size_t first_leader, size_t leader_count) const {
    constexpr size_t kMaxVoters = 1024;
    const pb::DateRun& leader = runs_[first_leader];
    if (leader.skew_nanos() > 0 && leader.min_wall_nanos() - leader.skew_nanos() <=
                                       runs_[index].min_wall_nanos() + kClockToleranceNanos) {
      return true;
    }
    if (first_leader == 0 || leader_count >= kMaxVoters) return false;
    const auto vote_count = std::ranges::count_if(
        runs_.subspan(index) | std::views::take(kMaxVoters), [&](const pb::DateRun& voter) {
          return voter.skew_nanos() >= 0 &&
                 voter.min_wall_nanos() + kClockToleranceNanos < leader.min_wall_nanos();
        });
    return std::cmp_greater(vote_count, leader_count);
  }

  int64_t GetLatestDate(const pb::DateRun& run) const {
    return std::min(now_nanos_, clock_.GetLatestPossibleDate({run.first_id_time(), run.log()}));
  }

  int64_t GetEarliestDate() const {
    return leaders_.empty() ? 0 : runs_[leaders_.back()].min_wall_nanos();
  }

  // A recorded skew is wrong if the writer's clock was being corrected.
  bool IsSkewPlausible(const pb::DateRun& run) const {
    const int64_t date = run.min_wall_nanos() - run.skew_nanos();
    return run.skew_nanos() != 0 && date <= GetLatestDate(run) + kClockToleranceNanos &&
           date >= GetEarliestDate() - kClockToleranceNanos;
  }

  void MarkMisdated(size_t index) {
    results_[index] = {IsSkewPlausible(runs_[index]) ? Verdict::kKnownSkew : Verdict::kUnknownSkew,
                       GetEarliestDate()};
  }

  const std::span<const pb::DateRun> runs_;
  const std::span<const RunEvidence> evidence_;
  const int64_t now_nanos_;
  const CorroboratedClock& clock_;
  std::vector<Result> results_;
  // Indexes of the runs, so far believed correct, whose dates bound those of later ids from below.
  std::vector<size_t> leaders_;
};

}  // namespace

DateCorrections DateCorrections::Compute(std::span<const pb::DateRun> runs, int64_t now_nanos,
                                         const CorroboratedClock& clock, bool trusts_wall_clock,
                                         DeviceNameLookup get_device_name) {
  DateCorrections result;
  std::vector<RunEvidence> evidence(runs.size());
  for (const auto& [device_name, correction] :
       ListClockCorrections(runs, clock, trusts_wall_clock, get_device_name)) {
    std::set<LogId> limited_logs;
    for (size_t index = 0; index < runs.size(); ++index) {
      const pb::DateRun& run = runs[index];
      const bool is_ahead = run.first_id_time() <= correction.last_id_time() &&
                            run.max_wall_nanos() > correction.wall_nanos();
      if (!is_ahead && !UsesCorrectedClock(run, correction)) continue;
      if (get_device_name(run.log()) != device_name) continue;
      (is_ahead ? evidence[index].is_ahead : evidence[index].is_corrected) = true;
      if (is_ahead && limited_logs.insert(run.log()).second) {
        result.date_limits_[run.log()].push_back(
            {correction.last_id_time(), correction.wall_nanos(), correction.jump_nanos()});
      }
    }
  }

  using Verdict = RunClassifier::Verdict;
  const std::vector<RunClassifier::Result> results =
      RunClassifier(runs, evidence, now_nanos, clock).ClassifyAll();
  // The least known date among the runs from each index on.
  std::vector<int64_t> min_later_dates(runs.size() + 1, now_nanos);
  for (size_t index = runs.size(); index-- > 0;) {
    const Verdict verdict = results[index].verdict;
    const int64_t date = runs[index].min_wall_nanos() -
                         (verdict == Verdict::kKnownSkew ? runs[index].skew_nanos() : 0);
    min_later_dates[index] = verdict == Verdict::kUnknownSkew
                                 ? min_later_dates[index + 1]
                                 : std::min(date, min_later_dates[index + 1]);
  }
  const auto get_latest_date = [&](RecordId id) {
    const auto next = std::ranges::upper_bound(runs, id.time, {}, &pb::DateRun::first_id_time);
    return std::min(min_later_dates[static_cast<size_t>(next - runs.begin())],
                    clock.GetLatestPossibleDate(id));
  };

  for (size_t index = 0; index < runs.size(); ++index) {
    if (results[index].verdict == Verdict::kCorrect) continue;
    const pb::DateRun& run = runs[index];
    Correction correction{.run = run, .skew_nanos = run.skew_nanos()};
    if (results[index].verdict == Verdict::kUnknownSkew) {
      correction.skew_nanos =
          std::max(run.min_wall_nanos() - get_latest_date({run.first_id_time(), run.log()}),
                   run.max_wall_nanos() - get_latest_date({run.last_id_time(), run.log()}));
      correction.earliest_date = results[index].earliest_date;
    } else if (run.skew_nanos() < 0) {
      // The clock may have been set back because it was wrong before.
      correction.earliest_date = run.min_wall_nanos();
    }
    result.corrections_.emplace(std::pair(run.log(), run.first_id_time()), std::move(correction));
  }
  return result;
}

const DateCorrections::Correction* DateCorrections::FindCorrection(RecordId id) const {
  const auto next = corrections_.upper_bound({id.log, id.time});
  if (next == corrections_.begin()) return nullptr;
  const Correction& correction = std::prev(next)->second;
  const bool matches = correction.run.log() == id.log && id.time <= correction.run.last_id_time();
  // A run that spans a clock correction is misdated only up to it.
  const auto splits_run = [&](const DateLimit& limit) {
    return correction.run.first_id_time() <= limit.last_id_time && limit.last_id_time < id.time;
  };
  if (correction.run.skew_nanos() == 0 && std::ranges::any_of(GetDateLimits(id.log), splits_run))
    return nullptr;
  return matches ? &correction : nullptr;
}

std::span<const DateCorrections::DateLimit> DateCorrections::GetDateLimits(LogId log) const {
  const auto found = date_limits_.find(log);
  if (found == date_limits_.end()) return {};
  return found->second;
}

std::optional<int64_t> DateCorrections::FindCorrectedDate(RecordId id, Timestamp wall) const {
  const int64_t wall_nanos = ToClampedNanos(wall);
  std::optional<int64_t> date;
  // A clock that jumps back and forth gives runs whose id ranges overlap.
  if (const Correction* correction = FindCorrection(id);
      correction != nullptr && wall_nanos >= correction->run.min_wall_nanos() &&
      wall_nanos <= correction->run.max_wall_nanos()) {
    date = wall_nanos - correction->skew_nanos;
  }
  for (const DateLimit& limit : GetDateLimits(id.log)) {
    if (id.time <= limit.last_id_time && date.value_or(wall_nanos) > limit.max_date)
      date = limit.max_date;
  }
  return date;
}

bool DateCorrections::MayPrecede(RecordId id, int64_t date) const {
  const Correction* correction = FindCorrection(id);
  if (correction != nullptr && correction->earliest_date && *correction->earliest_date <= date)
    return true;
  const int64_t id_nanos = ToClampedNanos(id.time);
  return std::ranges::any_of(GetDateLimits(id.log), [&](const DateLimit& limit) {
    return id.time <= limit.last_id_time && id_nanos > limit.max_date &&
           id_nanos - limit.jump_nanos <= date;
  });
}

std::optional<uint64_t> DateCorrections::FindFirstIdTimeAfter(int64_t date) const {
  std::optional<uint64_t> first_id_time;
  for (const Correction& correction : std::views::values(corrections_)) {
    if (correction.run.max_wall_nanos() - correction.skew_nanos <= date) continue;
    first_id_time = std::min(first_id_time.value_or(~uint64_t{0}), correction.run.first_id_time());
  }
  return first_id_time;
}

}  // namespace cipherfs
