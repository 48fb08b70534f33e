#include "vault/merge/git_ref_merger.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "vault/files/open_files.h"
#include "vault/merge/conflict_sides.h"
#include "vault/merge/git_file_writer.h"
#include "vault/merge/git_repository.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

struct GitConflict {
  enum class Kind : uint8_t { kPackedRefs, kHead, kReflog };

  Kind kind = Kind::kHead;
  NodeId git_directory = {};
  std::string ref = {};  // For kReflog.
  std::vector<ConflictSide> sides = {};
};

StatusOr<bool> HasEntries(Tree& tree, NodeId directory,
                          std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, directory, name));
    if (!resident) return false;
  }
  return true;
}

StatusOr<std::optional<GitConflict>> FindGitConflict(Tree& tree, const Location& location) {
  GitConflict conflict{.git_directory = location.directory};
  CFS_ASSIGN_OR_RETURN(const auto owner, FindGitDirectoryOfRefs(tree, location.directory));
  if (owner) {
    CFS_ASSIGN_OR_RETURN(const std::string owner_path, PathOf(tree, *owner));
    CFS_ASSIGN_OR_RETURN(std::string path, PathOf(tree, location.directory));
    path = path.substr(owner_path.empty() ? 0 : owner_path.size() + 1) + '/' + location.name;
    if (!path.starts_with("logs/refs/") || path.ends_with(".lock")) return std::nullopt;
    conflict = {GitConflict::Kind::kReflog, *owner, path.substr(path.find('/') + 1)};
  } else if (location.name == "packed-refs") {
    conflict.kind = GitConflict::Kind::kPackedRefs;
  } else if (location.name == "HEAD") {
    CFS_ASSIGN_OR_RETURN(conflict.git_directory, FindGitCommonDirectory(tree, location.directory));
  } else {
    return std::nullopt;
  }
  CFS_ASSIGN_OR_RETURN(const bool is_repository,
                       HasEntries(tree, conflict.git_directory, {"HEAD", "objects", "refs"}));
  if (!is_repository) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(conflict.sides, ListConflictSides(tree, location));
  return conflict;
}

// The values that a reflog says its ref has had, oldest first.
std::vector<std::string_view> ParseReflog(std::string_view text) {
  std::vector<std::string_view> values;
  for (const auto part : std::views::split(text, '\n')) {
    const std::string_view line(part);
    const size_t old_id_size = ParseGitObjectId(line).size();
    if (old_id_size == 0 || old_id_size == line.size()) continue;
    const std::string_view new_id = ParseGitObjectId(line.substr(old_id_size + 1));
    if (!new_id.empty()) values.push_back(new_id);
  }
  return values;
}

bool HasRefValue(const GitRefs& refs, std::string_view ref, std::string_view object_id) {
  const auto found = refs.find(ref);
  return found != refs.end() && found->second == object_id;
}

// Decides which refs to create.
class GitRefPlanner {
 public:
  explicit GitRefPlanner(GitRepository& repository) : repository_(repository) {}

  const GitFiles& new_refs() const { return new_refs_; }

  Status AddSide(const GitConflict& conflict, const ConflictFile& side) {
    if (conflict.kind != GitConflict::Kind::kReflog && !side.resident.is_conflict_copy())
      return Ok();
    CFS_ASSIGN_OR_RETURN(const std::string text, repository_.ReadText(side.content));
    switch (conflict.kind) {
      case GitConflict::Kind::kPackedRefs:
        return AddPackedRefs(text, side);
      case GitConflict::Kind::kHead:
        return AddConflictRef("refs/heads/detached", ParseGitObjectId(text), side);
      case GitConflict::Kind::kReflog:
        return AddReflog(conflict.ref, text, side);
    }
    std::unreachable();
  }

