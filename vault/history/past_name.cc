#include "vault/history/past_name.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "vault/paths/key.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/fold.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

// The longest that an editor is taken to keep the old file while it writes the new one.
constexpr int64_t kBackupSeconds = 60;

StatusOr<std::shared_ptr<const pb::Node>> RequireNode(Tree& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(auto node, tree.FindNode(id));
  if (!node) return DamagedRow();
  return node;
}

// For a deleted file: the name that it had before its last, if that was only a backup's.
StatusOr<std::optional<Location>> NameBeforeBackup(Tree& tree, NodeId id, const pb::Node& node) {
  const pb::Entry& last = node.removed();
  if (!node.has_buried() || NodeOf(last.placed()) == id ||
      IdOf(node.buried().id()) > IdOf(last.placed())) {
    return std::nullopt;
  }
  std::optional<Location> before;
  bool was_brief = false;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(id, {}, [&](const pb::Record& record) {
    if (IdOf(record.id()) == IdOf(last.placed())) {
      was_brief = record.wall().seconds() + kBackupSeconds >= last.unlinked_wall().seconds();
      return false;
    }
    if (record.has_place()) before = {NodeOf(record.place().directory()), record.place().name()};
    return true;
  }));
  if (!before) return before;
  if (last.name() == before->name + "~") {
    CFS_ASSIGN_OR_RETURN(const auto newest,
                         TenanciesOf(tree, {{before->directory}, before->name}, kLastRecordId, 1));
    return !newest.empty() && newest[0].node != id ? before : std::nullopt;
  }
  // Under any other name, it is told from a file written under a temporary one by what is left.
  if (!was_brief) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const Candidates here,
                       tree.CandidatesAt(NodeOf(last.directory()), last.name()));
  CFS_ASSIGN_OR_RETURN(const Candidates there, tree.CandidatesAt(before->directory, before->name));
  return here.empty() && !there.empty() && !there.front().is_directory ? before : std::nullopt;
}

}  // namespace

bool PastName::Is(const pb::Id& directory, std::string_view other) const {
  return other == name && std::ranges::binary_search(directories, NodeOf(directory));
}

StatusOr<DirectorySet> DirectoriesAt(Tree& tree, const PastName& name) {
  DirectorySet found;
  for (const NodeId parent : name.directories) {
    CFS_RETURN_IF_ERROR(
        ScanTenancies(tree.index(), parent, name.name, kLastRecordId,
                      [&](const Tenancy& tenancy) -> StatusOr<bool> {
                        if (!tenancy.is_directory) return true;
                        CFS_ASSIGN_OR_RETURN(const auto node, RequireNode(tree, tenancy.node));
                        const pb::Entry* entry = LastEntry(*node);
                        if (entry != nullptr && IdOf(entry->placed()) == tenancy.placed) {
                          found.push_back(tenancy.node);
                        }
                        return true;
                      }));
  }
  std::ranges::sort(found);
  return found;
}

StatusOr<DirectorySet> DirectoriesAt(Tree& tree, std::span<const std::string_view> names) {
  CFS_RETURN_IF_ERROR(tree.CheckLayout());
  DirectorySet directories = {kRootNode};
  for (const std::string_view name : names) {
    CFS_ASSIGN_OR_RETURN(directories,
                         DirectoriesAt(tree, PastName{directories, std::string(name)}));
  }
  return directories;
}

StatusOr<PastName> FindPastName(Tree& tree, std::span<const std::string_view> names) {
  PastName found{.name = std::string(names.back())};
  CFS_ASSIGN_OR_RETURN(found.directories, DirectoriesAt(tree, names.first(names.size() - 1)));
  CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(tree, found, kLastRecordId, 1));
  if (tenancies.empty()) return PosixError(ENOENT, JoinKey(names));
  return found;
}

StatusOr<std::vector<Tenancy>> TenanciesOf(const Tree& tree, const PastName& name, RecordId newest,
                                           size_t limit) {
  std::vector<Tenancy> all;
  for (const NodeId directory : name.directories) {
    size_t seen = 0;
    CFS_RETURN_IF_ERROR(
        ScanTenancies(tree.index(), directory, name.name, newest, [&](const Tenancy& tenancy) {
          all.push_back(tenancy);
          return ++seen < limit;
        }));
    std::ranges::sort(all, std::greater(), &Tenancy::placed);
    all.resize(std::min(all.size(), limit));
  }
  return all;
}

