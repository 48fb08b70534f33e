#include "vault/tree/transient_names.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <string>

#include "vault/tree/edit_vault.h"
#include "vault/tree/fold.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

StatusOr<bool> IsTransient(Tree& tree, const Location& location) {
  CFS_ASSIGN_OR_RETURN(const auto chosen, SettingOf(tree, kTransientNamesSetting));
  const std::string_view name = location.name;
  std::string pattern;
  for (const auto part : std::views::split(chosen ? *chosen : kDefaultTransientNames, ',')) {
    pattern.assign(part.begin(), part.end());
    if (!pattern.starts_with('&')) {
      if (fnmatch(pattern.c_str(), location.name.c_str(), 0) == 0) return true;
      continue;
    }
    const std::string_view suffix = std::string_view(pattern).substr(1);
    if (suffix.empty() || !name.ends_with(suffix) ||
        std::ranges::contains(kSidecarSuffixes, suffix)) {
      continue;
    }
    CFS_ASSIGN_OR_RETURN(
        const Candidates owners,
        tree.CandidatesAt(location.directory, name.substr(0, name.size() - suffix.size())));
    if (!owners.empty() && !owners.front().is_directory) return true;
  }
  return false;
}

bool HasOriginalName(const NodeView& file) {
  return !file.is_directory() && !file.node->has_links() &&
         NodeOf(LastEntry(*file.node)->placed()) == file.id;
}

}  // namespace

StatusOr<bool> IsTransientSidecar(Tree& tree, std::string_view suffix) {
  CFS_ASSIGN_OR_RETURN(const auto patterns, SettingOf(tree, kTransientNamesSetting));
  return !patterns || ("," + *patterns + ",").contains(",&" + std::string(suffix) + ",");
}

Status AddRetirementIfTransient(Transaction& transaction, const NodeView& file) {
  if (!HasOriginalName(file)) return Ok();
  CFS_ASSIGN_OR_RETURN(const bool is_transient,
                       IsTransient(transaction.tree(), LocationOf(*LastEntry(*file.node))));
  return is_transient ? AddTransientRetirement(transaction, file) : Ok();
}

Status AddTransientRetirement(Transaction& transaction, const NodeView& file) {
  if (!HasOriginalName(file)) return Ok();
  RetireList versions;
  const auto add = [&](VersionId version, const pb::VersionSummary&) {
    versions.Add(file.id, version);
    return versions.size() < RetireList::kEnoughVersions;
  };
  if (file.head == nullptr) {
    versions.Add(file.id, file.id.As<VersionId>());
  } else {
    CFS_RETURN_IF_ERROR(ScanVersions(transaction.tree().index(), file.id, kLastVersionId, add));
  }
  versions.AddTo(transaction, pb::TRANSIENT);
  return Ok();
}

}  // namespace cipherfs
