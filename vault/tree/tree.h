#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "vault/tree/corroborated_clock.h"
#include "vault/tree/date_runs.h"
#include "vault/tree/name_cache.h"
#include "vault/tree/tree_view.h"

namespace cipherfs {

class Past;

struct PackSummary {
  static PackSummary Of(const pb::Record& locator);

  Digest id;
  uint64_t recorded = 0;  // The time in its record's id.
  LogId log = 0;          // That of its record.
  uint32_t bytes = 0;
  uint32_t units = 0;
  bool holds_pages = false;
  bool is_repacked = false;
  bool is_rescued = false;
};

// The records of a vault and the state derived from them, kept in the index. The state depends
// only on which records were applied, not on their order or on repeats. Not thread-safe.
class Tree final : public TreeView {
 public:
  static constexpr size_t kNodeCacheBytes = 8 * kMiB;
  static constexpr size_t kCacheBytes = kNodeCacheBytes + NameCache::kBytes;

  static StatusOr<std::unique_ptr<Tree>> Open(Index& index, Owner owner);
  ~Tree() override;

  // After a failure the index holds part of the records' effect and must not be written out.
  Status Apply(std::span<const pb::Record* const> records);
  // Has Apply add what it changes to `changes`, until this is called with null.
  void Watch(TreeChanges* changes) { changes_ = changes; }
  const TreeChanges* watched_changes() const { return changes_; }
  // The same for the packs that come or, with no units, go.
  void WatchPacks(std::vector<PackSummary>* packs) { pack_changes_ = packs; }

  // `log` must have no Locator yet. Its units are new, so applying its Locators skips the lookup of
  // their other locations, until one from another log arrives.
  void SetOwnLog(LogId log) { sole_locator_log_ = log; }
  // Puts the rows that change with every record into the index; call it before freezing.
  void SaveTotals();

  StatusOr<std::shared_ptr<const pb::Node>> FindNode(NodeId id) override { return LoadNode(id); }
  Status Preload(std::span<const NodeId> nodes) override;
  StatusOr<std::optional<NodeId>> FindFileOfLoser(NodeId head) override;
  StatusOr<Candidates> CandidatesAt(NodeId directory, std::string_view name) override;
  Status ScanNames(NodeId directory, std::string_view first, NameVisitor visit) override;
  bool may_have_merged_directories() const override { return totals_.merged_names() > 0; }
  bool may_have_conflicts() const override {
    return totals_.conflicts() + totals_.merged_names() > 0;
  }
  bool counts_subdirectories() const override { return true; }

  // The times of the first and the last record applied from a log.
  struct LogSpan {
    LogId log = 0;
    uint64_t first = 0;
    uint64_t last = 0;
  };
  Status ForEachLog(absl::FunctionRef<void(const LogSpan&)> visit);

  // In directory_moves.cc.
  StatusOr<bool> IsDroppedMove(const pb::Record& record) const;
  Status ForEachDroppedMove(absl::FunctionRef<void(RecordId)> visit) const;

  const pb::Totals& totals() const { return totals_; }
  // Fails while the index has an older layout, which serves only the present.
  Status CheckLayout() const;
  Past& past() { return *past_; }
  const DateRunTable& date_runs() const { return date_runs_; }
  // Returns a summary of the records applied since the last call.
  AppliedRecords TakeAppliedRecords() { return std::exchange(applied_records_, {}); }
  // Starts `clock` if it has no saved state, and makes it available through corroborated_clock().
  Status AttachClock(CorroboratedClock& clock);
  // Null until AttachClock. Never null for the tree of an open vault.
  CorroboratedClock* corroborated_clock() const { return corroborated_clock_; }

 private:
  friend class Applier;

  Tree(Index& index, Owner owner);

  StatusOr<std::shared_ptr<pb::Node>> LoadNode(NodeId id);
  StatusOr<std::shared_ptr<pb::Node>> CacheNode(NodeId id, std::string_view row);
  void SaveNode(NodeId id, std::shared_ptr<pb::Node> node);
  Status ScanNameRows(NodeId id, const pb::Node& directory, std::string_view first,
                      NameVisitor visit) const;
  void SaveCandidates(const Location& location, const pb::Node& directory,
                      const Candidates& candidates);
  // Moves the rows of a directory that holds far fewer names than it has lost, so that listing it
  // does not walk over the marks of those.
  Status LeaveRemovedNamesBehind(NodeId id, pb::Node& directory);
  Status NoteRecordDate(const pb::Record& record);
  Status ExtendLog(RecordId id);
  void SaveLogSpan();

  Index& writable_index_;
  pb::Totals totals_;
  std::optional<LogSpan> busy_log_;  // Newer than its row.
  std::optional<LogId> sole_locator_log_;
  DateRunTable date_runs_{writable_index_};
  AppliedRecords applied_records_;
  CorroboratedClock* corroborated_clock_ = nullptr;
  LruCache<NodeId, pb::Node> nodes_{kNodeCacheBytes};
  NameCache names_;
  TreeChanges* changes_ = nullptr;
  std::vector<PackSummary>* pack_changes_ = nullptr;
  const std::unique_ptr<Past> past_;
};

}  // namespace cipherfs
