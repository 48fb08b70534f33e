#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <vector>

#include "vault/tree/past_tree.h"

namespace cipherfs {

// A tree's snapshots and its views of the past, remembered until a record outdates them.
class Past {
 public:
  static constexpr size_t kMaxViews = 8;
  using Cuts = std::vector<std::shared_ptr<const Cut>>;

  explicit Past(Tree& tree) : tree_(tree) {}

  // Oldest first. Where devices chose one name at once, the later snapshot has a longer one.
  StatusOr<std::shared_ptr<const std::vector<SnapshotInfo>>> Snapshots();
  // The cuts of all snapshots, by whole_until. The same object for as long as it holds.
  StatusOr<std::shared_ptr<const Cuts>> SnapshotCuts();

  // Both give ENOENT for a snapshot that was deleted.
  StatusOr<std::shared_ptr<const Cut>> CutOf(SnapshotId snapshot);
  StatusOr<std::shared_ptr<PastTree>> ViewAt(const Moment& moment);
  // Cut::AtTime, with the dates of misdated records corrected.
  StatusOr<std::shared_ptr<const Cut>> CreateCutAtTime(Timestamp time,
                                                       uint64_t last_id_time = ~uint64_t{0});

  // Call for each record applied. It is late if one with a later id was applied before.
  void NoteRecord(const pb::Record& record, bool is_late);

  // Heads that lose a conflict in some past moment, though perhaps in no state that the index had.
  void NoteLoser(NodeId head, NodeId file) { losers_[head] = file; }
  std::optional<NodeId> FileOfLoser(NodeId head) const;

 private:
  Tree& tree_;
  std::shared_ptr<const std::vector<SnapshotInfo>> snapshots_;
  std::shared_ptr<const Cuts> snapshot_cuts_;
  absl::flat_hash_map<SnapshotId, std::shared_ptr<const Cut>> cuts_;
  LruCache<Moment, PastTree> views_{kMaxViews};
  std::optional<Timestamp> latest_time_viewed_;
  absl::flat_hash_map<NodeId, NodeId> losers_;
};

}  // namespace cipherfs
