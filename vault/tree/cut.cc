#include "vault/tree/cut.h"

#include <algorithm>
#include <utility>

#include "vault/tree/fold.h"
#include "vault/tree/rows.h"

namespace cipherfs {

Cut Cut::AtTime(Timestamp time, uint64_t last_id_time, DateCorrections corrections) {
  Cut cut;
  cut.wall_ = time;
  cut.last_time_ = last_id_time;
  // An id is never earlier than its record's wall time.
  cut.whole_until_ = time.seconds < 1 ? 0 : std::min(NanosOf(time), last_id_time);
  if (const auto first_id_time = corrections.FindFirstIdTimeAfter(ToClampedNanos(time))) {
    cut.whole_until_ = std::min(cut.whole_until_, std::max<uint64_t>(*first_id_time, 1) - 1);
  }
  cut.corrections_ = std::move(corrections);
  return cut;
}

StatusOr<Cut> Cut::OfSnapshot(Tree& tree, const pb::Record& snapshot) {
  const RecordId id = IdOf(snapshot.id());
  const pb::Snapshot& body = snapshot.snapshot();
  Cut cut;
  cut.whole_until_ = cut.last_time_ = id.time - 1;
  cut.may_have_conflicts_ = body.had_conflicts();
  cut.uses_application_rules_ = body.uses_application_rules();
  for (const pb::Id& move : body.dropped_moves()) cut.dropped_moves_.insert(IdOf(move));
  for (const pb::Id& directory : body.survivors()) cut.survivors_.insert(NodeOf(directory));

  absl::flat_hash_map<LogId, uint64_t> ends;
  for (std::string_view rest = body.log_ends(); !rest.empty(); rest.remove_prefix(rows::kIdBytes)) {
    const auto end = rows::LoadId<RecordId>(rest);
    ends[end.log] = end.time;
  }
  CFS_RETURN_IF_ERROR(tree.ForEachLog([&](const Tree::LogSpan& span) {
    const uint64_t end = ends[span.log];
    if (span.log == id.log || span.last <= end || span.first >= id.time) return;
    cut.early_ends_[span.log] = end;
    cut.whole_until_ = std::min(cut.whole_until_, std::max(end, span.first - 1));
  }));
  return cut;
}

bool Cut::Contains(RecordId id, Timestamp wall) const {
  if (id.time <= whole_until_) return true;
  if (id.time > last_time_) return false;
  if (wall_) {
    const std::optional<int64_t> date = corrections_.FindCorrectedDate(id, wall);
    return date ? *date <= ToClampedNanos(*wall_) : wall <= *wall_;
  }
  const auto end = early_ends_.find(id.log);
  return end == early_ends_.end() || id.time <= end->second;
}

StatusOr<bool> Cut::Counts(const Tree& tree, const pb::Record& record) const {
  if (!Contains(record)) return false;
  if (is_snapshot()) return !dropped_moves_.contains(IdOf(record.id()));
  CFS_ASSIGN_OR_RETURN(const bool dropped, tree.IsDroppedMove(record));
  return !dropped;
}

}  // namespace cipherfs
