#include "vault/maintenance/purge.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/engine.h"
#include "vault/history/file_lineage.h"
#include "vault/history/history.h"
#include "vault/history/sqlite_files.h"
#include "vault/history/tree_removal.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/maintenance/census.h"
#include "vault/maintenance/condemnation.h"
#include "vault/maintenance/history_sweep.h"
#include "vault/maintenance/roots.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/paths/key.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

// True if one of the latest versions of `key` can be read and has a SQLite header.
bool HasSqliteVersion(Vault& vault, const std::string& key) {
  constexpr size_t kVersionCount = 3;
  const HistoryPage page = ListHistory(vault, key, kVersionCount).value_or(HistoryPage{});
  return std::ranges::any_of(page.entries, [&](const HistoryEntry& entry) {
    const auto file = vault.OpenFile(entry.file, {.version = entry.version});
    std::string header(kSqliteHeaderBytes, '\0');
    return file.ok() && (*file)->Read(0, header).ok() && IsSqliteHeader(header);
  });
}

// The suffixes of the sidecars that the file at `names` has ever had.
StatusOr<std::vector<std::string_view>> ListUsedSidecarSuffixes(
    Tree& tree, std::span<const std::string_view> names) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet parents,
                       DirectoriesAt(tree, names.first(names.size() - 1)));
  std::vector<std::string_view> suffixes;
  for (const std::string_view suffix : kSidecarSuffixes) {
    const PastName name{parents, std::string(names.back()).append(suffix)};
    CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(tree, name, kLastRecordId, 1));
    CFS_ASSIGN_OR_RETURN(const DirectorySet directories, DirectoriesAt(tree, name));
    bool is_used = !tenancies.empty();
    // The sidecar of a conflict copy has no record of its name.
    if (!is_used && ConflictStem(name.name) && name.name.size() <= kMaxNameBytes) {
      for (const NodeId parent : parents) {
        CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, parent, name.name));
        is_used |= resident.has_value();
      }
    }
    if (is_used && directories.empty()) suffixes.push_back(suffix);
  }
  return suffixes;
}

// Removes the last of `names` plus each of `suffixes`, and those names' conflict copies, which are
// versions of the same paths.
Status RemovePresent(Vault& vault, std::span<const std::string_view> names,
                     std::span<const std::string_view> suffixes) {
  const StatusOr<Attributes> parent = FindKey(vault, names.first(names.size() - 1));
  if (!parent.ok() && !PosixErrorOf(parent.status())) return parent.status();
  if (!parent.ok() || !S_ISDIR(parent->mode)) return Ok();
  TreeRemoval removal;
  for (const std::string_view suffix : suffixes) {
    const std::string name = std::string(names.back()).append(suffix);
    CFS_ASSIGN_OR_RETURN(const auto residents, vault.engine().ledger().Read([&](Tree& tree) {
      return ResidentsOf(tree, parent->node, name);
    }));
    removal.Add({parent->node, name});
    for (const Resident& resident : residents) {
      if (resident.is_conflict_copy()) removal.Add({parent->node, resident.shown_as});
    }
  }
  while (!removal.done()) {
    CFS_RETURN_IF_ERROR(vault.engine().files().ReplaceAndShow(
        [&](Transaction& transaction) { return removal.Step(transaction); }));
  }
  return Ok();
}

// Picks every version that does not show, and learns the units of all. A file that exists outside
// the purged key loses versions only if that key names the file itself, not a directory above it.
class Purger final : public HistorySweep {
 public:
  Purger(UnitStore& units, bool is_database)
      : is_database_(is_database),
        walk_(units, [this](const Unit& unit) { units_.insert(TagOf(unit)); }) {}

  Status PurgeKey(Engine& engine, const std::string& key, const ProgressSink& progress) {
    key_ = key;
    return Run(engine, key, pb::PURGED, progress);
  }

  const std::vector<std::string>& lost_history() const { return lost_history_; }
  uint64_t versions() const { return versions_; }
  UnitTags& units() { return units_; }

 private:
  struct PendingFile {
    NodeId node;
    VersionId end = kLastVersionId;  // Only older versions remain to be purged.
  };

  Status BeginPath(Tree&, const std::string& key, const PastName&, RetireList&) override {
    is_beneath_key_ = key != key_;
    return Ok();
  }

