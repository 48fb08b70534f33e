#include "vault/tree/past.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <string>
#include <utility>

#include "vault/tree/rows.h"

namespace cipherfs {

StatusOr<std::shared_ptr<const std::vector<SnapshotInfo>>> Past::Snapshots() {
  if (snapshots_) return snapshots_;
  CFS_RETURN_IF_ERROR(tree_.CheckLayout());
  std::vector<SnapshotInfo> all;
  absl::flat_hash_set<std::string> names;
  CFS_RETURN_IF_ERROR(ScanMessages<pb::Record>(
      tree_.index(), rows::Key(rows::kSnapshot), {},
      [&](std::string_view, const pb::Record& record) {
        if (!record.has_snapshot()) return true;
        SnapshotInfo& info = all.emplace_back(SnapshotInfo{
            IdOf<SnapshotId>(record.id()), record.snapshot().name(), TimeOf(record.wall())});
        if (!names.insert(info.name).second) {
          const std::string suffix = "-" + info.id.Hex();
          info.name = info.name.substr(0, kMaxNameBytes - suffix.size()) + suffix;
        }
        return true;
      }));
  snapshots_ = std::make_shared<const std::vector<SnapshotInfo>>(std::move(all));
  return snapshots_;
}

StatusOr<std::shared_ptr<const Past::Cuts>> Past::SnapshotCuts() {
  if (snapshot_cuts_) return snapshot_cuts_;
  CFS_ASSIGN_OR_RETURN(const auto snapshots, Snapshots());
  Cuts cuts;
  for (const SnapshotInfo& snapshot : *snapshots) {
    CFS_ASSIGN_OR_RETURN(cuts.emplace_back(), CutOf(snapshot.id));
  }
  std::ranges::sort(cuts, {}, [](const auto& cut) { return cut->whole_until(); });
  snapshot_cuts_ = std::make_shared<const Cuts>(std::move(cuts));
  return snapshot_cuts_;
}

StatusOr<std::shared_ptr<const Cut>> Past::CutOf(SnapshotId snapshot) {
  if (const auto known = cuts_.find(snapshot); known != cuts_.end()) return known->second;
  CFS_ASSIGN_OR_RETURN(const auto snapshots, Snapshots());
  if (!std::ranges::binary_search(*snapshots, snapshot, {}, &SnapshotInfo::id)) {
    return PosixError(ENOENT, "the snapshot");
  }
  CFS_ASSIGN_OR_RETURN(const auto record,
                       ReadRow<pb::Record>(tree_.index(), rows::Key(rows::kVaultRecord, snapshot)));
  if (!record) return DamagedRow();
  CFS_ASSIGN_OR_RETURN(Cut cut, Cut::OfSnapshot(tree_, *record));
  return cuts_[snapshot] = std::make_shared<const Cut>(std::move(cut));
}

StatusOr<std::shared_ptr<PastTree>> Past::ViewAt(const Moment& moment) {
  if (auto known = views_.Find(moment)) return known;
  CFS_RETURN_IF_ERROR(tree_.CheckLayout());
  std::shared_ptr<const Cut> cut;
  if (moment.snapshot) {
    CFS_ASSIGN_OR_RETURN(cut, CutOf(*moment.snapshot));
  } else {
    CFS_ASSIGN_OR_RETURN(cut, CreateCutAtTime(*moment.time));
    latest_time_viewed_ = std::max(latest_time_viewed_, moment.time);
  }
  auto view = std::make_shared<PastTree>(tree_, std::move(cut));
  views_.Insert(moment, view);
  return view;
}

StatusOr<std::shared_ptr<const Cut>> Past::CreateCutAtTime(Timestamp time, uint64_t last_id_time) {
  DateCorrections corrections;
  if (CorroboratedClock* clock = tree_.corroborated_clock()) {
    clock->MeasureSkew();
    int64_t now_nanos = clock->wall_nanos();
    // A request for a time after the present suggests that this device's clock is behind.
    const bool trusts_wall_clock = ToClampedNanos(time) <= now_nanos + kClockToleranceNanos;
    if (!trusts_wall_clock) now_nanos = std::max(now_nanos, clock->expected_wall_nanos());
    if (tree_.totals().has_clock_anomaly() || clock->corrections().provisional_size() > 0 ||
        clock->corrections().confirmed_size() > 0 ||
        ToClampedNanos(tree_.totals().latest_time()) > now_nanos + kClockToleranceNanos) {
      CFS_ASSIGN_OR_RETURN(const std::vector<pb::DateRun> runs, tree_.date_runs().ReadAll());
      std::map<LogId, std::string> device_names;
      Status lookup_status;
      const auto get_device_name = [&](LogId log) -> const std::string& {
        const auto [entry, is_new] = device_names.try_emplace(log);
        if (is_new) {
          const auto name = tree_.DeviceNameOf(log);
          lookup_status.Update(name.status());
          if (name.ok()) entry->second = name->value_or("");
        }
        return entry->second;
      };
      corrections =
          DateCorrections::Compute(runs, now_nanos, *clock, trusts_wall_clock, get_device_name);
      CFS_RETURN_IF_ERROR(lookup_status);
    }
  }
  return std::make_shared<const Cut>(Cut::AtTime(time, last_id_time, std::move(corrections)));
}

void Past::NoteRecord(const pb::Record& record, bool is_late) {
  const bool outdates_cuts = is_late || record.has_end_snapshot();
  if (outdates_cuts || record.has_snapshot()) {
    snapshots_.reset();
    snapshot_cuts_.reset();
  }
  if (outdates_cuts) cuts_.clear();
  if (outdates_cuts || TimeOf(record.wall()) <= latest_time_viewed_) {
    views_.Clear();
    latest_time_viewed_.reset();
  }
}

std::optional<NodeId> Past::FileOfLoser(NodeId head) const {
  const auto found = losers_.find(head);
  return found == losers_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace cipherfs
