#include "vault/history/archive.h"

#include <absl/strings/ascii.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "vault/engine.h"
#include "vault/history/snapshots.h"
#include "vault/text/times.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

using Kind = Scope::Kind;
using NamedScopes = std::map<std::string, Scope, std::less<>>;

StatusOr<NamedScopes> ScopesIn(Vault& vault, Kind kind) {
  NamedScopes scopes;
  if (kind == Kind::kTop) {
    scopes = {
        {"at", {Kind::kTimes}}, {"history", {Kind::kPath}}, {"snapshots", {Kind::kSnapshots}}};
  } else if (kind == Kind::kSnapshots) {
    CFS_ASSIGN_OR_RETURN(const std::vector<SnapshotInfo> snapshots, ListSnapshots(vault));
    for (const SnapshotInfo& snapshot : snapshots) {
      scopes[snapshot.name] = {Kind::kMoment, {.snapshot = snapshot.id}};
    }
  }
  return scopes;
}

void AppendTime(Timestamp time, std::string& out) {
  AppendBigEndian(static_cast<uint64_t>(time.seconds), out);
  AppendBigEndian(time.nanos, out);
}

}  // namespace

uint64_t Archive::InodeNumberOf(const Scope& scope, const Attributes& attributes) {
  std::string identity = rows::Key(static_cast<char>(scope.kind), attributes.node, scope.key,
                                   attributes.version.value_or(VersionId()));
  // cp refuses a file whose number changes between two looks, as at/2h moves on by a second.
  const bool by_state = scope.at.time && !S_ISDIR(attributes.mode) && scope.kind == Kind::kMoment;
  AppendTime(by_state ? attributes.ctime : scope.at.time.value_or(Timestamp()), identity);
  scope.at.snapshot.value_or(SnapshotId()).AppendTo(identity);
  return XXH3_64bits(identity.data(), identity.size());
}

Attributes Archive::OwnAttributes(const Scope& scope) const {
  // Always new, which tells the kernel that a listing it has cached may be wrong.
  const Timestamp now = vault_.Now();
  // For the vault's user alone, as the past knows nothing of permissions withdrawn since.
  Attributes attributes{.node = kRootNode,
                        .mode = S_IFDIR | S_IRUSR | S_IXUSR,
                        .links = 1,
                        .uid = geteuid(),
                        .gid = getegid(),
                        .atime = now,
                        .mtime = now,
                        .ctime = now};
  if (scope.kind == Kind::kTimeLink) {
    attributes.mode = S_IFLNK | ACCESSPERMS;
    attributes.size = FormatUtc(*scope.at.time).size();
  }
  return attributes;
}

Archive::Entry Archive::Top() const { return {Scope(), OwnAttributes(Scope())}; }

StatusOr<Attributes> Archive::GetAttributes(const Scope& scope, NodeId node) const {
  if (scope.kind == Kind::kMoment) return vault_.GetAttributes(node, scope.at);
  return scope.kind == Kind::kVersion ? VersionAttributes(scope, node) : OwnAttributes(scope);
}

StatusOr<Archive::Entry> Archive::EntryOf(Scope scope, NodeId node) const {
  CFS_ASSIGN_OR_RETURN(const Attributes attributes, GetAttributes(scope, node));
  return Entry{std::move(scope), attributes};
}

StatusOr<std::optional<Archive::Entry>> Archive::Lookup(const Scope& scope, NodeId directory,
                                                        std::string_view name) const {
  if (scope.kind == Kind::kMoment) {
    CFS_ASSIGN_OR_RETURN(const auto found, vault_.Lookup(directory, name, scope.at));
    if (!found) return std::nullopt;
    return Entry{scope, *found};
  }
  if (scope.kind == Kind::kTimes) return LookupTime(name);
  if (scope.kind == Kind::kPath) return LookupInPath(scope.key, name);
  CFS_ASSIGN_OR_RETURN(const NamedScopes scopes, ScopesIn(vault_, scope.kind));
  const auto found = scopes.find(name);
  if (found == scopes.end()) return std::nullopt;
  return EntryOf(found->second);
}

