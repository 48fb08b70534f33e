#include "vault/tree/names.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <tuple>
#include <utility>

#include "vault/tree/conflict_name.h"
#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/tenancies.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {
namespace {

struct Contender {
  Resident resident;
  RecordId rank;
  RecordId change;  // Names the conflict copy.
  int64_t wall_seconds = 0;
  bool matches_database = false;  // A sidecar that was saved with the database that has the name.
};

void AddResidents(NodeId directory, std::string_view name, const Candidates& candidates,
                  std::vector<Resident>& residents) {
  for (const Candidate& candidate : candidates) {
    residents.push_back({.id = candidate.id,
                         .is_directory = candidate.is_directory,
                         .stored_at = {.directory = directory, .name = std::string(name)},
                         .shown_as = std::string(name)});
  }
}

StatusOr<Contender> Weigh(TreeView& tree, Resident resident) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident.id));
  Contender contender{.resident = std::move(resident), .change = view.id.As<RecordId>()};
  contender.wall_seconds = static_cast<int64_t>(view.id.time / Timestamp::kNanosPerSecond);
  if (view.head != nullptr) {
    contender.change = IdOf(view.head->id());
    contender.wall_seconds = view.head->wall_seconds();
  }
  contender.rank = contender.change;
  for (const pb::Entry* entry : ShownEntries(*view.node)) {
    if (LocationOf(*entry) == contender.resident.stored_at) {
      contender.rank = std::max(contender.rank, IdOf(entry->placed()));
    }
  }
  return contender;
}

StatusOr<bool> IsNameStored(TreeView& tree, NodeId directory, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(directory));
  for (const NodeId member : members) {
    CFS_ASSIGN_OR_RETURN(const Candidates candidates, tree.CandidatesAt(member, name));
    if (!candidates.empty()) return true;
  }
  return false;
}

// True even if `name` has since been removed or renamed.
StatusOr<bool> WasNameEverStored(TreeView& tree, NodeId directory, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(directory));
  bool was_stored = false;
  for (const NodeId member : members) {
    CFS_RETURN_IF_ERROR(
        ScanTenancies(tree.index(), member, name, kLastRecordId, [&](const Tenancy&) {
          was_stored = true;
          return false;
        }));
  }
  return was_stored;
}

StatusOr<ConflictNameStyle> SelectNameStyle(TreeView& tree, const Location& stored_at) {
  if (!tree.uses_application_rules()) return ConflictNameStyle::kFullLength;
  // git ignores these only while they keep their extension.
  if (stored_at.name.ends_with(".lock")) return ConflictNameStyle::kDefault;
  CFS_ASSIGN_OR_RETURN(const auto git_directory, FindGitDirectoryOfRefs(tree, stored_at.directory));
  return git_directory ? ConflictNameStyle::kGitRef : ConflictNameStyle::kDefault;
}

// The usual name can be taken: one device may have written it down while another gave the same
// version a second place in the conflict. The tag then counts on.
StatusOr<std::string> FreeConflictName(TreeView& tree, const Contender& file,
                                       const std::vector<Resident>& rivals) {
  const Location& stored_at = file.resident.stored_at;
  CFS_ASSIGN_OR_RETURN(const auto device, tree.DeviceNameOf(file.change.log));
  CFS_ASSIGN_OR_RETURN(const ConflictNameStyle style, SelectNameStyle(tree, stored_at));
  for (RecordId tag = file.change;; ++tag.time) {
    std::string name =
        ConflictName(stored_at.name, device.value_or("unknown"), file.wall_seconds, tag, style);
    CFS_ASSIGN_OR_RETURN(const bool is_stored, IsNameStored(tree, stored_at.directory, name));
    if (!is_stored && !std::ranges::contains(rivals, name, &Resident::shown_as)) return name;
  }
}

// The regular files with a version that are stored under the name of a sidecar's database.
StatusOr<std::vector<Contender>> ListDatabases(TreeView& tree, NodeId directory,
                                               std::string_view name) {
  CFS_ASSIGN_OR_RETURN(std::vector<Resident> residents, ResidentsOf(tree, directory, name));
  std::vector<Contender> databases;
  for (Resident& resident : residents) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident.id));
    if (view.head != nullptr)
      databases.push_back({.resident = std::move(resident), .change = IdOf(view.head->id())});
  }
  return databases;
}