  Status Judge(Tree& tree, const PastName& name, const PathVersions& next,
               RetireList& picked) override {
    for (const Tenancy& tenancy : next.tenancies) {
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, tenancy.node));
      const pb::Entry& last = *LastEntry(*view.node);
      if (S_ISREG(view.node->type())) CFS_RETURN_IF_ERROR(QueueIfOwned(tree, name, tenancy, view));
      // A directory that was renamed away has taken its past along.
      if (view.is_shown() || (view.is_directory() && !name.Is(last.directory(), last.name())))
        continue;
      if (is_beneath_key_ && !view.is_directory()) {
        CFS_ASSIGN_OR_RETURN(const auto successor, FindExistingSuccessor(tree, view.id, key_));
        if (successor) continue;
      }
      picked.Add(tenancy.node, tenancy.node.As<VersionId>());
    }
    NodeId file;
    std::optional<NodeId> successor;
    for (const PathVersion& version : next.versions) {
      if (std::exchange(file, version.tenancy.node) != version.tenancy.node) {
        CFS_ASSIGN_OR_RETURN(successor, FindExistingSuccessor(tree, file, key_));
      }
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
      if (version.next.part == VersionCursor::Part::kEarlier) {
        // What a file was before it passed through this path belongs to where it is.
        CFS_ASSIGN_OR_RETURN(const bool is_home, IsHome(tree, file, name));
        if (!is_home || view.is_shown()) continue;
      }
      CFS_RETURN_IF_ERROR(PurgeVersion(tree, view, version.id, version.summary, successor, picked));
    }
    return Ok();
  }

  // Queues a file that ended its life at the purged path, or lost a hard link there. One that was
  // renamed away belongs to its new path.
  Status QueueIfOwned(Tree& tree, const PastName& name, const Tenancy& tenancy,
                      const NodeView& view) {
    CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, tenancy, name));
    if (view.is_shown()) {
      if (end.deleted && end.left) pending_.push_back({view.id, end.left->As<VersionId>()});
      return Ok();
    }
    CFS_ASSIGN_OR_RETURN(const bool is_home, IsHome(tree, view.id, name));
    if (is_home || (end.deleted && !end.was_last)) pending_.push_back({view.id});
    return Ok();
  }

  // Purges some versions of a queued file under whatever names they had and, after its oldest,
  // queues the files that it succeeded.
  StatusOr<bool> RunPendingStep(Tree& tree, RetireList& picked) override {
    constexpr size_t kBatchVersionCount = 32;
    if (pending_.empty()) return false;
    const PendingFile file = pending_.back();
    pending_.pop_back();
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file.node));
    // Without links, a deleted file here is the purged one, whoever has its earlier names now.
    std::optional<NodeId> successor;
    if (view.is_shown() || view.node->has_links()) {
      CFS_ASSIGN_OR_RETURN(successor, FindExistingSuccessor(tree, file.node, key_));
    }
    const bool is_kept = successor && is_beneath_key_;
    std::vector<std::pair<VersionId, pb::VersionSummary>> versions;
    CFS_RETURN_IF_ERROR(ScanVersions(tree.index(), file.node, file.end,
                                     [&](VersionId id, pb::VersionSummary& summary) {
                                       versions.emplace_back(id, std::move(summary));
                                       return versions.size() < kBatchVersionCount;
                                     }));
    for (const auto& [id, summary] : versions) {
      CFS_RETURN_IF_ERROR(PurgeVersion(tree, view, id, summary, successor, picked));
      if (!is_kept) CFS_RETURN_IF_ERROR(PurgeConflictTwin(tree, file.node, id, picked));
    }
    if (versions.size() == kBatchVersionCount) {
      pending_.push_back({file.node, versions.back().first});
      return true;
    }
    if (is_kept && view.node->has_links()) return true;
    if (!view.is_shown()) picked.Add(file.node, file.node.As<VersionId>());
    if (is_database_ && !is_beneath_key_) CFS_RETURN_IF_ERROR(QueueEarlierLogs(tree, file.node));
    CFS_ASSIGN_OR_RETURN(const auto predecessors, FindPredecessorFiles(tree, file.node));
    for (const NodeId predecessor : predecessors) {
      CFS_RETURN_IF_ERROR(QueueRelatedFile(tree, predecessor, file.node));
    }
    return true;
  }

  // Queues the deleted logs that `database` had under its earlier names.
  Status QueueEarlierLogs(Tree& tree, NodeId database) {
    std::vector<std::pair<RecordId, Location>> names;
    CFS_RETURN_IF_ERROR(tree.ScanRecords(database, {}, [&](const pb::Record& record) {
      const pb::Place& place = record.place();
      if (record.has_place())
        names.emplace_back(IdOf(record.id()), Location{NodeOf(place.directory()), place.name()});
      return true;
    }));
    for (size_t index = 0; index + 1 < names.size(); ++index) {
      const auto visit = [&](const Tenancy& log) -> StatusOr<bool> {
        if (log.placed < names[index].first) return false;
        CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, log.node));
        if (view.head == nullptr) return true;
        // A log that was left behind is only named, as another database may be using it.
        if (view.is_shown()) {
          contents_.push_back(view.head->content());
        } else if (related_files_.insert(log.node).second) {
          pending_.push_back({log.node});
        }
        return true;
      };
      const Location& location = names[index].second;
      for (const std::string_view suffix : {kWalSuffix, kRollbackJournalSuffix}) {
        CFS_RETURN_IF_ERROR(ScanTenancies(tree.index(), location.directory,
                                          location.name + std::string(suffix),
                                          names[index + 1].first, visit));
      }
    }
    return Ok();
  }

  // A conflict copy that became a file of its own shares one version with the file it came from.
  Status PurgeConflictTwin(Tree& tree, NodeId file, VersionId version, RetireList& picked) {
    const auto copy = version.As<NodeId>();
    if (copy != file) {
      CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(copy));
      return node && !IsShown(*node) ? QueueRelatedFile(tree, copy, file) : Ok();
    }
    CFS_ASSIGN_OR_RETURN(const auto origin, tree.FindFileOfLoser(copy));
    if (!origin) return Ok();
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, *origin));
    CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree.index(), *origin, version));
    return summary ? PurgeVersion(tree, view, version, *summary, std::nullopt, picked) : Ok();
  }

  // A file that still has a name keeps the versions from `successor` on.
  Status QueueRelatedFile(Tree& tree, NodeId file, NodeId successor) {
    if (!related_files_.insert(file).second) return Ok();
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
    pending_.push_back({file, view.is_shown() ? successor.As<VersionId>() : kLastVersionId});
    return Ok();
  }

  // `successor` is the existing file, if any, whose history has `version`.
  Status PurgeVersion(Tree& tree, const NodeView& file, VersionId version,
                      const pb::VersionSummary& summary, std::optional<NodeId> successor,
                      RetireList& picked) {
    if (successor && is_beneath_key_) {
      CFS_ASSIGN_OR_RETURN(contents_.emplace_back(), ContentOf(tree, file.id, version));
      return Ok();
    }
    if (picked_versions_.size() == RetireList::kEnoughVersions) picked_versions_.clear();
    if (!picked_versions_.emplace(file.id, version).second) return Ok();
    CFS_ASSIGN_OR_RETURN(contents_.emplace_back(), ContentOf(tree, file.id, version));
    if (summary.retirement() == pb::PURGED || ShowsVersion(*file.node, version)) return Ok();
    picked.Add(file.id, version);
    ++versions_;
    if (!successor || lost_history_.size() == PurgeSummary::kMaxSharers) return Ok();
    CFS_ASSIGN_OR_RETURN(std::string key, PathOf(tree, *successor));
    if (!std::ranges::contains(lost_history_, key)) lost_history_.push_back(std::move(key));
    return Ok();
  }

  Status EndTurn(bool) override {
    // The maps of retired versions may be gone.
    for (const pb::Content& content : contents_) walk_.Through(content).IgnoreError();
    contents_.clear();
    return Ok();
  }

  const bool is_database_;
  std::string key_;
  bool is_beneath_key_ = false;  // Of the path being swept.
  std::vector<std::string> lost_history_;
  uint64_t versions_ = 0;
  // The recent ones; two paths may have the same version.
  absl::flat_hash_set<std::pair<NodeId, VersionId>> picked_versions_;
  std::vector<PendingFile> pending_;
  absl::flat_hash_set<NodeId> related_files_;  // Those that QueueRelatedFile has seen.
  std::vector<pb::Content> contents_;
  UnitTags units_;
  UnitWalk walk_;
};

