#include "vault/maintenance/retire.h"

#include <absl/time/civil_time.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "vault/engine.h"
#include "vault/maintenance/daily_rule.h"
#include "vault/maintenance/history_sweep.h"
#include "vault/maintenance/unmeasured_ages.h"
#include "vault/paths/key.h"
#include "vault/text/times.h"
#include "vault/tree/edit_vault.h"
#include "vault/tree/fold.h"

namespace cipherfs {
namespace {

constexpr std::string_view kRetentionSetting = "retention";

// Returns the first Version record or tombstone that has `version` as a parent. Until that record
// the version is a head, however many concurrent versions follow it.
StatusOr<std::optional<RecordId>> FindFirstChildRecord(const Tree& tree,
                                                       const PathVersion& version) {
  std::optional<RecordId> child;
  const RecordId own_record = IdOf(version.summary.record());
  CFS_RETURN_IF_ERROR(
      tree.ScanRecords(version.tenancy.node, own_record, [&](const pb::Record& record) {
        // An adoption names its own version as its parent.
        if (record.version().adopted()) return true;
        for (const pb::Id& parent : record.version().parents()) {
          if (IdOf<VersionId>(parent) == version.id) child = IdOf(record.id());
        }
        return !child;
      }));
  return child;
}

class Retirer final : public HistorySweep {
 public:
  Retirer(const Retention& retention, const RetireOptions& options,
          std::vector<NodeId> files_being_written)
      : retention_(retention),
        options_(options),
        files_being_written_(std::move(files_being_written)) {}

  const Retired& total() const { return total_; }

 private:
  struct Path {
    Retired retired;
    std::optional<Tenancy> last_file = {};
    bool drops_all = false;
    uint64_t rank = 0;  // Among its versions that were not retired before.
    DailyRule daily_rule{};
    bool has_closed_version = false;
    // Of the version judged last.
    NodeId file = {};
    RecordId saved = {};
    google::protobuf::RepeatedPtrField<pb::Id> parents{};
    std::optional<bool> is_home = {};
  };

  Status BeginPath(Tree& tree, const std::string& key, const PastName& name,
                   RetireList& picked) override {
    EndPath();
    path_.retired.key = key;
    path_.daily_rule = DailyRule(retention_.keep_daily.value_or(0));
    CFS_RETURN_IF_ERROR(ComputeUnmeasuredAgesOnce(tree));
    if (!retention_.deleted) return Ok();

    // What has no version takes no space, but would be listed as deleted for good.
    CFS_ASSIGN_OR_RETURN(const auto deletion, DeletionAt(tree, name));
    if (!deletion || IsRecent(tree, deletion->unlink) || IsTooFresh(tree, deletion->unlink))
      return Ok();
    CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(deletion->node));
    if (node && MainHead(*node) == nullptr && !IsShown(*node)) {
      picked.Add(deletion->node, deletion->node.As<VersionId>());
    }
    return Ok();
  }

