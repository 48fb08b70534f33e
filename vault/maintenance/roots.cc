#include "vault/maintenance/roots.h"

#include <absl/container/flat_hash_set.h>

#include <list>
#include <string>
#include <utility>
#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/past.h"
#include "vault/tree/rows.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

using Versions = absl::flat_hash_set<VersionId>;

void AddShown(const pb::Node& node, Versions& versions) {
  if (!IsShown(node)) return;
  for (const pb::Head& head : node.heads()) versions.insert(IdOf<VersionId>(head.id()));
  if (const pb::Head* head = MainHead(node)) versions.insert(IdOf<VersionId>(head->id()));
}

// One pass over the file's records serves all the cuts: each shares the fold of the records that it
// wholly contains, and goes on alone only over those that it partly does.
StatusOr<Versions> VersionsInSnapshots(Tree& tree, NodeId file, const Past::Cuts& cuts) {
  Versions versions;
  pb::Node shared;
  auto next = cuts.begin();
  std::list<std::pair<const Cut*, pb::Node>> alone;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(file, {}, [&](const pb::Record& record) {
    const uint64_t time = record.id().time();
    for (; next != cuts.end() && (*next)->whole_until() < time; ++next) {
      if ((*next)->last_time() < time) {
        AddShown(shared, versions);
      } else {
        alone.emplace_back(next->get(), shared);
      }
    }
    for (auto at = alone.begin(); at != alone.end();) {
      auto& [cut, node] = *at;
      if (cut->Contains(record)) Fold(record, node);
      const bool ended = cut->last_time() < time;
      if (ended) AddShown(node, versions);
      at = ended ? alone.erase(at) : std::next(at);
    }
    Fold(record, shared);
    return next != cuts.end() || !alone.empty();
  }));
  if (next != cuts.end()) AddShown(shared, versions);
  for (const auto& [cut, node] : alone) AddShown(node, versions);
  return versions;
}

class RootFinder {
 public:
  // It reads the records themselves, so that a missing derived row can only keep too much.
  Status TakeTurn(Tree& tree, std::vector<Root>& roots) {
    constexpr size_t kRowsPerTurn = 256;
    total_ = tree.totals().versions();
    size_t rows = 0;
    const std::string from = *std::exchange(from_, std::nullopt);
    return ScanRows(tree.index(), rows::Key(rows::kRecord), from,
                    [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                      if (++rows > kRowsPerTurn) {
                        from_ = key;
                        return false;
                      }
                      if (!ParseMessage(row, record_)) return DamagedRow();
                      if (record_.version().has_content()) CFS_RETURN_IF_ERROR(Judge(tree, roots));
                      return true;
                    });
  }

  bool done() const { return !from_; }
  Status Report(const ProgressSink& progress) const {
    return progress(seen_, std::max(seen_, total_));
  }

 private:
  Status Judge(Tree& tree, std::vector<Root>& roots) {
    ++seen_;
    const NodeId file = NodeOf(record_.node());
    Root root{file, VersionIdOf(record_), file};
    CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(root.file));
    root.shows = node && ShowsVersion(*node, root.version);
    if (root.shows) {
      root.is_resurrected = node->heads().empty();
      if (IdOf<VersionId>(MainHead(*node)->id()) != root.version)
        root.holder = root.version.As<NodeId>();
    } else {
      CFS_ASSIGN_OR_RETURN(const auto retirement, RetirementOf(tree, root.file, root.version));
      if (retirement == pb::PURGED) return Ok();
      if (retirement != pb::KEPT) {
        CFS_ASSIGN_OR_RETURN(const bool held, IsInSnapshot(tree, root));
        if (!held) return Ok();
      }
    }
    root.content.Swap(record_.mutable_version()->mutable_content());
    roots.push_back(std::move(root));
    return Ok();
  }

  StatusOr<bool> IsInSnapshot(Tree& tree, const Root& root) {
    // Asked anew each time, as a snapshot may have been made since the last turn.
    CFS_ASSIGN_OR_RETURN(auto cuts, tree.past().SnapshotCuts());
    if (cuts->empty()) return false;
    if (cuts != cuts_ || root.file != file_) {
      CFS_ASSIGN_OR_RETURN(in_snapshots_, VersionsInSnapshots(tree, root.file, *cuts));
      cuts_ = std::move(cuts);
      file_ = root.file;
    }
    return in_snapshots_.contains(root.version);
  }

  std::optional<std::string> from_ = "";
  pb::Record record_;
  uint64_t seen_ = 0;
  uint64_t total_ = 0;

  // The last answer of VersionsInSnapshots, and what it was for.
  std::shared_ptr<const Past::Cuts> cuts_;
  NodeId file_;
  Versions in_snapshots_;
};

}  // namespace

Status ForEachRoot(Catalog& catalog, absl::FunctionRef<Status(const Root&)> visit,
                   const ProgressSink& progress) {
  RootFinder finder;
  std::vector<Root> roots;
  while (!finder.done()) {
    roots.clear();
    CFS_RETURN_IF_ERROR(
        catalog.ReadInTurn([&](Tree& tree) { return finder.TakeTurn(tree, roots); }));
    for (const Root& root : roots) CFS_RETURN_IF_ERROR(visit(root));
    CFS_RETURN_IF_ERROR(finder.Report(progress));
  }
  return Ok();
}

}  // namespace cipherfs
