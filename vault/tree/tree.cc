#include "vault/tree/tree.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "vault/tree/applier.h"
#include "vault/tree/fold.h"
#include "vault/tree/past.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

constexpr size_t kCandidateBytes = rows::kIdBytes + 1;

Candidates ParseCandidates(std::string_view row) {
  Candidates candidates;
  for (; row.size() >= kCandidateBytes; row.remove_prefix(kCandidateBytes)) {
    candidates.push_back(
        {.id = rows::LoadId<NodeId>(row), .is_directory = row[rows::kIdBytes] != 0});
  }
  return candidates;
}

std::string NamesPrefix(NodeId id, const pb::Node& directory) {
  return rows::Key(rows::kName, NodeId{id.time, id.log + directory.children().moves()});
}

std::string LogSpanKey(LogId log) {
  std::string key = rows::Key(rows::kLogSpan);
  AppendBigEndian(log, key);
  return key;
}

StatusOr<Tree::LogSpan> ParseLogSpan(std::string_view key, std::string_view row) {
  if (key.size() != 1 + sizeof(LogId) || row.size() != 2 * sizeof(uint64_t)) return DamagedRow();
  return Tree::LogSpan{.log = LoadBigEndian<LogId>(&key[1]),
                       .first = LoadBigEndian<uint64_t>(row.data()),
                       .last = LoadBigEndian<uint64_t>(&row[sizeof(uint64_t)])};
}

}  // namespace

PackSummary PackSummary::Of(const pb::Record& locator) {
  const auto& sizes = locator.locator().sealed_sizes();
  return {.id = Digest::From(locator.locator().pack()).value_or(Digest()),
          .recorded = locator.id().time(),
          .log = locator.id().log(),
          .bytes = std::ranges::fold_left(sizes, locator.locator().padding(), std::plus()),
          .units = static_cast<uint32_t>(sizes.size()),
          .holds_pages = locator.locator().holds_pages(),
          .is_repacked = locator.locator().repacked(),
          .is_rescued = locator.locator().rescued()};
}

StatusOr<std::unique_ptr<Tree>> Tree::Open(Index& index, Owner owner) {
  std::unique_ptr<Tree> tree(new Tree(index, owner));
  CFS_ASSIGN_OR_RETURN(const auto totals, ReadRow<pb::Totals>(index, rows::Key(rows::kTotals)));
  tree->totals_.set_layout(rows::kLayout);
  if (totals) tree->totals_ = *totals;
  // Its rows may mean anything, so nothing may be read from it or added to it.
  if (tree->totals_.layout() > rows::kLayout) return Damage("a newer cipherfs made it");
  return tree;
}

Tree::Tree(Index& index, Owner owner)
    : TreeView(index, owner), writable_index_(index), past_(std::make_unique<Past>(*this)) {}

Tree::~Tree() = default;

Status Tree::CheckLayout() const {
  if (totals_.layout() == rows::kLayout) return Ok();
  return Fail(
      Failure::kOther,
      "the index is an older version's, and could not be rebuilt when the vault was opened; "
      "free some space on its disk, then run 'cipherfs check --repair'");
}

Status Tree::Apply(std::span<const pb::Record* const> records) {
  Status status = Applier(*this).Run(records);
  if (!status.ok()) {
    nodes_.Clear();
    names_.Clear();
  }
  return status;
}

void Tree::SaveTotals() {
  date_runs_.Flush();
  SaveLogSpan();
  writable_index_.Put(rows::Key(rows::kTotals), totals_.SerializeAsString());
}

StatusOr<std::shared_ptr<pb::Node>> Tree::LoadNode(NodeId id) {
  if (auto cached = nodes_.Find(id)) return cached;
  CFS_ASSIGN_OR_RETURN(const auto row, index().Get(rows::Key(rows::kNode, id)));
  if (row) return CacheNode(id, *row);
  return id == kRootNode ? CacheNode(id, BlankNode(id).SerializeAsString()) : nullptr;
}

StatusOr<std::shared_ptr<pb::Node>> Tree::CacheNode(NodeId id, std::string_view row) {
  auto node = std::make_shared<pb::Node>();
  if (!ParseMessage(row, *node)) return DamagedRow();
  nodes_.Insert(id, node, WeightOfMessage(row.size()));
  return node;
}

