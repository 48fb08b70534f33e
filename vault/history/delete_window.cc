#include "vault/history/delete_window.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "vault/tree/conflict_name.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/versions.h"

namespace cipherfs {

StatusOr<std::optional<NameRemoval>> FindRemoval(Tree& tree, const Tenancy& tenancy,
                                                 const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, tenancy, name));
  if (!end.deleted || !end.left || name.name == UnnamedFileName(tenancy.node)) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(tenancy.node, *end.left));
  if (!record) return DamagedRow();
  return NameRemoval{tenancy, *end.left, *end.deleted, record->unlink().operation()};
}

StatusOr<std::optional<NameRemoval>> FindLastRemoval(Tree& tree, const PastName& name,
                                                     RecordId newest) {
  CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(tree, name, newest, 1));
  if (tenancies.empty()) return std::nullopt;
  return FindRemoval(tree, tenancies.front(), name);
}

StatusOr<DirectorySet> SelectDirectoriesRemovedAt(Tree& tree, const DirectorySet& directories,
                                                  Timestamp time) {
  DirectorySet selected;
  for (const NodeId directory : directories) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, directory));
    if (!view.is_shown() && TimeOf(view.node->removed().unlinked_wall()) == time) {
      selected.push_back(directory);
    }
  }
  return selected;
}

Status DeleteWindow::ScanBatch(Tree& tree) {
  constexpr size_t kBatchNameCount = 128;
  CFS_ASSIGN_OR_RETURN(
      const std::vector<UsedName> names,
      UsedNames(tree, pending_.back().directories, pending_.back().first_name, kBatchNameCount));
  if (names.size() == kBatchNameCount) {
    pending_.back().first_name = names.back().name + '\0';
  } else {
    pending_.pop_back();
  }
  for (const UsedName& name : names) {
    CFS_ASSIGN_OR_RETURN(const auto removal, FindLastRemoval(tree, name));
    if (removal) CFS_RETURN_IF_ERROR(AddRemoval(tree, name, *removal));
  }
  if (is_complete() && !is_exact()) start_ = EstimateStart();
  return Ok();
}

Status DeleteWindow::AddRemoval(Tree& tree, const PastName& name, const NameRemoval& removal) {
  constexpr size_t kMaxSecondCount = 100'000;
  const Tenancy& tenancy = removal.tenancy;
  if (tenancy.is_directory) {
    CFS_ASSIGN_OR_RETURN(const DirectorySet all, DirectoriesAt(tree, name));
    CFS_ASSIGN_OR_RETURN(DirectorySet removed, SelectDirectoriesRemovedAt(tree, all, removal.time));
    pending_.push_back({std::move(removed)});
  }
  if (removal.IsSameOperation(root_removal_)) {
    start_ = std::min(start_, removal.unlink);
    operation_removed_file_ |= !tenancy.is_directory;
  }
  if (is_exact() || removal.unlink > root_removal_.unlink) return Ok();

  SecondSummary& summary = removals_by_second_[removal.time.seconds];
  summary.first_unlink = std::min(summary.first_unlink, removal.unlink);
  summary.last_unlink = std::max(summary.last_unlink, removal.unlink);
  if (!tenancy.is_directory) ++summary.file_count;
  if (removals_by_second_.size() > kMaxSecondCount) {
    removals_by_second_.erase(removals_by_second_.begin());
  }
  // The delete itself gives conflict copies their names, and saves the files that are open.
  if (ConflictStem(name.name)) return Ok();
  last_write_ = std::max(last_write_, tenancy.node.As<RecordId>());
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, tenancy.node));
  if (view.head == nullptr || IdOf(view.head->id()) > removal.unlink) return Ok();
  CFS_ASSIGN_OR_RETURN(const auto version,
                       FindVersion(tree.index(), tenancy.node, IdOf<VersionId>(view.head->id())));
  if (version && !version->is_autosave())
    last_write_ = std::max(last_write_, IdOf(view.head->id()));
  return Ok();
}

RecordId DeleteWindow::EstimateStart() const {
  constexpr uint64_t kMaxPauseSeconds = 600;
  // A shorter pause also separates two deletes, if the files after it were removed at this rate per
  // second or faster, and outnumber those before it by the same factor.
  constexpr uint64_t kOutlierFactor = 4;
  const auto count_files = [&](const SecondSummary& summary) {
    return summary.last_unlink > last_write_ ? summary.file_count : 0;
  };
  uint64_t earlier_file_count = 0;
  for (const SecondSummary& summary : std::views::values(removals_by_second_)) {
    earlier_file_count += count_files(summary);
  }
  RecordId start = root_removal_.unlink;
  uint64_t later_file_count = 0;
  uint64_t later_seconds = 1;  // The duration of the later files' removal.
  int64_t previous_second = root_removal_.time.seconds;
  for (const auto& [second, summary] : std::views::reverse(removals_by_second_)) {
    const auto pause_seconds =
        static_cast<uint64_t>(std::max<int64_t>(previous_second - second, 0));
    const bool is_outlier =
        pause_seconds > 1 &&
        later_file_count >= kOutlierFactor * std::max(later_seconds, earlier_file_count);
    if (is_outlier || pause_seconds > kMaxPauseSeconds) break;
    if (later_file_count > 0) later_seconds += pause_seconds;
    start = std::min(start, summary.first_unlink);
    previous_second = second;
    later_file_count += summary.file_count;
    earlier_file_count -= count_files(summary);
  }
  return std::max(start, last_write_);
}

bool DeleteWindow::Contains(const NameRemoval& removal) const {
  if (removal.IsSameOperation(root_removal_)) return true;
  // What another process both created and removed during the delete was not in the tree before.
  return removal.unlink >= start_ && (!is_exact() || removal.tenancy.placed < start_);
}

}  // namespace cipherfs
