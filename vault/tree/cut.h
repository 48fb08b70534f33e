#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>

#include "vault/tree/date_corrections.h"
#include "vault/tree/tree.h"

namespace cipherfs {

// The records of a past moment, among those applied so far. Applying a late record outdates it.
class Cut {
 public:
  // Those dated up to `time`, after `corrections`, with ids no later than `last_id_time`.
  static Cut AtTime(Timestamp time, uint64_t last_id_time, DateCorrections corrections);
  static StatusOr<Cut> OfSnapshot(Tree& tree, const pb::Record& snapshot);

  bool Contains(RecordId id, Timestamp wall) const;
  bool Contains(const pb::Record& record) const {
    return Contains(IdOf(record.id()), TimeOf(record.wall()));
  }
  // True if the record's date is so uncertain that it may belong inside, whatever Contains says.
  bool MayContainMisdated(RecordId id) const {
    return wall_ && corrections_.MayPrecede(id, ToClampedNanos(*wall_));
  }
  // Whether to fold it: it is inside, and not a move that was dropped.
  StatusOr<bool> Counts(const Tree& tree, const pb::Record& record) const;

  // By the time in their ids: all records up to the one are inside, and none after the other.
  uint64_t whole_until() const { return whole_until_; }
  uint64_t last_time() const { return last_time_; }

  bool is_snapshot() const { return !wall_; }
  bool may_have_conflicts() const { return may_have_conflicts_; }
  bool uses_application_rules() const { return uses_application_rules_; }
  // In a snapshot: whether the directory showed although it was removed.
  bool IsSurvivor(NodeId directory) const { return survivors_.contains(directory); }

 private:
  uint64_t whole_until_ = 0;
  uint64_t last_time_ = 0;
  std::optional<Timestamp> wall_;
  DateCorrections corrections_;
  bool may_have_conflicts_ = true;
  bool uses_application_rules_ = true;
  absl::flat_hash_map<LogId, uint64_t> early_ends_;  // Of logs that went on unseen.
  absl::flat_hash_set<RecordId> dropped_moves_;
  absl::flat_hash_set<NodeId> survivors_;
};

}  // namespace cipherfs