StatusOr<std::optional<Archive::Entry>> Archive::LookupTime(std::string_view name) const {
  const Timestamp now = vault_.Now();
  const StatusOr<TypedTime> typed = ParseTime(name, now, absl::LocalTimeZone());
  // File managers probe every directory for names of their own.
  if (!typed.ok() && !absl::ascii_isdigit(name.front())) return std::nullopt;
  if (!typed.ok()) return PosixError(EINVAL, MessageOf(typed.status()));
  vault_.engine().files().AwaitClosedFiles();
  if (!typed->is_relative && typed->time < now)
    return EntryOf({Kind::kMoment, {.time = typed->time}});

  // Whole seconds, or the last change, so that one program's lookups mostly share a tree.
  Timestamp time{.seconds = typed->time.seconds};
  if (typed->time >= now) {
    const auto latest = static_cast<int64_t>(vault_.engine().ledger().catalog().latest_time());
    time = std::min(now, Timestamp{latest / Timestamp::kNanosPerSecond,
                                   static_cast<uint32_t>(latest % Timestamp::kNanosPerSecond)});
  }
  return EntryOf({Kind::kTimeLink, {.time = time}});
}

StatusOr<std::vector<Archive::Entry>> Archive::List(const Scope& scope, NodeId directory,
                                                    std::string_view after, size_t limit) const {
  std::vector<Entry> entries;
  if (scope.kind == Kind::kMoment) {
    CFS_ASSIGN_OR_RETURN(auto found, vault_.List(directory, after, limit, scope.at));
    entries.reserve(found.size());
    for (DirectoryEntry& entry : found) {
      entries.push_back(
          {scope, entry.attributes, std::move(entry.name), std::move(entry.position)});
    }
    return entries;
  }
  if (scope.kind != Kind::kPath) return ListNamedScopes(scope, after, limit);

  // Versions come first. A position is their token, or a slash and a name.
  std::string first;
  if (after.starts_with('/')) {
    first.append(after.substr(1)).push_back('\0');
  } else {
    CFS_RETURN_IF_ERROR(ListVersions(scope.key, after, limit, entries));
  }
  CFS_RETURN_IF_ERROR(ListSubpaths(scope.key, std::move(first), limit, entries));
  return entries;
}

StatusOr<std::vector<Archive::Entry>> Archive::ListNamedScopes(const Scope& scope,
                                                               std::string_view after,
                                                               size_t limit) const {
  CFS_ASSIGN_OR_RETURN(const NamedScopes scopes, ScopesIn(vault_, scope.kind));
  std::vector<Entry> entries;
  for (auto at = scopes.upper_bound(after); at != scopes.end() && entries.size() < limit; ++at) {
    CFS_ASSIGN_OR_RETURN(entries.emplace_back(), EntryOf(at->second));
    entries.back().name = entries.back().position = at->first;
  }
  return entries;
}

StatusOr<std::optional<std::string>> Archive::FindPosition(
    const Scope& scope, NodeId directory,
    const std::function<bool(std::string_view)>& matches) const {
  constexpr size_t kEntriesPerBatch = 256;
  for (std::string after;;) {
    CFS_ASSIGN_OR_RETURN(const auto entries, List(scope, directory, after, kEntriesPerBatch));
    if (entries.empty()) return std::nullopt;
    for (const Entry& entry : entries) {
      if (matches(entry.position)) return entry.position;
    }
    after = entries.back().position;
  }
}

StatusOr<std::string> Archive::ReadLink(const Scope& scope, NodeId node) const {
  if (scope.kind == Kind::kTimeLink) return FormatUtc(*scope.at.time);
  return vault_.ReadLink(node, scope.at);
}

StatusOr<std::optional<std::string>> Archive::GetXattr(const Scope& scope, NodeId node,
                                                       std::string_view name) const {
  if (scope.kind != Kind::kMoment) return std::nullopt;
  return vault_.GetXattr(node, name, scope.at);
}

StatusOr<std::vector<std::string>> Archive::ListXattrs(const Scope& scope, NodeId node) const {
  if (scope.kind != Kind::kMoment) return std::vector<std::string>();
  return vault_.ListXattrs(node, scope.at);
}

StatusOr<std::unique_ptr<FileHandle>> Archive::Open(const Scope& scope, NodeId file) const {
  if (scope.kind == Kind::kVersion) return vault_.OpenFile(file, {.version = scope.version});
  if (scope.kind != Kind::kMoment) return PosixError(EISDIR);
  return vault_.OpenFile(file, {.at = scope.at});
}

}  // namespace cipherfs