// The one of `databases` that `sidecar` belongs to: the version that its record names or else,
// for files that were copied in or recovered one by one, the nearest in time by the same device.
StatusOr<const Contender*> FindDatabase(TreeView& tree, const Contender& sidecar,
                                        const std::vector<Contender>& databases) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, sidecar.resident.id));
  if (view.head == nullptr) return nullptr;
  CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(view.stored_as, sidecar.change));
  const RecordId named = record ? IdOf(record->version().database_version()) : RecordId();
  CFS_ASSIGN_OR_RETURN(const auto author, tree.DeviceNameOf(sidecar.change.log));
  const auto get_distance = [&](const Contender& database) {
    const auto [earlier, later] = std::minmax(database.change.time, sidecar.change.time);
    return std::pair(database.change.log != sidecar.change.log, later - earlier);
  };
  const Contender* nearest = nullptr;
  for (const Contender& database : databases) {
    if (database.change == named) return &database;
    CFS_ASSIGN_OR_RETURN(const auto database_author, tree.DeviceNameOf(database.change.log));
    if (database_author != author) continue;
    if (nearest == nullptr || get_distance(database) < get_distance(*nearest)) nearest = &database;
  }
  return nearest;
}

// Proposes the name that its database needs for each of `files` that belongs to a conflict copy.
Status PairWithDatabases(TreeView& tree, const SidecarName& name, std::vector<Contender>& files) {
  if (files.empty()) return Ok();
  CFS_ASSIGN_OR_RETURN(
      const std::vector<Contender> databases,
      ListDatabases(tree, files.front().resident.stored_at.directory, name.database_name));
  if (databases.empty()) return Ok();
  for (Contender& file : files) {
    CFS_ASSIGN_OR_RETURN(const Contender* const database, FindDatabase(tree, file, databases));
    if (database == nullptr) continue;
    file.matches_database = !database->resident.is_conflict_copy();
    if (file.matches_database) continue;
    file.resident.database_copy = database->resident.id;
    file.resident.shown_as = database->resident.shown_as + std::string(name.suffix);
  }
  return Ok();
}

// Decides among everything stored under one name: the oldest directory keeps it, or else the file
// changed last. A sidecar follows its database.
StatusOr<std::vector<Resident>> Arbitrate(TreeView& tree, std::vector<Resident> stored) {
  if (stored.empty() || (stored.size() == 1 && !tree.may_have_conflicts())) return stored;
  const std::string name = stored.front().stored_at.name;
  const std::optional<SidecarName> sidecar_name =
      tree.uses_application_rules() ? ParseSidecarName(name) : std::nullopt;
  if (stored.size() == 1 && !sidecar_name) return stored;

  std::vector<Resident> shown;
  std::vector<Contender> files;
  std::ranges::sort(stored, {},
                    [](const Resident& one) { return std::tie(one.id, one.stored_at); });
  stored.erase(std::ranges::unique(stored, {}, &Resident::id).begin(), stored.end());
  for (Resident& resident : stored) {
    if (!resident.is_directory) {
      CFS_ASSIGN_OR_RETURN(files.emplace_back(), Weigh(tree, std::move(resident)));
    } else if (shown.empty()) {
      shown.push_back(std::move(resident));
    }
  }
  if (sidecar_name) CFS_RETURN_IF_ERROR(PairWithDatabases(tree, *sidecar_name, files));
  std::ranges::sort(files, std::greater(), [](const Contender& file) {
    return std::tie(file.matches_database, file.rank, file.change);
  });
  for (Contender& file : files) {
    Resident& resident = file.resident;
    bool is_taken = std::ranges::contains(shown, resident.shown_as, &Resident::shown_as);
    if (!is_taken && resident.database_copy) {
      CFS_ASSIGN_OR_RETURN(is_taken,
                           IsNameStored(tree, resident.stored_at.directory, resident.shown_as));
    }
    if (is_taken || resident.shown_as.size() > kMaxNameBytes) {
      resident.database_copy.reset();
      CFS_ASSIGN_OR_RETURN(resident.shown_as, FreeConflictName(tree, file, shown));
    }
    shown.push_back(std::move(resident));
  }
  std::ranges::sort(shown, {}, [](const Resident& resident) {
    return std::pair(resident.is_conflict_copy(), std::string_view(resident.shown_as));
  });
  return shown;
}

