#include "vault/maintenance/unmeasured_ages.h"

#include <algorithm>
#include <ranges>
#include <string>

#include "vault/tree/corroborated_clock.h"

namespace cipherfs {

StatusOr<UnmeasuredAges> UnmeasuredAges::Compute(const Tree& tree, uint64_t last_id_time,
                                                 int64_t now_nanos) {
  UnmeasuredAges ages;
  std::map<std::string, size_t> indexes_by_device;
  CFS_ASSIGN_OR_RETURN(const std::vector<pb::DateRun> runs, tree.date_runs().ReadAll());
  for (const pb::DateRun& run : runs) {
    if (run.first_id_time() > last_id_time) break;
    if (!ages.table_indexes_.contains(run.log())) {
      CFS_ASSIGN_OR_RETURN(const auto device_name, tree.DeviceNameOf(run.log()));
      if (!device_name) continue;
      ages.table_indexes_[run.log()] =
          indexes_by_device.try_emplace(*device_name, indexes_by_device.size()).first->second;
      ages.age_tables_.resize(indexes_by_device.size());
    }
    AgeTable& table = ages.age_tables_[ages.table_indexes_[run.log()]];
    table.try_emplace(run.first_id_time());
    if (run.last_id_time() <= last_id_time) table.try_emplace(run.last_id_time());
  }

  const auto get_date = [&](uint64_t id_time) {
    return std::chrono::nanoseconds(std::min(ToClampedNanos(id_time), now_nanos));
  };
  for (AgeTable& table : ages.age_tables_) {
    const std::chrono::nanoseconds last_date = get_date(table.rbegin()->first);
    std::chrono::nanoseconds next_date = last_date;
    std::chrono::nanoseconds longest_interval{};
    for (auto& [id_time, age] : std::views::reverse(table)) {
      const std::chrono::nanoseconds date = get_date(id_time);
      longest_interval = std::max(longest_interval, next_date - date);
      age = last_date - date - longest_interval;
      next_date = date;
    }
  }
  return ages;
}

std::chrono::nanoseconds UnmeasuredAges::GetMinimumAge(RecordId record) const {
  const auto index = table_indexes_.find(record.log);
  if (index == table_indexes_.end()) return {};
  const AgeTable& table = age_tables_[index->second];
  const auto entry = table.lower_bound(record.time);
  return entry == table.end() ? std::chrono::nanoseconds() : entry->second;
}

}  // namespace cipherfs