  Status AddShadowedRefs(const ConflictFile& packed_file, const PackedRefsArrival& arrival) {
    CFS_ASSIGN_OR_RETURN(const GitRefs* const previous, GetFormerPackedRefs(arrival.previous_file));
    CFS_ASSIGN_OR_RETURN(const GitRefs* const packed, repository_.GetPackedRefs());
    for (const auto& [ref, object_id] : *packed) {
      if (HasRefValue(*previous, ref, object_id)) continue;
      CFS_ASSIGN_OR_RETURN(const std::vector<ConflictSide> loose, repository_.ListSides(ref));
      const auto is_concurrent = [&](const ConflictSide& side) {
        return side.file.change.time <= arrival.previous_latest_time &&
               side.file.author != packed_file.author;
      };
      if (std::ranges::none_of(loose, is_concurrent)) continue;
      CFS_ASSIGN_OR_RETURN(const bool is_replaced, IsReplaced(ref, object_id));
      if (!is_replaced) CFS_RETURN_IF_ERROR(AddConflictRef(ref, object_id, packed_file));
    }
    return Ok();
  }

 private:
  Status AddPackedRefs(std::string_view text, const ConflictFile& side) {
    CFS_ASSIGN_OR_RETURN(const GitRefs* const current, repository_.GetPackedRefs());
    for (const auto& [ref, object_id] : ParsePackedRefs(text)) {
      if (HasRefValue(*current, ref, object_id)) continue;
      CFS_ASSIGN_OR_RETURN(const bool is_replaced, IsReplaced(ref, object_id));
      if (is_replaced) continue;
      CFS_ASSIGN_OR_RETURN(const bool is_free, IsFree(ref));
      CFS_RETURN_IF_ERROR(is_free ? AddRef(ref, object_id) : AddConflictRef(ref, object_id, side));
    }
    return Ok();
  }

  Status AddReflog(const std::string& ref, std::string_view text, const ConflictFile& side) {
    const std::vector<std::string_view> values = ParseReflog(text);
    if (values.empty()) return Ok();
    // The stash's reflog is the list of stashes, and git lists only the one that keeps the name.
    if (ref != "refs/stash" || !side.resident.is_conflict_copy())
      return AddConflictRef(ref, values.back(), side);
    for (const std::string_view value : values)
      CFS_RETURN_IF_ERROR(AddConflictRef(ref, value, side));
    return Ok();
  }

  StatusOr<const GitRefs*> GetFormerPackedRefs(NodeId file) {
    const auto [slot, is_new] = former_packed_refs_.try_emplace(file);
    if (is_new && file != NodeId()) {
      CFS_ASSIGN_OR_RETURN(const std::string text, repository_.ReadLastText(file));
      slot->second = ParsePackedRefs(text);
    }
    return &slot->second;
  }

  // Whether the device that gave `ref` its current value, or deleted it, replaced a file in which
  // it was `object_id`. That value is then the base of the change, and no concurrent one.
  StatusOr<bool> IsReplaced(const std::string& ref, std::string_view object_id) {
    constexpr size_t kMaxLooseFiles = 256;
    constexpr size_t kMaxPackedFiles = 8;
    CFS_ASSIGN_OR_RETURN(std::vector<ConflictSide> sides, repository_.ListSides(ref));
    if (sides.empty()) {
      CFS_ASSIGN_OR_RETURN(sides, repository_.ListSides("packed-refs"));
    }
    const auto current = std::ranges::find_if(sides, &ConflictSide::has_name);
    if (current == sides.end()) return false;
    const std::string& author = current->file.author;
    CFS_ASSIGN_OR_RETURN(const auto loose_files,
                         repository_.ListReplacedFiles(ref, author, kMaxLooseFiles));
    for (const NodeId file : loose_files) {
      CFS_ASSIGN_OR_RETURN(const std::string text, repository_.ReadLastText(file));
      if (ParseGitObjectId(text) == object_id) return true;
    }
    CFS_ASSIGN_OR_RETURN(const auto packed_files,
                         repository_.ListReplacedFiles("packed-refs", author, kMaxPackedFiles));
    for (const NodeId file : packed_files) {
      CFS_ASSIGN_OR_RETURN(const GitRefs* const refs, GetFormerPackedRefs(file));
      if (HasRefValue(*refs, ref, object_id)) return true;
    }
    return false;
  }

  // Whether a reflog shows that a user moved `ref` on from `object_id`.
  StatusOr<bool> IsSuperseded(const std::string& ref, std::string_view object_id) {
    CFS_ASSIGN_OR_RETURN(std::vector<std::string> reflogs, repository_.ReadAllSides("logs/" + ref));
    if (ref == "refs/stash" && !reflogs.empty()) reflogs.resize(1);
    return std::ranges::any_of(reflogs, [&](const std::string& reflog) {
      const std::vector<std::string_view> values = ParseReflog(reflog);
      // A line's old id also counts, since a clone logs no first value.
      return reflog.contains(object_id) && !values.empty() && values.back() != object_id;
    });
  }