using StoredNames = std::map<std::string, std::vector<Resident>, std::less<>>;

// The first `limit` names from `first` on.
StatusOr<StoredNames> ScanNames(TreeView& tree, NodeId directory, std::string_view first,
                                size_t limit) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(directory));
  StoredNames names;
  for (const NodeId member : members) {
    size_t seen = 0;
    CFS_RETURN_IF_ERROR(
        tree.ScanNames(member, first, [&](std::string_view name, const Candidates& candidates) {
          AddResidents(member, name, candidates, names[std::string(name)]);
          return ++seen < limit;
        }));
  }
  while (names.size() > limit) names.erase(std::prev(names.end()));
  return names;
}

std::string PositionOf(const Resident& resident) {
  if (!resident.is_conflict_copy()) return resident.shown_as;
  return resident.stored_at.name + '\0' + resident.shown_as;
}

// Visits the residents from the name `first` on, until `visit` returns false.
Status ForEachResident(TreeView& tree, NodeId directory, std::string first, size_t batch,
                       absl::FunctionRef<bool(Resident&)> visit) {
  while (true) {
    CFS_ASSIGN_OR_RETURN(StoredNames names, ScanNames(tree, directory, first, batch));
    for (auto& [name, stored] : names) {
      CFS_ASSIGN_OR_RETURN(std::vector<Resident> residents, Arbitrate(tree, std::move(stored)));
      for (Resident& resident : residents) {
        if (!visit(resident)) return Ok();
      }
    }
    if (names.size() < batch) return Ok();
    first = names.rbegin()->first + '\0';
  }
}

constexpr size_t kSearchBatch = 64;

// A file may have lost the name that its entry claims.
StatusOr<std::string> ShownName(TreeView& tree, const NodeView& view, const pb::Entry& entry) {
  if (view.is_directory() || !view.is_shown()) return entry.name();
  CFS_ASSIGN_OR_RETURN(const std::vector<Resident> residents,
                       ResidentsOf(tree, NodeOf(entry.directory()), entry.name()));
  const auto own = std::ranges::find(residents, view.id, &Resident::id);
  return own == residents.end() ? entry.name() : own->shown_as;
}

}  // namespace

StatusOr<std::vector<Resident>> ResidentsOf(TreeView& tree, NodeId directory,
                                            std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(directory));
  std::vector<Resident> stored;
  for (const NodeId member : members) {
    CFS_ASSIGN_OR_RETURN(const Candidates candidates, tree.CandidatesAt(member, name));
    AddResidents(member, name, candidates, stored);
  }
  return Arbitrate(tree, std::move(stored));
}

StatusOr<std::optional<Resident>> Resolve(TreeView& tree, NodeId directory, std::string_view name) {
  CFS_RETURN_IF_ERROR(CheckName(name));
  CFS_ASSIGN_OR_RETURN(std::vector<Resident> residents, ResidentsOf(tree, directory, name));
  if (!residents.empty() && !residents.front().is_conflict_copy())
    return std::move(residents.front());

  std::optional<Resident> found;
  const std::optional<std::string_view> stem = ConflictStem(name);
  if (!stem || !tree.may_have_conflicts()) return found;
  CFS_RETURN_IF_ERROR(
      ForEachResident(tree, directory, std::string(*stem), kSearchBatch, [&](Resident& resident) {
        if (resident.shown_as != name) return resident.stored_at.name.starts_with(*stem);
        found = std::move(resident);
        return false;
      }));
  return found;
}

StatusOr<std::optional<Location>> FindVisibleLocation(TreeView& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, id));
  if (!IsShown(*view.node)) return std::nullopt;
  const pb::Entry& entry = *LastEntry(*view.node);
  if (!tree.may_have_conflicts()) return LocationOf(entry);
  CFS_ASSIGN_OR_RETURN(std::string name, ShownName(tree, view, entry));
  return Location{NodeOf(entry.directory()), std::move(name)};
}

