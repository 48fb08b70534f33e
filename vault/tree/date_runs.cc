#include "vault/tree/date_runs.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "vault/tree/corroborated_clock.h"
#include "vault/tree/proto_types.h"
#include "vault/tree/rows.h"

namespace cipherfs {

Status DateRunTable::AddRecord(const pb::Record& record) {
  constexpr uint64_t kHourNanos = 3600 * Timestamp::kNanosPerSecond;
  const RecordId id = IdOf(record.id());
  const int64_t wall_nanos = ToClampedNanos(TimeOf(record.wall()));
  const int64_t max_skew_nanos = ToClampedNanos(~uint64_t{0});
  const int64_t skew_nanos =
      std::clamp<int64_t>(record.clock_skew_nanos(), -max_skew_nanos, max_skew_nanos);
  const char skew_sign = skew_nanos > 0 ? '+' : '-';
  const std::tuple key_parts(id.time / kHourNanos, id.log,
                             static_cast<uint64_t>(wall_nanos) / kHourNanos,
                             skew_nanos == 0 ? '0' : skew_sign);
  if (key_.empty() || key_parts != key_parts_) {
    Flush();
    std::string key = rows::Key(rows::kDateRun, RecordId{std::get<0>(key_parts), id.log});
    AppendBigEndian(std::get<2>(key_parts), key);
    key.push_back(std::get<3>(key_parts));
    CFS_ASSIGN_OR_RETURN(const auto saved_run, ReadRow<pb::DateRun>(index_, key));
    key_ = std::move(key);
    key_parts_ = key_parts;
    run_ = saved_run.value_or(pb::DateRun());
    if (!saved_run) {
      run_.set_log(id.log);
      run_.set_first_id_time(id.time);
      run_.set_min_wall_nanos(wall_nanos);
    }
  }
  run_.set_first_id_time(std::min(run_.first_id_time(), id.time));
  run_.set_last_id_time(std::max(run_.last_id_time(), id.time));
  run_.set_min_wall_nanos(std::min(run_.min_wall_nanos(), wall_nanos));
  run_.set_max_wall_nanos(std::max(run_.max_wall_nanos(), wall_nanos));
  if (std::abs(skew_nanos) > std::abs(run_.skew_nanos())) run_.set_skew_nanos(skew_nanos);
  if (record.has_log_start())
    run_.mutable_clock_corrections()->MergeFrom(record.log_start().clock_corrections());
  return Ok();
}

void DateRunTable::Flush() {
  if (!key_.empty()) index_.Put(key_, run_.SerializeAsString());
}

StatusOr<std::vector<pb::DateRun>> DateRunTable::ReadAll() const {
  std::vector<pb::DateRun> runs;
  if (!key_.empty()) runs.push_back(run_);
  CFS_RETURN_IF_ERROR(ScanMessages<pb::DateRun>(index_, rows::Key(rows::kDateRun), {},
                                                [&](std::string_view key, const pb::DateRun& run) {
                                                  if (key != key_) runs.push_back(run);
                                                  return true;
                                                }));
  std::ranges::sort(
      runs, {}, [](const pb::DateRun& run) { return RecordId{run.first_id_time(), run.log()}; });
  return runs;
}

}  // namespace cipherfs
