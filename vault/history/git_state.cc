#include "vault/history/git_state.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <optional>

#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

// True if `location` is one of the names in a git directory that git removes when it is done.
StatusOr<bool> IsGitOperationState(Tree& tree, const Location& location) {
  constexpr std::array kPatterns = {"rebase-merge", "rebase-apply",  "sequencer", "*_HEAD",
                                    "MERGE_*",      "NOTES_MERGE_*", "BISECT_*",  "AUTO_MERGE",
                                    "SQUASH_MSG",   "shallow",       "gc.log"};
  if (std::ranges::none_of(kPatterns, [&](const char* pattern) {
        return fnmatch(pattern, location.name.c_str(), 0) == 0;
      })) {
    return false;
  }
  // A linked worktree has commondir in place of objects/.
  int marker_count = 0;
  for (const char* marker : {"HEAD", "objects", "commondir"}) {
    CFS_ASSIGN_OR_RETURN(const auto tenancies,
                         TenanciesOf(tree, {{location.directory}, marker}, kLastRecordId, 1));
    if (!tenancies.empty()) ++marker_count;
  }
  return marker_count >= 2;
}

// The git directory, if `location` is an operation's state or directly inside that.
StatusOr<std::optional<NodeId>> FindGitDirectoryOfState(Tree& tree, const Location& location) {
  CFS_ASSIGN_OR_RETURN(const bool is_state, IsGitOperationState(tree, location));
  if (is_state) return location.directory;
  CFS_ASSIGN_OR_RETURN(const NodeView directory, ViewNode(tree, location.directory));
  const pb::Entry* entry = LastEntry(*directory.node);
  if (entry == nullptr) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const bool is_in_state, IsGitOperationState(tree, LocationOf(*entry)));
  return is_in_state ? std::optional(NodeOf(entry->directory())) : std::nullopt;
}

}  // namespace

StatusOr<bool> IsObsoleteGitState(Tree& tree, const std::string& name, const NameRemoval& removal,
                                  RecordId last_id) {
  const Tenancy& tenancy = removal.tenancy;
  CFS_ASSIGN_OR_RETURN(auto git_directory,
                       FindGitDirectoryOfState(tree, {tenancy.directory, name}));
  const bool is_ref = !git_directory;
  if (is_ref) {
    if (tenancy.is_directory && (name == "heads" || name == "tags" || name == "refs")) return false;
    CFS_ASSIGN_OR_RETURN(git_directory, FindGitDirectoryOfRefs(tree, tenancy.directory));
  }
  if (!git_directory) return false;
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, *git_directory));
  if (view.id != kRootNode && !view.is_shown()) return false;

  // git never removes HEAD, so an operation that did was deleting the repository.
  const PastName head{{view.id}, "HEAD"};
  CFS_ASSIGN_OR_RETURN(const auto head_removal, FindLastRemoval(tree, head, removal.unlink));
  if (head_removal && head_removal->IsSameOperation(removal)) return false;
  if (!is_ref) return true;
  CFS_ASSIGN_OR_RETURN(const auto last_head_removal, FindLastRemoval(tree, head, last_id));
  if (!last_head_removal) return true;
  // HEAD is gone. Unless one operation deleted the repository, each ref may have had its own.
  CFS_ASSIGN_OR_RETURN(const auto config_removal,
                       FindLastRemoval(tree, {{view.id}, "config"}, last_id));
  return config_removal && config_removal->IsSameOperation(*last_head_removal);
}

}  // namespace cipherfs
