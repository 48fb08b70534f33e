#include "vault/merge/conflict_resolver.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "vault/content/file_content.h"
#include "vault/files/open_files.h"
#include "vault/files/sidecar_header.h"
#include "vault/ledger/ledger.h"
#include "vault/ledger/stored_content.h"
#include "vault/merge/conflict_sides.h"
#include "vault/merge/content_comparer.h"
#include "vault/merge/git_ref_merger.h"
#include "vault/merge/merge_queue.h"
#include "vault/merge/overridden_place.h"
#include "vault/merge/reftable_merger.h"
#include "vault/merge/sidecar_repair.h"
#include "vault/paths/conflicts.h"

namespace cipherfs {
namespace {

// Removes `duplicate`, unless one of the two sides has changed since they were compared.
Status RemoveSideIfUnchanged(Transaction& transaction, const Location& location,
                             const ConflictSide& duplicate, const ConflictSide& kept) {
  CFS_ASSIGN_OR_RETURN(const auto sides, ListConflictSides(transaction.tree(), location));
  const auto find = [&](const ConflictSide& compared) {
    return std::ranges::find_if(sides,
                                [&](const auto& side) { return side.HasSameVersions(compared); });
  };
  const auto current_duplicate = find(duplicate);
  const auto current_kept = find(kept);
  if (current_duplicate == sides.end() || current_kept == sides.end())
    return Fail(Failure::kOther, "a conflict changed while its sides were being compared");
  return RemoveDuplicateSide(transaction, *current_duplicate, *current_kept);
}

bool HasUnsavedChanges(OpenFiles& files, const ConflictSide& side) {
  const auto is_changed = [&](const ConflictFile& file) {
    const auto open_file = file.exists() ? files.Find(file.resident.id) : nullptr;
    return open_file && open_file->is_changed();
  };
  return is_changed(side.file) || std::ranges::any_of(side.sidecars, is_changed);
}

}  // namespace

StatusOr<bool> ConflictResolver::Run(const Request& request, const ProgressSink& progress) {
  has_made_records_ = false;
  Catalog& catalog = files_.ledger().catalog();
  if (!catalog.Read([](Tree& tree) { return tree.CheckLayout(); }).ok()) return false;
  CFS_RETURN_IF_ERROR(RunQueuedTasks(request, progress));
  const auto get_counts = [&] {
    return std::pair(request.applied_segment_count,
                     catalog.Read([](Tree& tree) { return tree.totals().conflicts(); }));
  };
  if (finished_at_ != get_counts()) {
    // Only the first search lists merged directories. Their later conflicts come from the queue.
    const auto scope = finished_at_ ? ConflictScope::kWithinDirectories : ConflictScope::kAll;
    CFS_RETURN_IF_ERROR(ResolveConflictCopies(scope, request, progress));
    finished_at_ = get_counts();
  }
  return has_made_records_;
}

Status ConflictResolver::RunQueuedTasks(const Request& request, const ProgressSink& progress) {
  constexpr size_t kBatchSize = 256;
  Ledger& ledger = files_.ledger();
  Index& index = ledger.parts().index;
  for (std::string previous_key;;) {
    CFS_ASSIGN_OR_RETURN(const std::vector<MergeTask> tasks, ledger.Read([&](Tree& tree) {
      return MergeQueue(tree, index).ListTasks(previous_key, kBatchSize);
    }));
    if (tasks.empty()) return Ok();
    for (const MergeTask& task : tasks) {
      CFS_RETURN_IF_ERROR(progress(0, 0));
      if (!RunTask(task, request, progress).ok()) continue;
      CFS_RETURN_IF_ERROR(
          ledger.Read([&](Tree& tree) { return MergeQueue(tree, index).RemoveTask(task); }));
    }
    if (const auto listener = files_.listener()) listener->AwaitChanges();
    previous_key = tasks.back().GetKey();
  }
}

Status ConflictResolver::RunTask(const MergeTask& task, const Request& request,
                                 const ProgressSink& progress) {
  switch (task.kind) {
    case MergeTask::Kind::kOverriddenPlace:
      return files_.Replace([&](Transaction& transaction) -> Status {
        CFS_RETURN_IF_ERROR(RepeatOverriddenPlace(transaction, task.node));
        return RecordResult(transaction.has_committed());
      });
    case MergeTask::Kind::kSidecars:
      return RecordResult(RepairSidecars(files_, contents_, task.GetLocation()));
    case MergeTask::Kind::kMergedDirectories:
      return ResolveConflictCopies(ConflictScope::kAll, request, progress);
    case MergeTask::Kind::kConflict:
      return ResolveConflict(task.GetLocation(), request, progress);
    case MergeTask::Kind::kPackedRefs:
      for (const PackedRefsArrival& arrival : task.arrivals) {
        CFS_RETURN_IF_ERROR(
            RecordResult(MergeShadowedGitRefs(files_, contents_, task.node, arrival)));
      }
      break;
  }
  return Ok();
}

Status ConflictResolver::RecordResult(const StatusOr<bool>& has_made_records) {
  has_made_records_ |= has_made_records.value_or(false);
  return has_made_records.status();
}

Status ConflictResolver::ResolveConflictCopies(ConflictScope scope, const Request& request,
                                               const ProgressSink& progress) {
  Ledger& ledger = files_.ledger();
  if (!ledger.catalog().Read([](Tree& tree) { return tree.may_have_conflicts(); })) return Ok();
  std::vector<Location> batch;
  const auto add_to_batch = [&](Tree&, const Location& location, const Resident&) {
    if (batch.empty() || batch.back() != location) batch.push_back(location);
    return Ok();
  };
  const auto resolve_batch = [&]() -> Status {
    for (const Location& location : std::exchange(batch, {})) {
      CFS_RETURN_IF_ERROR(progress(0, 0));
      if (ResolveConflict(location, request, progress).ok()) continue;
      CFS_RETURN_IF_ERROR(ledger.Read([&](Tree& tree) {
        return MergeQueue(tree, ledger.parts().index)
            .AddTask({MergeTask::Kind::kConflict, location.directory, location.name});
      }));
    }
    if (const auto listener = files_.listener()) listener->AwaitChanges();
    return progress(0, 0);
  };
  return ScanConflictCopies(ledger.catalog(), scope, add_to_batch, resolve_batch);
}

Status ConflictResolver::ResolveConflict(const Location& location, const Request& request,
                                         const ProgressSink& progress) {
  Status status = RemoveDuplicates(location, request, progress);
  status.Update(RecordResult(MergeGitRefs(files_, contents_, location)));
  status.Update(RecordResult(MergeReftables(files_, contents_, location)));
  return status;
}

Status ConflictResolver::RemoveDuplicates(const Location& location, const Request& request,
                                          const ProgressSink& progress) {
  CFS_ASSIGN_OR_RETURN(const std::vector<ConflictSide> sides, files_.ledger().Read([&](Tree& tree) {
    return ListConflictSides(tree, location);
  }));
  Status status;
  std::vector<const ConflictSide*> kept_sides;
  for (const ConflictSide& side : sides) {
    const auto kept = std::ranges::find_if(kept_sides, [&](const ConflictSide* later) {
      const StatusOr<bool> is_equal = CompareSides(side, *later, request, progress);
      status.Update(is_equal.status());
      return is_equal.value_or(false);
    });
    if (kept == kept_sides.end()) {
      kept_sides.push_back(&side);
      continue;
    }
    status.Update(files_.Replace([&](Transaction& transaction) -> Status {
      CFS_RETURN_IF_ERROR(RemoveSideIfUnchanged(transaction, location, side, **kept));
      has_made_records_ |= transaction.has_committed();
      return Ok();
    }));
  }
  return status;
}

StatusOr<bool> ConflictResolver::CompareSides(const ConflictSide& duplicate,
                                              const ConflictSide& kept, const Request& request,
                                              const ProgressSink& progress) {
  if (duplicate.file.type != kept.file.type || duplicate.file.change == kept.file.change)
    return false;
  if (HasUnsavedChanges(files_, duplicate) || HasUnsavedChanges(files_, kept))
    return Fail(Failure::kOther, "a side of the conflict is being written");
  for (size_t index = 0; index < kSidecarSuffixes.size(); ++index) {
    const ConflictFile& sidecar = duplicate.sidecars[index];
    if (kSidecarSuffixes[index] == kSharedMemorySuffix) {
      if (!sidecar.exists()) continue;
      CFS_ASSIGN_OR_RETURN(const auto file,
                           FileContent::Open(contents_, FromProto(sidecar.content)));
      const StatusOr<SidecarHeader> header = ReadSidecarHeader(*file);
      if (header.ok() && *header == SidecarHeader::kWalIndex) continue;
    }
    // A missing sidecar equals an empty one.
    CFS_ASSIGN_OR_RETURN(const bool is_equal,
                         CompareFiles(sidecar, kept.sidecars[index], request, progress));
    if (!is_equal) return false;
  }
  return CompareFiles(duplicate.file, kept.file, request, progress);
}

StatusOr<bool> ConflictResolver::CompareFiles(const ConflictFile& first, const ConflictFile& second,
                                              const Request& request,
                                              const ProgressSink& progress) {
  constexpr size_t kMaxRememberedPairs = 50'000;
  const std::pair versions(first.change, second.change);
  if (first.link_target != second.link_target || first.device_number != second.device_number ||
      first.content.size() != second.content.size() || different_versions_.contains(versions)) {
    return false;
  }
  const bool may_fetch =
      request.fetch_for_author == first.author || request.fetch_for_author == second.author;
  CFS_ASSIGN_OR_RETURN(const bool is_equal,
                       CompareContents(contents_, first.content, second.content,
                                       may_fetch ? IfAbsent::kFetch : IfAbsent::kFail, progress));
  if (!is_equal && different_versions_.size() < kMaxRememberedPairs)
    different_versions_.insert(versions);
  return is_equal;
}

}  // namespace cipherfs
