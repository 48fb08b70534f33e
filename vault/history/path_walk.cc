#include "vault/history/path_walk.h"

#include <algorithm>
#include <utility>

#include "vault/paths/key.h"

namespace cipherfs {

StatusOr<PathWalk> PathWalk::OfKey(Tree& tree, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, SplitKey(key));
  if (names.empty()) return Start(tree, {}, {}, false);
  CFS_RETURN_IF_ERROR(FindPastName(tree, names).status());
  return Start(tree, std::span(names).first(names.size() - 1), names.back(), true);
}

StatusOr<PathWalk> PathWalk::OfPrefix(Tree& tree, std::string_view prefix) {
  const size_t split = prefix.rfind('/') + 1;
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(prefix.substr(0, split)));
  return Start(tree, names, prefix.substr(split), false);
}

StatusOr<PathWalk> PathWalk::Start(Tree& tree, std::span<const std::string_view> parent,
                                   std::string_view name, bool is_whole_name) {
  PathWalk walk;
  walk.key_ = JoinKey(parent);
  walk.start_size_ = parent.empty() ? 0 : walk.key_.size() + 1;
  walk.top_name_ = name;
  walk.is_whole_name_ = is_whole_name;
  CFS_ASSIGN_OR_RETURN(DirectorySet directories, DirectoriesAt(tree, parent));
  walk.levels_.push_back({std::move(directories), walk.key_.size(), std::string(name)});
  return walk;
}

Status PathWalk::Resume(Tree& tree, std::span<const std::string> position) {
  for (const std::string& name : position) {
    const size_t depth = levels_.size();
    levels_.back().first = std::max(levels_.back().first, name + '\0');
    if (!IsWanted(name)) break;
    Enter(name);
    CFS_RETURN_IF_ERROR(Descend(tree, {levels_.back().directories, name}));
    if (levels_.size() == depth) break;
  }
  return Ok();
}

StatusOr<std::optional<PastName>> PathWalk::Next(Tree& tree) {
  constexpr size_t kBatchNames = 64;
  while (!levels_.empty()) {
    Level& level = levels_.back();
    if (level.waiting.empty() && !level.exhausted) {
      const size_t wanted = levels_.size() == 1 && is_whole_name_ ? 1 : kBatchNames;
      CFS_ASSIGN_OR_RETURN(level.waiting, UsedNames(tree, level.directories, level.first, wanted));
      level.exhausted = level.waiting.size() < kBatchNames;
      std::ranges::reverse(level.waiting);
    }
    if (level.waiting.empty() || !IsWanted(level.waiting.back().name)) {
      levels_.pop_back();
      continue;
    }
    UsedName used = std::move(level.waiting.back());
    level.waiting.pop_back();
    level.first = used.name + '\0';
    Enter(used.name);
    if (used.had_directory) CFS_RETURN_IF_ERROR(Descend(tree, used));
    return PastName{std::move(used.directories), std::move(used.name)};
  }
  return std::nullopt;
}

bool PathWalk::IsWanted(std::string_view name) const {
  return levels_.size() > 1 || (is_whole_name_ ? name == top_name_ : name.starts_with(top_name_));
}

void PathWalk::Enter(std::string_view name) {
  key_.resize(levels_.back().key_size);
  key_ = KeyBeneath(std::move(key_), name);
}

Status PathWalk::Descend(Tree& tree, const PastName& name) {
  CFS_ASSIGN_OR_RETURN(DirectorySet directories, DirectoriesAt(tree, name));
  if (!directories.empty()) levels_.push_back({std::move(directories), key_.size()});
  return Ok();
}

}  // namespace cipherfs