Status FindSharers(Engine& engine, const UnitTags& purged, const ProgressSink& progress,
                   PurgeSummary& summary) {
  UnitTags counted;
  bool is_sharer = false;
  UnitWalk walk(engine.contents().units(), [&](const Unit& unit) {
    if (!purged.contains(TagOf(unit))) return;
    is_sharer = true;
    if (counted.insert(TagOf(unit)).second) summary.remaining_bytes += unit.size;
  });

  NodeId holder;
  const auto visit = [&](const Root& root) -> Status {
    if (std::exchange(holder, root.holder) != root.holder) walk.ForgetPages();
    walk.Through(root.content).IgnoreError();
    if (!std::exchange(is_sharer, false) || summary.sharers.size() == PurgeSummary::kMaxSharers) {
      return Ok();
    }
    std::string key = engine.ledger()
                          .Read([&](Tree& tree) { return PathOf(tree, holder); })
                          .value_or(holder.Hex());
    if (!std::ranges::contains(summary.sharers, key)) summary.sharers.push_back(std::move(key));
    return Ok();
  };
  CFS_RETURN_IF_ERROR(ForEachRoot(engine.ledger().catalog(), visit, progress));

  // Going by what is stored, as whoever kept it may have let go since.
  CFS_ASSIGN_OR_RETURN(const CondemnedPacks condemned, FindCondemnedPacks(engine));
  return ForEachPack(engine.ledger().catalog(), [&](const pb::Record& record) {
    if (condemned.contains(PackSummary::Of(record).id)) return Ok();
    return ForEachUnit(record.locator(), [&](std::string_view unit, uint32_t, uint32_t) {
      summary.is_open |= purged.contains(TagOf(unit)) && !counted.contains(TagOf(unit));
      return Ok();
    });
  });
}

}  // namespace