  Status Judge(Tree& tree, const PastName& name, const PathVersions& next,
               RetireList& picked) override {
    const auto last = std::ranges::find(next.tenancies, false, &Tenancy::is_directory);
    if (!path_.last_file && last != next.tenancies.end()) {
      CFS_RETURN_IF_ERROR(MeetLastFile(tree, name, *last));
    }
    for (const PathVersion& version : next.versions) {
      const NodeId file = version.tenancy.node;
      CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(file));
      if (!node) return DamagedRow();
      const std::optional<RecordId> successor = FindSuccessor(version, *node);
      if (std::exchange(path_.file, file) != file) {
        path_.is_home.reset();
        path_.parents.Clear();
      }
      const bool is_parent_of_successor = std::ranges::any_of(
          path_.parents, [&](const pb::Id& id) { return IdOf<VersionId>(id) == version.id; });
      path_.saved = IdOf(version.summary.record());
      path_.parents = version.summary.parents();

      const bool shows = ShowsVersion(*node, version.id);
      if (!shows && version.summary.retirement() != pb::KEPT) continue;
      // A last file with no version to show, such as an empty one, still counts as the newest.
      const Tenancy newest = path_.last_file.value_or(version.tenancy);
      if (path_.rank == 0 && newest.placed != version.tenancy.placed &&
          !IsTooFresh(tree, newest.placed)) {
        path_.rank = 1;
        path_.has_closed_version = !std::ranges::contains(files_being_written_, newest.node);
      }
      bool is_closed = !version.summary.is_autosave() || version.summary.is_closed();
      if (!is_closed) {
        // A file that was renamed while open has stopped replacing this path's versions.
        CFS_ASSIGN_OR_RETURN(const bool is_home, IsHome(tree, file, name));
        is_closed = !is_home;
      }
      if (CountAndKeep(tree, version.summary, is_closed) || shows || IsRecent(tree, successor))
        continue;
      if (!path_.is_home) {
        CFS_ASSIGN_OR_RETURN(path_.is_home, IsHome(tree, file, name));
      }
      if (!*path_.is_home) continue;
      if (retention_.keep_within && !is_parent_of_successor) {
        CFS_ASSIGN_OR_RETURN(const auto child, FindFirstChildRecord(tree, version));
        if (child && IsRecent(tree, child)) continue;
      }
      picked.Add(file, version.id);
      ++path_.retired.versions;
      path_.retired.bytes += version.summary.data_bytes();
    }
    return Ok();
  }

  Status MeetLastFile(Tree& tree, const PastName& name, const Tenancy& last) {
    path_.last_file = last;
    if (!retention_.deleted) return Ok();
    CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(tree, name));
    if (!std::ranges::all_of(present, &Candidate::is_directory)) return Ok();
    CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, last, name));
    path_.drops_all = end.deleted && end.left && !IsTooFresh(tree, *end.left);
    return Ok();
  }

  bool IsTooFresh(const Tree& tree, RecordId change) {
    const bool is_fresh = tree.corroborated_clock()->GetMinimumAge(change) < options_.patience;
    total_.was_patient |= is_fresh;
    return is_fresh;
  }

  // A record no older than the one that ended the version's being the file's own content, or
  // nullopt if unknown. The version may have stayed visible after it, as a conflict copy.
  std::optional<RecordId> FindSuccessor(const PathVersion& version, const pb::Node& node) const {
    if (version.tenancy.node == path_.file) return path_.saved;
    if (version.next.part == VersionCursor::Part::kEarlier) return version.tenancy.placed;
    if (IsShown(node)) return std::nullopt;
    return IdOf(node.removed().unlinked());
  }

  // They matter only until a whole period has been measured.
  Status ComputeUnmeasuredAgesOnce(const Tree& tree) {
    if (unmeasured_ages_) return Ok();
    unmeasured_ages_.emplace();
    const CorroboratedClock& clock = *tree.corroborated_clock();
    const uint64_t last_id_time = clock.last_unmeasured_id_time();
    if (last_id_time == 0 || !IsRecent(tree, RecordId{.time = last_id_time})) return Ok();
    CFS_ASSIGN_OR_RETURN(*unmeasured_ages_,
                         UnmeasuredAges::Compute(tree, last_id_time, clock.wall_nanos()));
    return Ok();
  }

  bool IsRecent(const Tree& tree, std::optional<RecordId> change) const {
    if (!retention_.keep_within) return false;
    return !change || tree.corroborated_clock()->GetMinimumAge(*change) +
                              unmeasured_ages_->GetMinimumAge(*change) <=
                          *retention_.keep_within;
  }

  bool CountAndKeep(const Tree& tree, const pb::VersionSummary& summary, bool is_closed) {
    if (path_.drops_all) return false;
    const bool is_among_last =
        path_.rank++ < std::max<uint64_t>(retention_.keep_last.value_or(1), 1);
    const bool is_last_closed = is_closed && !std::exchange(path_.has_closed_version, true);
    bool is_last_of_day = false;
    if (retention_.keep_daily) {
      const Timestamp saved = TimeOf(summary.wall());
      const int64_t latest_date =
          tree.corroborated_clock()->GetLatestPossibleDate(IdOf(summary.record()));
      is_last_of_day =
          path_.daily_rule.KeepsVersion(absl::ToCivilDay(ToAbslTime(saved), zone_),
                                        ToClampedNanos(saved) > latest_date + kClockToleranceNanos);
    }
    return is_among_last || is_last_closed || is_last_of_day || !retention_.has_keep_rule();
  }

  void EndPath() {
    Retired retired = std::exchange(path_, {}).retired;
    total_.versions += retired.versions;
    total_.bytes += retired.bytes;
    if (retired.versions > 0) unreported_.push_back(std::move(retired));
  }

  Status EndTurn(bool is_last) override {
    if (is_last) EndPath();
    for (const Retired& retired : std::exchange(unreported_, {})) {
      CFS_RETURN_IF_ERROR(options_.report(retired));
    }
    return Ok();
  }

  const Retention& retention_;
  const RetireOptions& options_;
  const std::vector<NodeId> files_being_written_;
  const absl::TimeZone zone_ = absl::LocalTimeZone();
  std::optional<UnmeasuredAges> unmeasured_ages_;  // Set by the first BeginPath.
  Path path_;
  std::vector<Retired> unreported_;
  Retired total_;
};

}  // namespace