StatusOr<std::vector<UsedName>> UsedNames(const Tree& tree, const DirectorySet& directories,
                                          std::string_view first, size_t limit) {
  std::map<std::string, UsedName, std::less<>> found;
  for (const NodeId directory : directories) {
    CFS_RETURN_IF_ERROR(ScanAllTenancies(
        tree.index(), directory, first, [&](std::string_view name, const Tenancy& tenancy) {
          if (found.size() == limit && name > found.rbegin()->first) return false;
          UsedName& used = found[std::string(name)];
          used.had_directory |= tenancy.is_directory;
          DirectorySet& holders = used.directories;
          if (holders.empty() || holders.back() != directory) holders.push_back(directory);
          if (found.size() > limit) found.erase(std::prev(found.end()));
          return true;
        }));
  }
  std::vector<UsedName> names;
  names.reserve(found.size());
  for (auto& [name, used] : found) {
    used.name = name;
    names.push_back(std::move(used));
  }
  return names;
}

StatusOr<Candidates> PresentAt(Tree& tree, const PastName& name) {
  Candidates all;
  for (const NodeId directory : name.directories) {
    CFS_ASSIGN_OR_RETURN(const Candidates some, tree.CandidatesAt(directory, name.name));
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

StatusOr<TenancyEnd> EndOf(Tree& tree, const Tenancy& tenancy, const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const auto node, RequireNode(tree, tenancy.node));
  const auto is_it = [&](const pb::Entry& entry) { return IdOf(entry.placed()) == tenancy.placed; };
  if (std::ranges::any_of(node->entries(), is_it)) return TenancyEnd{};
  if (node->entries().empty() && is_it(node->removed())) {
    return TenancyEnd{.left = IdOf(node->removed().unlinked()),
                      .deleted = TimeOf(node->removed().unlinked_wall()),
                      .was_last = true};
  }

  TenancyEnd end;
  std::optional<RecordId> entry;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(tenancy.node, tenancy.placed, [&](const pb::Record& record) {
    if (!record.has_place() && !record.has_unlink()) return true;
    const pb::Place& place = record.place();
    const RecordId changed = IdOf(record.has_place() ? place.entry() : record.unlink().entry());
    if (!entry) {
      entry = changed;
      return true;
    }
    if (!end.left && changed == *entry) {
      end.left = IdOf(record.id());
      if (record.has_unlink()) end.deleted = TimeOf(record.wall());
    }
    if (name.Is(place.directory(), place.name())) end.came_back = IdOf(record.id());
    return !end.came_back;
  }));
  return end;
}

StatusOr<std::optional<Location>> FindHomeLocation(Tree& tree, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const auto state, RequireNode(tree, node));
  const pb::Entry* entry = LastEntry(*state);
  if (entry == nullptr) return std::nullopt;
  if (!IsShown(*state)) {
    CFS_ASSIGN_OR_RETURN(auto before, NameBeforeBackup(tree, node, *state));
    if (before) return before;
  }
  return LocationOf(*entry);
}

StatusOr<bool> IsHome(Tree& tree, NodeId node, const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const auto home, FindHomeLocation(tree, node));
  return home && home->name == name.name &&
         std::ranges::binary_search(name.directories, home->directory);
}

StatusOr<std::optional<Deletion>> DeletionAt(Tree& tree, const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(tree, name));
  if (!present.empty()) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const auto tenancies, TenanciesOf(tree, name, kLastRecordId, 1));
  if (tenancies.empty() || name.name == UnnamedFileName(tenancies[0].node)) return std::nullopt;
  const Tenancy& last = tenancies[0];
  CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, last, name));
  if (!end.deleted || !end.left) return std::nullopt;

  CFS_ASSIGN_OR_RETURN(const auto node, RequireNode(tree, last.node));
  const pb::Head* head = MainHead(*node);
  CFS_ASSIGN_OR_RETURN(bool counts, IsKept(tree, last.node,
                                           head != nullptr ? IdOf<VersionId>(head->id())
                                                           : last.node.As<VersionId>()));
  if (counts && end.was_last) {
    CFS_ASSIGN_OR_RETURN(counts, IsHome(tree, last.node, name));
  }
  if (!counts) return std::nullopt;
  return Deletion{last.node, last.is_directory, *end.deleted, *end.left};
}

}  // namespace cipherfs
