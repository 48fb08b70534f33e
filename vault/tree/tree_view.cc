#include "vault/tree/tree_view.h"

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/rows.h"

namespace cipherfs {

Status DamagedRow() { return Damage("the index holds a row that cannot be read"); }

Status ScanRows(
    const Index& index, std::string_view prefix, std::string_view from,
    absl::FunctionRef<StatusOr<bool>(std::string_view key, std::string_view row)> visit) {
  StatusOr<bool> goes_on = true;
  CFS_RETURN_IF_ERROR(index.Scan(prefix, from, [&](std::string_view key, std::string_view row) {
    goes_on = visit(key, row);
    return goes_on.ok() && *goes_on;
  }));
  return goes_on.status();
}

StatusOr<DirectorySet> TreeView::MergedWith(NodeId directory) {
  if (!may_have_merged_directories()) return DirectorySet{directory};

  // Climb to the root or to a directory whose set is known, then resolve each name on the way down.
  std::vector<std::pair<NodeId, std::string>> path;
  DirectorySet set;
  for (NodeId at = directory; set.empty();) {
    if (const auto known = merged_.Find(at)) {
      set = *known;
      break;
    }
    // Records chosen by the clocks of several devices can leave directories in a cycle.
    if (!path.empty() && path[path.size() / 2].first == at) return PosixError(ESTALE);
    CFS_ASSIGN_OR_RETURN(const auto node, FindNode(at));
    if (!node || !S_ISDIR(node->type()) || !IsShown(*node)) {
      set = {at};
    } else {
      path.emplace_back(at, LastEntry(*node)->name());
      at = NodeOf(LastEntry(*node)->directory());
    }
  }
  for (auto step = path.rbegin(); step != path.rend(); ++step) {
    DirectorySet children = {step->first};
    for (const NodeId parent : set) {
      CFS_ASSIGN_OR_RETURN(const Candidates candidates, CandidatesAt(parent, step->second));
      for (const Candidate& candidate : candidates) {
        if (candidate.is_directory && candidate.id != step->first) children.push_back(candidate.id);
      }
    }
    std::ranges::sort(children);
    set = std::move(children);
    merged_.Insert(step->first, std::make_shared<const DirectorySet>(set), 1);
  }
  return set;
}

StatusOr<std::optional<pb::Record>> TreeView::FindRecord(NodeId node, RecordId id) const {
  return ReadRow<pb::Record>(index_, rows::Key(rows::kRecord, node, id));
}

Status TreeView::ScanRecords(NodeId node, RecordId first,
                             absl::FunctionRef<StatusOr<bool>(const pb::Record&)> visit) const {
  return ScanMessages<pb::Record>(
      index_, rows::Key(rows::kRecord, node), rows::Key(rows::kRecord, node, first),
      [&](std::string_view, const pb::Record& record) { return visit(record); });
}

StatusOr<std::optional<std::string>> TreeView::DeviceNameOf(LogId log) const {
  CFS_ASSIGN_OR_RETURN(const auto start,
                       ReadRow<pb::Record>(index_, rows::Key(rows::kLog, RecordId{.log = log})));
  if (!start) return std::nullopt;
  return start->log_start().device_name();
}

}  // namespace cipherfs
