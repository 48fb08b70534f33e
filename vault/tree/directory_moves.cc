// Moves of directories count in id order, and one that would put a directory under itself is
// dropped. A Place that arrives late can change that verdict only for the moves after it.

#include <absl/container/flat_hash_set.h>

#include <string>
#include <vector>

#include "vault/tree/applier.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

struct Move {
  static constexpr size_t kRowBytes = (2 * rows::kIdBytes) + 1;

  RecordId id;
  NodeId node;
  NodeId target;
  bool dropped = false;

  static bool SaysDropped(std::string_view row) {
    return row.size() == kRowBytes && row.back() != 0;
  }

  void Save(Index& index) const {
    std::string row;
    node.AppendTo(row);
    target.AppendTo(row);
    row.push_back(dropped ? 1 : 0);
    index.Put(rows::Key(rows::kMove, id), row);
  }
};

StatusOr<std::vector<Move>> MovesFrom(const Index& index, RecordId first) {
  std::vector<Move> moves;
  CFS_RETURN_IF_ERROR(index.Scan(rows::Key(rows::kMove), rows::Key(rows::kMove, first),
                                 [&](std::string_view key, std::string_view row) {
                                   if (row.size() != Move::kRowBytes) return true;
                                   moves.push_back({
                                       .id = rows::LoadId<RecordId>(key.substr(1)),
                                       .node = rows::LoadId<NodeId>(row),
                                       .target = rows::LoadId<NodeId>(row.substr(rows::kIdBytes)),
                                       .dropped = Move::SaysDropped(row),
                                   });
                                   return true;
                                 }));
  return moves;
}

}  // namespace

Status Applier::AddDirectoryPlace(const pb::Record& record) {
  const RecordId id = IdOf(record.id());
  if (IsDirectoryMove(record)) {
    const Move move{
        .id = id, .node = NodeOf(record.node()), .target = NodeOf(record.place().directory())};
    move.Save(index_);
    if (id > IdOf(totals_.latest_move())) Set(totals_.mutable_latest_move(), id);
  }
  if (id > IdOf(totals_.latest_move())) return Ok();

  CFS_ASSIGN_OR_RETURN(std::vector<Move> moves, MovesFrom(index_, id));
  for (Move& move : moves) {
    CFS_ASSIGN_OR_RETURN(const bool dropped, WouldMakeCycle(move.id, move.node, move.target));
    if (dropped == move.dropped) continue;
    move.dropped = dropped;
    totals_.set_dropped_moves(dropped ? totals_.dropped_moves() + 1 : totals_.dropped_moves() - 1);
    move.Save(index_);
    CFS_RETURN_IF_ERROR(Refold(move.node));
  }
  return Ok();
}

Status Tree::ForEachDroppedMove(absl::FunctionRef<void(RecordId)> visit) const {
  if (totals_.dropped_moves() == 0) return Ok();
  return index().Scan(rows::Key(rows::kMove), {}, [&](std::string_view key, std::string_view row) {
    if (Move::SaysDropped(row)) visit(rows::LoadId<RecordId>(key.substr(1)));
    return true;
  });
}

StatusOr<bool> Tree::IsDroppedMove(const pb::Record& record) const {
  if (!IsDirectoryMove(record)) return false;
  CFS_ASSIGN_OR_RETURN(const auto row, index().Get(rows::Key(rows::kMove, IdOf(record.id()))));
  return row && Move::SaysDropped(*row);
}

StatusOr<bool> Applier::WouldMakeCycle(RecordId move, NodeId node, NodeId target) {
  absl::flat_hash_set<NodeId> seen = {node};
  for (std::optional<NodeId> at = target; at;) {
    if (!seen.insert(*at).second) return true;
    CFS_ASSIGN_OR_RETURN(at, ParentBefore(*at, move));
  }
  return false;
}

StatusOr<std::optional<NodeId>> Applier::ParentBefore(NodeId directory, RecordId moment) {
  std::shared_ptr<const pb::Node> node;
  if (const auto edit = edits_.find(directory); edit != edits_.end()) {
    node = edit->second.node;
  } else {
    CFS_ASSIGN_OR_RETURN(node, tree_.FindNode(directory));
  }
  const pb::Entry* entry = node ? LastEntry(*node) : nullptr;
  if (entry == nullptr) return std::nullopt;
  if (IdOf(entry->placed()) < moment) return NodeOf(entry->directory());

  std::optional<NodeId> parent;
  CFS_RETURN_IF_ERROR(
      tree_.ScanRecords(directory, {}, [&](const pb::Record& record) -> StatusOr<bool> {
        if (IdOf(record.id()) >= moment) return false;
        CFS_ASSIGN_OR_RETURN(const bool dropped, tree_.IsDroppedMove(record));
        if (record.has_place() && !dropped) parent = NodeOf(record.place().directory());
        return true;
      }));
  return parent;
}

}  // namespace cipherfs
