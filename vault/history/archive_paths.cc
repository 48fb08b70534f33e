// The archive's history/ directory.

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/engine.h"
#include "vault/history/archive.h"
#include "vault/history/history.h"
#include "vault/history/past_name.h"
#include "vault/paths/key.h"
#include "vault/paths/pages.h"
#include "vault/paths/transfer.h"
#include "vault/text/times.h"
#include "vault/tree/nodes.h"
#include "vault/tree/rows.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

using Kind = Scope::Kind;

constexpr size_t kVersionDigits = 2 * rows::kIdBytes;

// It sorts by time, and keeps the extension so that a file manager knows what opens it.
std::string FileNameOf(std::string_view key, const HistoryEntry& version) {
  constexpr size_t kMaxShownExtensionBytes = 16;
  const std::string_view name = key.substr(key.rfind('/') + 1);
  const size_t dot = name.rfind('.');
  const bool has_extension =
      dot != std::string_view::npos && dot > 0 && name.size() - dot <= kMaxShownExtensionBytes;
  return FormatUtc({.seconds = version.saved.seconds}) + "-" + version.version.Hex() +
         std::string(has_extension ? name.substr(dot) : "");
}

bool IsAbsence(const Status& status) {
  return PosixErrorOf(status) == ENOENT || PosixErrorOf(status) == EISDIR;
}

// Names that files only passed through are left out.
StatusOr<bool> IsListed(Tree& tree, const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const Candidates present, PresentAt(tree, name));
  if (!present.empty()) return true;
  CFS_ASSIGN_OR_RETURN(const auto deletion, DeletionAt(tree, name));
  return deletion.has_value();
}

}  // namespace

StatusOr<Attributes> Archive::VersionAttributes(const Scope& scope, NodeId file) const {
  return vault_.engine().ledger().Read([&](Tree& tree) -> StatusOr<Attributes> {
    CFS_ASSIGN_OR_RETURN(Attributes attributes, AttributesOf(tree, file));
    CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree.index(), file, scope.version));
    if (!summary) return PosixError(ESTALE);
    if (attributes.version != scope.version) attributes.mtime = TimeOf(summary->mtime());
    attributes.version = scope.version;
    attributes.links = 1;
    attributes.size = summary->size();
    attributes.allocated_bytes = summary->data_bytes();
    attributes.ctime = TimeOf(summary->wall());
    return attributes;
  });
}

StatusOr<std::optional<Archive::Entry>> Archive::LookupInPath(const std::string& key,
                                                              std::string_view name) const {
  // A version also goes by its id alone.
  const size_t digits = name.size() == kVersionDigits ? 0 : name.find("Z-") + 2;
  const auto version = ParseVersionId(name.substr(std::min(digits, name.size()), kVersionDigits));
  if (version.ok()) {
    const StatusOr<HistoryEntry> found = FindInHistory(vault_, key, *version);
    if (!found.ok() && !IsAbsence(found.status())) return found.status();
    if (found.ok() && (digits == 0 || name == FileNameOf(key, *found))) {
      return EntryOf({.kind = Kind::kVersion, .key = key, .version = *version}, found->file);
    }
  }

  const std::string beneath = KeyBeneath(key, name);
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(beneath));
  const Status used =
      vault_.engine().ledger().Read([&](Tree& tree) { return FindPastName(tree, names).status(); });
  if (IsAbsence(used)) return std::nullopt;
  CFS_RETURN_IF_ERROR(used);
  return EntryOf({.kind = Kind::kPath, .key = beneath});
}

Status Archive::ListVersions(const std::string& key, std::string_view token, size_t limit,
                             std::vector<Entry>& entries) const {
  StatusOr<HistoryPage> page =
      ListHistory(vault_, key, std::clamp<size_t>(limit, 1, kMaxPageEntries), token);
  if (!page.ok()) return IsAbsence(page.status()) ? Ok() : page.status();
  for (HistoryEntry& version : page->entries) {
    CFS_ASSIGN_OR_RETURN(
        entries.emplace_back(),
        EntryOf({.kind = Kind::kVersion, .key = key, .version = version.version}, version.file));
    entries.back().name = FileNameOf(key, version);
    entries.back().position = std::move(version.token);
  }
  return Ok();
}

Status Archive::ListSubpaths(const std::string& key, std::string first, size_t limit,
                             std::vector<Entry>& entries) const {
  constexpr size_t kBatchNames = 128;
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  bool more = true;
  // It may fail at any point, and goes on from there.
  const auto take_turn = [&](Tree& tree) -> Status {
    CFS_ASSIGN_OR_RETURN(const DirectorySet directories, DirectoriesAt(tree, names));
    CFS_ASSIGN_OR_RETURN(const auto batch, UsedNames(tree, directories, first, kBatchNames));
    more = batch.size() == kBatchNames;
    for (const UsedName& used : batch) {
      if (entries.size() == limit) break;
      CFS_ASSIGN_OR_RETURN(const bool listed, IsListed(tree, used));
      first = used.name + '\0';
      if (!listed) continue;
      const Scope scope{.kind = Kind::kPath, .key = KeyBeneath(key, used.name)};
      entries.push_back({scope, OwnAttributes(scope), used.name, "/" + used.name});
    }
    return Ok();
  };
  Ledger& ledger = vault_.engine().ledger();
  while (more && entries.size() < limit) {
    CFS_RETURN_IF_ERROR(ledger.Healing([&] { return ledger.catalog().ReadInTurn(take_turn); }));
  }
  return Ok();
}

}  // namespace cipherfs