  Status AddConflictRef(std::string ref, std::string_view object_id, const ConflictFile& side) {
    constexpr uint64_t kMaxNameAttempts = 1000;
    if (object_id.empty()) return Ok();
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> values, repository_.ListValues(ref));
    CFS_ASSIGN_OR_RETURN(const bool is_superseded, IsSuperseded(ref, object_id));
    if (is_superseded || std::ranges::contains(values, object_id)) return Ok();
    for (uint64_t attempt = 0; attempt < kMaxNameAttempts; ++attempt) {
      const size_t name_start = ref.rfind('/') + 1;
      const std::string candidate =
          ref.substr(0, name_start) +
          ConflictName(ref.substr(name_start), side.author, side.wall_seconds,
                       {side.change.time + attempt, side.change.log}, ConflictNameStyle::kGitRef);
      CFS_ASSIGN_OR_RETURN(const bool is_free, IsFree(candidate));
      if (is_free) return AddRef(candidate, object_id);
      // A parent directory may be the name of a ref: refs/heads/a/b becomes refs/heads/a-b.
      if (std::ranges::count(ref, '/') > 2) ref[name_start - 1] = '-';
    }
    return Fail(Failure::kOther, "no free name for a git ref after 1000 attempts");
  }

  StatusOr<bool> IsFree(const std::string& ref) {
    if (new_refs_.contains(ref)) return false;
    return repository_.IsRefNameFree(ref);
  }

  // A ref to an object that git has already pruned would break the repository.
  Status AddRef(const std::string& ref, std::string_view object_id) {
    CFS_ASSIGN_OR_RETURN(const bool has_object, repository_.HasObject(object_id));
    if (has_object) new_refs_.emplace(ref, std::string(object_id) + '\n');
    return Ok();
  }

  GitRepository& repository_;
  GitFiles new_refs_;
  std::map<NodeId, GitRefs> former_packed_refs_;
};

}  // namespace

StatusOr<bool> MergeGitRefs(OpenFiles& files, ContentStore& contents, const Location& location) {
  CFS_ASSIGN_OR_RETURN(const auto conflict, files.ledger().Read([&](Tree& tree) {
    return FindGitConflict(tree, location);
  }));
  if (!conflict || conflict->sides.size() < 2) return false;
  GitRepository repository(files.ledger(), contents, conflict->git_directory);
  GitRefPlanner planner(repository);
  for (const ConflictSide& side : conflict->sides)
    CFS_RETURN_IF_ERROR(planner.AddSide(*conflict, side.file));
  // Two devices that checked out different branches have a conflict that only a user can resolve.
  if (conflict->kind == GitConflict::Kind::kHead && planner.new_refs().empty()) return false;

  return CreateGitFiles(files, contents, conflict->git_directory, planner.new_refs(),
                        [&](Transaction& transaction) {
                          return MaterializeMergedSides(transaction, location, conflict->sides);
                        });
}

StatusOr<bool> MergeShadowedGitRefs(OpenFiles& files, ContentStore& contents, NodeId git_directory,
                                    const PackedRefsArrival& arrival) {
  CFS_ASSIGN_OR_RETURN(const auto found, files.ledger().Read([&](Tree& tree) {
    return FindGitConflict(tree, {git_directory, "packed-refs"});
  }));
  if (!found || found->kind != GitConflict::Kind::kPackedRefs) return false;
  const auto current = std::ranges::find_if(found->sides, &ConflictSide::has_name);
  if (current == found->sides.end()) return false;
  GitRepository repository(files.ledger(), contents, git_directory);
  GitRefPlanner planner(repository);
  CFS_RETURN_IF_ERROR(planner.AddShadowedRefs(current->file, arrival));
  if (planner.new_refs().empty()) return false;
  return CreateGitFiles(files, contents, git_directory, planner.new_refs(),
                        [](Transaction&) { return Ok(); });
}

}  // namespace cipherfs
