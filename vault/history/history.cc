#include "vault/history/history.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/engine.h"
#include "vault/history/path_versions.h"
#include "vault/paths/key.h"
#include "vault/paths/pages.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

constexpr size_t kMinSteps = 32;

struct Subject {
  std::string key;
  PastName name;
  std::vector<VersionId> heads = {};
  bool has_directory = false;
  bool has_other = false;
};

// A conflict copy has the history of the name that it lost.
StatusOr<std::string> StoredName(Tree& tree, std::span<const std::string_view> names) {
  if (ConflictStem(names.back())) {
    CFS_ASSIGN_OR_RETURN(const auto parents, DirectoriesAt(tree, names.first(names.size() - 1)));
    for (const NodeId parent : parents) {
      CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, parent, names.back()));
      if (resident) return resident->stored_at.name;
    }
  }
  return std::string(names.back());
}

StatusOr<Subject> FindSubject(Engine& engine, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string_view> given, SplitKey(key));
  if (given.empty()) return PosixError(EISDIR, "the vault's root");
  engine.files().AwaitClosedFiles();
  return engine.ledger().Read([&](Tree& tree) -> StatusOr<Subject> {
    CFS_ASSIGN_OR_RETURN(const std::string stored, StoredName(tree, given));
    std::vector<std::string_view> names = given;
    names.back() = stored;
    Subject subject{.key = JoinKey(given)};
    CFS_ASSIGN_OR_RETURN(subject.name, FindPastName(tree, names));
    CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(tree, subject.name));
    for (const Candidate& candidate : present) {
      (candidate.is_directory ? subject.has_directory : subject.has_other) = true;
      CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, candidate.id));
      if (view.head != nullptr) subject.heads.push_back(IdOf<VersionId>(view.head->id()));
    }
    return subject;
  });
}

HistoryEntry EntryOf(const Subject& subject, NodeId file, VersionId version,
                     const pb::VersionSummary& summary) {
  HistoryEntry entry{.file = file,
                     .version = version,
                     .size = summary.size(),
                     .mtime = TimeOf(summary.mtime()),
                     .saved = TimeOf(summary.wall()),
                     .is_head = std::ranges::contains(subject.heads, version)};
  for (const pb::Id& parent : summary.parents()) entry.parents.push_back(IdOf<VersionId>(parent));
  return entry;
}

StatusOr<VersionCursor> ParseToken(std::string_view token) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> positions, ParsePageToken(token));
  if (positions.empty()) return VersionCursor{};
  const auto cursor = VersionCursor::Decode(FromHex(positions.front()).value_or(""));
  if (!cursor) return BadPageToken();
  return *cursor;
}

struct Stretch {
  std::vector<HistoryEntry> entries;
  VersionCursor next;
};

StatusOr<Stretch> ReadStretch(Tree& tree, const Subject& subject, VersionCursor from,
                              size_t steps) {
  Stretch stretch{.next = from};
  CFS_ASSIGN_OR_RETURN(
      const PathVersions found,
      ReadPathVersions(tree, subject.name, Earlier::kOfTheLastFile, steps, stretch.next));
  for (const PathVersion& version : found.versions) {
    const NodeId file = version.tenancy.node;
    if (version.summary.retirement() != pb::KEPT) {
      CFS_ASSIGN_OR_RETURN(const bool shows_anyway, IsKept(tree, file, version.id));
      if (!shows_anyway) continue;
    }
    HistoryEntry& entry =
        stretch.entries.emplace_back(EntryOf(subject, file, version.id, version.summary));
    entry.token = MakePageToken(ToHex(version.next.Encode()));
    // Programs such as cp and rsync set the time after the last write.
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
    if (view.head != nullptr && IdOf<VersionId>(view.head->id()) == version.id) {
      entry.mtime = TimeOf(view.head->mtime());
    }
  }
  return stretch;
}

struct Search {
  std::optional<HistoryEntry> found = {};
  std::optional<RecordId> from = {};  // Where to go on, if it was not.
};

StatusOr<Search> SearchFiles(Tree& tree, const Subject& subject, VersionId version, RecordId from) {
  constexpr size_t kBatchTenancies = 128;
  CFS_ASSIGN_OR_RETURN(const auto tenancies,
                       TenanciesOf(tree, subject.name, from, kBatchTenancies));
  for (const Tenancy& tenancy : tenancies) {
    if (tenancy.node > version.As<NodeId>()) continue;
    CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree.index(), tenancy.node, version));
    if (!summary) continue;
    CFS_ASSIGN_OR_RETURN(const bool kept, IsKept(tree, tenancy.node, version));
    if (!kept) return RetiredVersion(version);
    return Search{EntryOf(subject, tenancy.node, version, *summary)};
  }
  return tenancies.size() < kBatchTenancies ? Search{} : Search{.from = tenancies.back().placed};
}

}  // namespace

StatusOr<HistoryPage> ListHistory(Vault& vault, std::string_view key, size_t limit,
                                  std::string_view token) {
  CFS_RETURN_IF_ERROR(CheckPageLimit(limit));
  CFS_ASSIGN_OR_RETURN(VersionCursor cursor, ParseToken(token));
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(const Subject subject, FindSubject(engine, key));

  HistoryPage page;
  while (page.entries.size() <= limit && cursor.part != VersionCursor::Part::kEnd) {
    const size_t steps = std::max(limit + 1 - page.entries.size(), kMinSteps);
    CFS_ASSIGN_OR_RETURN(Stretch stretch, engine.ledger().Read([&](Tree& tree) {
      return ReadStretch(tree, subject, cursor, steps);
    }));
    std::ranges::move(stretch.entries, std::back_inserter(page.entries));
    cursor = stretch.next;
  }
  if (page.entries.size() > limit) {
    page.entries.resize(limit);
    page.next = page.entries.back().token;
  }
  if (!page.entries.empty() || !token.empty() || subject.has_other) return page;
  return PosixError(subject.has_directory ? EISDIR : ENOENT, subject.key);
}

StatusOr<HistoryEntry> FindInHistory(Vault& vault, std::string_view key, VersionId version) {
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(const Subject subject, FindSubject(engine, key));
  // A file mostly has the name before it is saved, or gets it a moment later.
  const RecordId soon_after{.time = version.time + Timestamp::kNanosPerSecond};
  for (const RecordId start : {soon_after, kLastRecordId}) {
    for (Search search{.from = start}; search.from;) {
      CFS_ASSIGN_OR_RETURN(search, engine.ledger().Read([&](Tree& tree) {
        return SearchFiles(tree, subject, version, *search.from);
      }));
      if (search.found) return *std::move(search.found);
    }
  }
  return PosixError(ENOENT, "version " + version.Hex() + " of " + subject.key);
}

}  // namespace cipherfs