StatusOr<Retired> Retire(Engine& engine, const Retention& retention, const RetireOptions& options) {
  if (!options.dry_run) {
    CFS_RETURN_IF_ERROR(engine.RequireAdmin("retire versions"));
    CFS_RETURN_IF_ERROR(engine.Admit(0));
  }
  engine.files().AwaitClosedFiles();
  engine.ledger().catalog().UpdateClock();
  Retirer retirer(retention, options, engine.files().ListFilesWithWriters());
  const Status status = retirer.Run(engine, retention.key, options.dry_run ? pb::KEPT : pb::RETIRED,
                                    options.progress);
  const auto listener = engine.files().listener();
  if (listener && !options.dry_run && (!status.ok() || retirer.total().versions > 0)) {
    listener->PastChanged(ChangeListener::Past::kTimes);
  }
  CFS_RETURN_IF_ERROR(status);
  return retirer.total();
}

StatusOr<Retired> Retire(Vault& vault, const Retention& retention, const RetireOptions& options) {
  return Retire(vault.engine(), retention, options);
}

StatusOr<Retention> GetStandingRetention(Engine& engine) {
  CFS_ASSIGN_OR_RETURN(const auto value, engine.ledger().Read([](Tree& tree) {
    return SettingOf(tree, kRetentionSetting);
  }));
  pb::Retention stored;
  if (value && !ParseMessage(*value, stored)) return Damage("the standing policy cannot be read");
  Retention retention{.key = stored.key(), .deleted = stored.deleted()};
  if (stored.has_keep_last()) retention.keep_last = stored.keep_last();
  if (stored.has_keep_daily()) retention.keep_daily = stored.keep_daily();
  if (stored.has_keep_within_seconds()) retention.keep_within.emplace(stored.keep_within_seconds());
  return retention;
}

Status SetStandingRetention(Vault& vault, const Retention& retention) {
  CFS_RETURN_IF_ERROR(vault.engine().RequireAdmin("set the standing policy"));
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(retention.key));
  pb::Retention stored;
  stored.set_key(JoinKey(names));
  stored.set_deleted(retention.deleted);
  if (retention.keep_last) stored.set_keep_last(*retention.keep_last);
  if (retention.keep_daily) stored.set_keep_daily(*retention.keep_daily);
  if (retention.keep_within) stored.set_keep_within_seconds(retention.keep_within->count());
  CFS_RETURN_IF_ERROR(vault.engine().Write(0, [&](Transaction& transaction) {
    return ChangeSetting(transaction, kRetentionSetting, stored.SerializeAsString());
  }));
  return vault.engine().ledger().Sync();
}

}  // namespace cipherfs