StatusOr<PurgeSummary> Purge(Vault& vault, std::string_view key, const ProgressSink& progress,
                             const NewCredentials& credentials) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  if (names.empty()) {
    return Fail(Failure::kBadInput, "name what to purge; to erase everything, delete the vault");
  }
  Engine& engine = vault.engine();
  CFS_RETURN_IF_ERROR(engine.RequireAdmin("purge"));
  CFS_RETURN_IF_ERROR(engine.Admit(0));
  // Versions that other devices have published must go too. A failure shows in the collection.
  if (engine.has_stores())
    SyncVault(vault, {.scope = SyncScope::kIndex, .credentials = credentials}).IgnoreError();
  CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  CFS_ASSIGN_OR_RETURN(auto suffixes, engine.ledger().Read([&](Tree& tree) {
    return ListUsedSidecarSuffixes(tree, names);
  }));
  suffixes.emplace_back();  // The key itself goes last, so that a second run finds its header.
  const std::string whole_key = JoinKey(names);
  const bool is_database = std::ranges::any_of(suffixes, [&](std::string_view suffix) {
    return HasSqliteVersion(vault, whole_key + std::string(suffix));
  });
  if (!is_database) suffixes = {std::string_view()};
  CFS_RETURN_IF_ERROR(RemovePresent(vault, names, suffixes));

  Purger purger(engine.contents().units(), is_database);
  Status hidden;
  for (const std::string_view suffix : suffixes) {
    if (hidden.ok()) hidden = purger.PurgeKey(engine, whole_key + std::string(suffix), progress);
  }
  if (const auto listener = engine.files().listener())
    listener->PastChanged(ChangeListener::Past::kTimesAndSnapshots);
  CFS_RETURN_IF_ERROR(hidden);

  PurgeSummary summary{.versions = purger.versions()};
  summary.lost_history = purger.lost_history();
  CFS_ASSIGN_OR_RETURN(
      summary.collected,
      Collect(vault, {.thorough = true, .progress = progress, .credentials = credentials}));
  // Work done meanwhile may have kept a journal file that holds the content too.
  CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  CFS_RETURN_IF_ERROR(engine.ledger().CheckpointIfChanged());
  CFS_RETURN_IF_ERROR(FindSharers(engine, purger.units(), progress, summary));
  return summary;
}

}  // namespace cipherfs