StatusOr<std::optional<VersionId>> FindDatabaseVersion(TreeView& tree, const Location& location) {
  const std::optional<SidecarName> name = ParseSidecarName(location.name);
  if (!name || !CheckName(name->database_name).ok()) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const auto database, Resolve(tree, location.directory, name->database_name));
  if (!database) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, database->id));
  if (view.head == nullptr) return std::nullopt;
  return IdOf<VersionId>(view.head->id());
}

StatusOr<std::optional<NodeId>> FindGitDirectoryOfRefs(TreeView& tree, NodeId directory) {
  constexpr int kMaxRefDepth = 64;  // Also ends the search in a past view that has a cycle.
  for (int depth = 0; depth < kMaxRefDepth; ++depth) {
    CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(directory));
    const pb::Entry* entry = node ? LastEntry(*node) : nullptr;
    if (entry == nullptr) break;
    directory = NodeOf(entry->directory());
    if (entry->name() != "refs" && entry->name() != "logs") continue;
    // Removed names count, or conflict copies would be renamed in the middle of `rm -r`.
    CFS_ASSIGN_OR_RETURN(const bool has_head, WasNameEverStored(tree, directory, "HEAD"));
    // logs/ has a HEAD and a refs/ too. A linked worktree has commondir in place of objects/.
    for (const std::string_view marker : {"objects", "commondir"}) {
      CFS_ASSIGN_OR_RETURN(const bool has_marker, WasNameEverStored(tree, directory, marker));
      if (has_head && has_marker) return directory;
    }
  }
  return std::nullopt;
}

StatusOr<std::string> PathOf(TreeView& tree, NodeId id) {
  std::string reversed;
  while (id != kRootNode) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, id));
    const pb::Entry* entry = LastEntry(*view.node);
    if (entry == nullptr) return PosixError(ENOENT);
    CFS_ASSIGN_OR_RETURN(const std::string name, ShownName(tree, view, *entry));
    if (!reversed.empty()) reversed.push_back('/');
    reversed.append(name.rbegin(), name.rend());
    id = NodeOf(entry->directory());
  }
  return std::string(reversed.rbegin(), reversed.rend());
}

StatusOr<std::vector<DirectoryEntry>> ListEntries(TreeView& tree, NodeId directory,
                                                  std::string_view after, size_t limit) {
  CFS_RETURN_IF_ERROR(ViewDirectory(tree, directory).status());
  std::vector<DirectoryEntry> entries;
  if (limit == 0) return entries;
  const std::string first(after.substr(0, after.find('\0')));
  CFS_RETURN_IF_ERROR(ForEachResident(tree, directory, first, limit + 1, [&](Resident& resident) {
    std::string position = PositionOf(resident);
    if (position > after) {
      entries.push_back({.name = std::move(resident.shown_as),
                         .position = std::move(position),
                         .attributes = {.node = resident.id}});
    }
    return entries.size() < limit;
  }));
  std::vector<NodeId> nodes;
  nodes.reserve(entries.size());
  for (const DirectoryEntry& entry : entries) nodes.push_back(entry.attributes.node);
  CFS_RETURN_IF_ERROR(tree.Preload(nodes));
  for (DirectoryEntry& entry : entries) {
    CFS_ASSIGN_OR_RETURN(entry.attributes, AttributesOf(tree, entry.attributes.node));
  }
  return entries;
}

StatusOr<std::optional<std::string>> FindPosition(
    TreeView& tree, NodeId directory, absl::FunctionRef<bool(std::string_view)> matches) {
  std::optional<std::string> found;
  const auto consider = [&](std::string_view position) {
    if (!found && matches(position)) found = position;
    return !found;
  };
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(directory));
  for (const NodeId member : members) {
    CFS_RETURN_IF_ERROR(
        ScanAllTenancies(tree.index(), member, {},
                         [&](std::string_view name, const Tenancy&) { return consider(name); }));
  }
  if (found) return found;
  CFS_RETURN_IF_ERROR(ForEachResident(tree, directory, {}, kSearchBatch, [&](Resident& resident) {
    return consider(PositionOf(resident));
  }));
  return found;
}

}  // namespace cipherfs