// A directory's nodes were mostly made together, so their rows are neighbours, and a step to the
// next row costs far less than a search. Where they prove to be scattered, ever more are passed
// over.
Status Tree::Preload(std::span<const NodeId> nodes) {
  constexpr size_t kMaxGapRows = 12;
  constexpr ptrdiff_t kFewNodes = 4;
  std::vector<NodeId> wanted;
  std::ranges::copy_if(nodes, std::back_inserter(wanted),
                       [&](NodeId id) { return !nodes_.Find(id); });
  std::ranges::sort(wanted);

  ptrdiff_t passed_over = 1;
  for (auto next = wanted.begin(); wanted.end() - next >= kFewNodes;) {
    const auto first = next;
    size_t gap = 0;
    CFS_RETURN_IF_ERROR(ScanRows(index(), rows::Key(rows::kNode), rows::Key(rows::kNode, *next),
                                 [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                                   const auto id = rows::LoadId<NodeId>(key.substr(1));
                                   next = std::lower_bound(next, wanted.end(), id);
                                   if (next == wanted.end()) return false;
                                   if (*next != id) return ++gap < kMaxGapRows;
                                   CFS_RETURN_IF_ERROR(CacheNode(id, row).status());
                                   gap = 0;
                                   return ++next != wanted.end();
                                 }));
    if (next - first >= kFewNodes) continue;
    next += std::min(passed_over, wanted.end() - next);
    passed_over *= 2;
  }
  return Ok();
}

void Tree::SaveNode(NodeId id, std::shared_ptr<pb::Node> node) {
  std::string row = node->SerializeAsString();
  nodes_.Insert(id, std::move(node), WeightOfMessage(row.size()));
  writable_index_.Put(rows::Key(rows::kNode, id), row);
}

StatusOr<std::optional<NodeId>> Tree::FindFileOfLoser(NodeId head) {
  CFS_ASSIGN_OR_RETURN(const auto file, index().Get(rows::Key(rows::kLoser, head)));
  if (!file) return std::nullopt;
  return rows::LoadId<NodeId>(*file);
}

StatusOr<Candidates> Tree::CandidatesAt(NodeId directory, std::string_view name) {
  if (const auto names = names_.Find(directory)) {
    const auto found = names->find(name);
    return found == names->end() ? Candidates() : found->second;
  }
  // While records are being applied, a new directory has no row yet.
  CFS_ASSIGN_OR_RETURN(const auto node, FindNode(directory));
  std::string key = NamesPrefix(directory, node ? *node : pb::Node::default_instance());
  CFS_ASSIGN_OR_RETURN(const auto row, index().Get(key.append(name)));
  return ParseCandidates(row ? *row : std::string_view());
}

Status Tree::ScanNames(NodeId directory, std::string_view first, NameVisitor visit) {
  CFS_ASSIGN_OR_RETURN(const auto node, FindNode(directory));
  if (!node) return Ok();
  std::shared_ptr<const NameCache::Names> names = names_.Find(directory);
  if (!names) {
    if (!first.empty() || node->children().shown() > NameCache::kMaxNamesPerDirectory) {
      return ScanNameRows(directory, *node, first, visit);
    }
    NameCache::Names all;
    CFS_RETURN_IF_ERROR(ScanNameRows(directory, *node, {},
                                     [&](std::string_view name, const Candidates& candidates) {
                                       all.emplace_hint(all.end(), name, candidates);
                                       return true;
                                     }));
    names = names_.Add(directory, std::move(all));
  }
  for (auto at = names->lower_bound(first); at != names->end() && visit(at->first, at->second);)
    ++at;
  return Ok();
}

Status Tree::ScanNameRows(NodeId id, const pb::Node& directory, std::string_view first,
                          NameVisitor visit) const {
  uint64_t left = directory.children().shown();
  if (left == 0) return Ok();
  const std::string prefix = NamesPrefix(id, directory);
  return index().Scan(prefix, prefix + std::string(first),
                      [&](std::string_view key, std::string_view row) {
                        const Candidates candidates = ParseCandidates(row);
                        left -= std::min<uint64_t>(left, candidates.size());
                        return visit(key.substr(prefix.size()), candidates) && left > 0;
                      });
}

