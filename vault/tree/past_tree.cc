#include "vault/tree/past_tree.h"

#include <algorithm>
#include <string>
#include <utility>

#include "vault/tree/fold.h"
#include "vault/tree/past.h"
#include "vault/tree/rows.h"
#include "vault/tree/versions.h"

namespace cipherfs {

StatusOr<std::shared_ptr<const pb::Node>> PastTree::FindNode(NodeId id) {
  if (auto cached = nodes_.Find(id)) return cached;
  CFS_ASSIGN_OR_RETURN(auto present, tree_.FindNode(id));
  if (!present) return nullptr;
  const bool is_directory = S_ISDIR(present->type());
  if (!is_directory && present->latest().time() <= cut_->whole_until()) return present;

  auto node = std::make_shared<pb::Node>(BlankNode(id));
  // Even with no new record of its own, a directory's moves may have been judged otherwise since.
  CFS_RETURN_IF_ERROR(FoldRecords(id, *node));
  if (is_directory) CFS_RETURN_IF_ERROR(AddChildren(id, *present, *node));
  nodes_.Insert(id, node, WeightOfMessage(node->ByteSizeLong()));
  return node;
}

bool PastTree::MayHaveRivals() const {
  return cut_->is_snapshot() ? cut_->may_have_conflicts() : tree_.totals().met_rivalry();
}

Status PastTree::FoldRecords(NodeId id, pb::Node& node) {
  return ScanRecords(id, {}, [&](const pb::Record& record) -> StatusOr<bool> {
    CFS_ASSIGN_OR_RETURN(const bool counts, cut_->Counts(tree_, record));
    if (counts) Fold(record, node);
    return record.id().time() <= cut_->last_time();
  });
}

Status PastTree::AddChildren(NodeId id, const pb::Node& present, pb::Node& directory) {
  pb::Children& children = *directory.mutable_children();
  if (directory.entries().empty() && directory.has_removed()) {
    CFS_ASSIGN_OR_RETURN(const bool survives, Survives(id, present, directory));
    children.set_shown(survives ? 1 : 0);
    if (!survives) return Ok();
  }
  if (cut_->Contains(IdOf(present.children().changed()),
                     TimeOf(present.children().changed_wall()))) {
    *children.mutable_changed() = present.children().changed();
    *children.mutable_changed_wall() = present.children().changed_wall();
    return Ok();
  }
  const bool ids_follow_dates = !cut_->is_snapshot() && !tree_.totals().has_clock_anomaly();
  const RecordId newest{.time = ids_follow_dates ? cut_->whole_until() : cut_->last_time(),
                        .log = kLastRecordId.log};
  return ScanMessages<pb::Time>(index(), rows::Key(rows::kChange, id),
                                rows::Key(rows::kChange, id, rows::Reversed(newest)),
                                [&](std::string_view key, const pb::Time& wall) {
                                  const auto change = rows::LastReversedId<RecordId>(key);
                                  if (!cut_->Contains(change, TimeOf(wall))) return true;
                                  Set(children.mutable_changed(), change);
                                  *children.mutable_changed_wall() = wall;
                                  return false;
                                });
}

StatusOr<bool> PastTree::Survives(NodeId id, const pb::Node& present, const pb::Node& directory) {
  constexpr int kMaxDepth = 256;
  if (cut_->is_snapshot()) return cut_->IsSurvivor(id);
  // Searching every removed tree would be slow, and something that survived has left a trace.
  if (!IsShown(present) &&
      IdOf(present.children().changed()) < IdOf(directory.removed().unlinked())) {
    return false;
  }
  if (survival_depth_ == kMaxDepth) return true;
  bool found = false;
  ++survival_depth_;
  const Status status = ScanNames(id, {}, [&](std::string_view, const Candidates&) {
    found = true;
    return false;
  });
  --survival_depth_;
  CFS_RETURN_IF_ERROR(status);
  return found;
}

StatusOr<std::optional<NodeId>> PastTree::FindFileOfLoser(NodeId head) {
  if (const std::optional<NodeId> file = tree_.past().FileOfLoser(head)) return file;
  return tree_.FindFileOfLoser(head);
}

StatusOr<bool> PastTree::Keeps(NodeId file, VersionId version) {
  CFS_ASSIGN_OR_RETURN(const pb::Retirement standing, StandingOf(tree_, file, version));
  return cut_->is_snapshot() ? standing != pb::PURGED : standing == pb::KEPT;
}

StatusOr<bool> PastTree::Hides(NodeId id, const pb::Node& node, NodeId shown_as) {
  const pb::Head* head = MainHead(node);
  const VersionId version =
      shown_as == id && head != nullptr ? IdOf<VersionId>(head->id()) : shown_as.As<VersionId>();
  CFS_ASSIGN_OR_RETURN(const pb::Retirement standing, StandingOf(tree_, id, version));
  if (standing == pb::KEPT) return false;
  if (standing == pb::PURGED) return true;
  if (cut_->is_snapshot() || head == nullptr) return false;
  return retired_ == Retired::kHidden;
}

StatusOr<bool> PastTree::AddCandidates(const Tenancy& tenancy, std::string_view name,
                                       Candidates& all) {
  if (!cut_->Contains(tenancy.placed, tenancy.wall)) return true;
  CFS_ASSIGN_OR_RETURN(const auto node, FindNode(tenancy.node));
  // With no rivals, each holder of a name came after the one before had left.
  const bool is_decided = !cut_->is_snapshot() && !MayHaveRivals();
  if (!node || !IsShown(*node)) return !is_decided;
  for (const Placement& placement : PlacementsOf(tenancy.node, *node)) {
    if (placement.location.directory != tenancy.directory || placement.location.name != name) {
      continue;
    }
    CFS_ASSIGN_OR_RETURN(const bool hidden, Hides(tenancy.node, *node, placement.id));
    const Candidate candidate{.id = placement.id, .is_directory = S_ISDIR(node->type())};
    if (hidden || std::ranges::contains(all, candidate)) continue;
    all.insert(std::ranges::lower_bound(all, candidate), candidate);
    if (placement.id != tenancy.node) tree_.past().NoteLoser(placement.id, tenancy.node);
  }
  return all.empty() ? !is_decided : MayHaveRivals();
}

StatusOr<Candidates> PastTree::CandidatesAt(NodeId directory, std::string_view name) {
  Candidates candidates;
  CFS_RETURN_IF_ERROR(ScanTenancies(
      index(), directory, name, {.time = cut_->last_time(), .log = kLastRecordId.log},
      [&](const Tenancy& tenancy) { return AddCandidates(tenancy, name, candidates); }));
  return candidates;
}

Status PastTree::ScanNames(NodeId directory, std::string_view first, NameVisitor visit) {
  std::string name;
  Candidates candidates;
  bool wants_more = true;
  const auto finish_name = [&] {
    return candidates.empty() || visit(name, std::exchange(candidates, {}));
  };
  CFS_RETURN_IF_ERROR(ScanAllTenancies(
      index(), directory, first,
      [&](std::string_view next, const Tenancy& tenancy) -> StatusOr<bool> {
        if (next != name) {
          if (!finish_name()) return false;
          name = next;
          wants_more = true;
        }
        if (wants_more) {
          CFS_ASSIGN_OR_RETURN(wants_more, AddCandidates(tenancy, name, candidates));
        }
        return true;
      }));
  finish_name();
  return Ok();
}

}  // namespace cipherfs