Status Tree::LeaveRemovedNamesBehind(NodeId id, pb::Node& directory) {
  constexpr uint64_t kMinRemovals = 64;
  constexpr uint64_t kMaxMovedNames = 4096;
  pb::Children& children = *directory.mutable_children();
  if (children.removals() < kMinRemovals + (4 * children.shown()) ||
      children.shown() > kMaxMovedNames) {
    return Ok();
  }
  const std::string old_prefix = NamesPrefix(id, directory);
  std::vector<std::pair<std::string, std::string>> kept;
  uint64_t left = children.shown();
  if (left > 0) {
    CFS_RETURN_IF_ERROR(
        index().Scan(old_prefix, {}, [&](std::string_view key, std::string_view row) {
          kept.emplace_back(key.substr(old_prefix.size()), row);
          left -= std::min<uint64_t>(left, row.size() / kCandidateBytes);
          return left > 0;
        }));
  }
  children.set_removals(0);
  children.set_moves(children.moves() + 1);
  const std::string prefix = NamesPrefix(id, directory);
  for (const auto& [name, row] : kept) {
    writable_index_.Delete(old_prefix + name);
    writable_index_.Put(prefix + name, row);
  }
  return Ok();
}

void Tree::SaveCandidates(const Location& location, const pb::Node& directory,
                          const Candidates& candidates) {
  names_.Update(location.directory, location.name, candidates);
  const std::string key = NamesPrefix(location.directory, directory) + location.name;
  if (candidates.empty()) {
    writable_index_.Delete(key);
    return;
  }
  std::string row;
  for (const Candidate& candidate : candidates) {
    candidate.id.AppendTo(row);
    row.push_back(candidate.is_directory ? 1 : 0);
  }
  writable_index_.Put(key, row);
}

Status Tree::AttachClock(CorroboratedClock& clock) {
  if (!clock.is_started()) {
    // The newest log alone may have been written with the same wrong clock that is read now.
    const uint64_t now_nanos = NanosOf(clock.ReadWallClock());
    uint64_t newest_end = 0;
    uint64_t second_newest_end = 0;
    CFS_RETURN_IF_ERROR(ForEachLog([&](const LogSpan& span) {
      if (span.last > now_nanos + kClockToleranceNanos) return;
      second_newest_end = std::max(second_newest_end, std::min(newest_end, span.last));
      newest_end = std::max(newest_end, span.last);
    }));
    clock.Start(second_newest_end, totals_.latest_time());
    applied_records_ = {};
  }
  corroborated_clock_ = &clock;
  return Ok();
}

Status Tree::NoteRecordDate(const pb::Record& record) {
  const int64_t id_nanos = ToClampedNanos(record.id().time());
  const int64_t wall_nanos = ToClampedNanos(TimeOf(record.wall()));
  AppliedRecords& applied = applied_records_;
  ++applied.count;
  applied.min_id_time = std::min(applied.min_id_time, record.id().time());
  applied.max_wall_nanos = std::max(applied.max_wall_nanos, wall_nanos);
  if (id_nanos - wall_nanos > applied.lagging_id_nanos - applied.lagging_wall_nanos) {
    applied.lagging_id_nanos = id_nanos;
    applied.lagging_wall_nanos = wall_nanos;
  }
  if (record.clock_skew_nanos() != 0 || id_nanos - wall_nanos > kClockToleranceNanos ||
      record.log_start().clock_corrections_size() > 0) {
    totals_.set_has_clock_anomaly(true);
  }
  return date_runs_.AddRecord(record);
}

Status Tree::ExtendLog(RecordId id) {
  if (!busy_log_ || busy_log_->log != id.log) {
    SaveLogSpan();
    const std::string key = LogSpanKey(id.log);
    CFS_ASSIGN_OR_RETURN(const auto row, index().Get(key));
    busy_log_ = {.log = id.log, .first = id.time};
    if (row) {
      CFS_ASSIGN_OR_RETURN(busy_log_, ParseLogSpan(key, *row));
    }
  }
  busy_log_->first = std::min(busy_log_->first, id.time);
  busy_log_->last = std::max(busy_log_->last, id.time);
  return Ok();
}

void Tree::SaveLogSpan() {
  if (!busy_log_) return;
  std::string row;
  AppendBigEndian(busy_log_->first, row);
  AppendBigEndian(busy_log_->last, row);
  writable_index_.Put(LogSpanKey(busy_log_->log), row);
}

Status Tree::ForEachLog(absl::FunctionRef<void(const LogSpan&)> visit) {
  if (busy_log_) visit(*busy_log_);
  return ScanRows(index(), rows::Key(rows::kLogSpan), {},
                  [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                    CFS_ASSIGN_OR_RETURN(const LogSpan span, ParseLogSpan(key, row));
                    if (!busy_log_ || busy_log_->log != span.log) visit(span);
                    return true;
                  });
}

}  // namespace cipherfs
