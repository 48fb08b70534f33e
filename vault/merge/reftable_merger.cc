#include "vault/merge/reftable_merger.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/bytes.h"
#include "storage/crypto/sha256.h"
#include "vault/files/open_files.h"
#include "vault/merge/former_files.h"
#include "vault/merge/git_file_writer.h"
#include "vault/merge/git_repository.h"
#include "vault/merge/reftable.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/settle.h"

namespace cipherfs {
namespace {

constexpr std::string_view kTableListName = "tables.list";

struct ReftableStack {
  std::string list;                // The text of its tables.list.
  std::vector<NodeId> files = {};  // Its tables, of which some may have been removed.
  Reftable table = {};
};

// Empty if a table is missing, retired or malformed.
StatusOr<std::optional<ReftableStack>> ReadReftableStack(Ledger& ledger, GitRepository& repository,
                                                         NodeId directory,
                                                         const ConflictFile& list) {
  ReftableStack stack;
  CFS_ASSIGN_OR_RETURN(stack.list, repository.ReadText(list.content));
  const std::vector<std::string> names = absl::StrSplit(stack.list, '\n', absl::SkipEmpty());
  constexpr size_t kMaxTableCount = 256;
  if (names.size() > kMaxTableCount) return std::nullopt;
  for (const std::string& name : names) {
    CFS_ASSIGN_OR_RETURN(
        const auto files, ledger.Read([&](Tree& tree) -> StatusOr<std::vector<NodeId>> {
          CFS_ASSIGN_OR_RETURN(const auto residents, ResidentsOf(tree, directory, name));
          if (!residents.empty()) return std::vector{residents.front().id};
          return ListFormerFiles(tree, {directory, name}, 1);
        }));
    if (files.empty()) return std::nullopt;
    CFS_ASSIGN_OR_RETURN(const std::string bytes, repository.ReadLastText(files.front()));
    if (!ParseReftable(bytes, stack.table)) return std::nullopt;
    stack.files.push_back(files.front());
  }
  return stack;
}

// The last update index of the latest tables.list that both devices replaced; 0 if there is none.
StatusOr<uint64_t> FindBaseUpdateIndex(GitRepository& repository, std::string_view first_device,
                                       std::string_view second_device) {
  constexpr size_t kMaxSearchedLists = 1024;
  const std::string path = "reftable/" + std::string(kTableListName);
  CFS_ASSIGN_OR_RETURN(const auto first,
                       repository.ListReplacedFiles(path, first_device, kMaxSearchedLists));
  CFS_ASSIGN_OR_RETURN(const auto second,
                       repository.ListReplacedFiles(path, second_device, kMaxSearchedLists));
  const auto base = std::ranges::find_first_of(first, second);
  // Copies of one device's directory cannot be told apart.
  if (base == first.end() || first_device == second_device) return 0;
  // A table is named 0xFIRST-0xLAST-RANDOM.ref, after its update indexes.
  constexpr std::string_view kLastIndexPrefix = "-0x";
  CFS_ASSIGN_OR_RETURN(const std::string list, repository.ReadLastText(*base));
  const size_t position = list.rfind(kLastIndexPrefix);
  if (position == std::string::npos) return 0;
  uint64_t update_index = 0;
  std::from_chars(list.data() + position + kLastIndexPrefix.size(), list.data() + list.size(),
                  update_index, 16);
  return update_index;
}

// Decides which refs to add to a stack.
class ReftablePlanner {
 public:
  ReftablePlanner(GitRepository& repository, const Reftable& visible)
      : repository_(repository),
        merged_(visible),
        added_{visible.digest_size, visible.max_update_index + 1} {
    std::erase_if(merged_.refs, [](const auto& ref) { return ref.second.is_deleted(); });
  }

  const Reftable& added_table() const { return added_; }

  // Adds the refs that `table`, of `side`, has set after `base_update_index`.
  Status AddSide(const Reftable& table, const ConflictFile& side, uint64_t base_update_index) {
    for (const auto& [name, record] : table.refs) {
      const bool is_head = name == "HEAD";
      if (record.update_index <= base_update_index || record.digest.empty() ||
          (!is_head && !name.starts_with("refs/"))) {
        continue;
      }
      const std::string ref = is_head ? "refs/heads/detached" : name;
      if (HasValue(name, record.digest) || HasValue(ref, record.digest)) continue;
      // A ref to an object that git has already pruned would break the repository.
      CFS_ASSIGN_OR_RETURN(const bool has_object, repository_.HasObject(ToHex(record.digest)));
      if (!has_object) continue;
      const auto current = merged_.refs.find(ref);
      const bool is_unchanged = current != merged_.refs.end() && !current->second.is_symbolic &&
                                current->second.update_index <= base_update_index;
      const std::string new_name =
          !is_head && (is_unchanged || IsRefNameAvailable(ref)) ? ref : FindConflictName(ref, side);
      merged_.refs[new_name] = added_.refs[new_name] = {UINT64_MAX, record.digest};
    }
    return Ok();
  }

 private:
  // Whether `ref`, or a ref that a conflict made from it, points to `digest`.
  bool HasValue(const std::string& ref, std::string_view digest) const {
    const std::string prefix = ref + std::string(kGitConflictMarker);
    for (auto it = merged_.refs.lower_bound(ref);
         it != merged_.refs.end() && it->first.starts_with(ref); ++it) {
      if (it->second.digest == digest && (it->first == ref || it->first.starts_with(prefix)))
        return true;
    }
    return false;
  }

  // The size of the shortest prefix of `ref` that is a ref and ends before a slash; npos if none
  // is.
  size_t FindParentRef(std::string_view ref) const {
    size_t slash = ref.find('/');
    while (slash != std::string_view::npos && !merged_.refs.contains(ref.substr(0, slash)))
      slash = ref.find('/', slash + 1);
    return slash;
  }

  bool IsRefNameAvailable(const std::string& ref) const {
    const auto child = merged_.refs.lower_bound(ref + '/');
    return FindParentRef(ref + '/') == std::string::npos &&
           (child == merged_.refs.end() || !child->first.starts_with(ref + '/'));
  }

  std::string FindConflictName(std::string ref, const ConflictFile& side) const {
    // If refs/heads/a is a ref, refs/heads/a/b becomes refs/heads/a-b.
    for (size_t slash = FindParentRef(ref); slash != std::string::npos; slash = FindParentRef(ref))
      ref[slash] = '-';
    const size_t name_start = ref.rfind('/') + 1;
    for (RecordId tag = side.change;; ++tag.time) {
      std::string name = ref.substr(0, name_start) + ConflictName(ref.substr(name_start),
                                                                  side.author, side.wall_seconds,
                                                                  tag, ConflictNameStyle::kGitRef);
      if (IsRefNameAvailable(name)) return name;
    }
  }

  GitRepository& repository_;
  Reftable merged_;
  Reftable added_;
};

// The files that add `table` to the stack whose tables.list is `list`. Devices that do this
// concurrently make equal files, which then merge.
GitFiles AppendTable(const std::string& list, const Reftable& table) {
  if (table.refs.empty()) return {};
  const std::string bytes = EncodeReftable(table);
  const std::string name =
      absl::StrFormat("0x%012x-0x%012x-%s.ref", table.max_update_index, table.max_update_index,
                      Sha256::Of(bytes).Hex().substr(0, 8));
  return {{name, bytes}, {std::string(kTableListName), list + name + '\n'}};
}

Status RestoreRemovedFiles(Transaction& transaction, const std::vector<NodeId>& files) {
  for (const NodeId file : files) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), file));
    CFS_ASSIGN_OR_RETURN(const auto content, FindLastContent(transaction.tree(), file));
    if (view.is_shown() || !content) continue;
    const pb::Entry& entry = view.node->removed();
    AddPlace(transaction, file, S_IFREG, IdOf(entry.id()), LocationOf(entry));
  }
  return transaction.Commit();
}

struct ReftableConflict {
  NodeId git_directory = {};
  std::vector<ConflictSide> sides = {};  // The first has the name.
  // The stack that has the branches. For a linked work tree, it is not the one in conflict.
  NodeId common_directory = {};
  Location common_list = {};
  std::vector<ConflictSide> common_sides = {};

  bool is_linked() const { return common_directory != git_directory; }
};

StatusOr<std::optional<ReftableConflict>> FindReftableConflict(Tree& tree,
                                                               const Location& location) {
  CFS_ASSIGN_OR_RETURN(const NodeView directory, ViewNode(tree, location.directory));
  const pb::Entry* entry = LastEntry(*directory.node);
  if (entry == nullptr || entry->name() != "reftable") return std::nullopt;
  ReftableConflict conflict{.git_directory = NodeOf(entry->directory())};
  CFS_ASSIGN_OR_RETURN(conflict.sides, ListConflictSides(tree, location));
  if (conflict.sides.size() < 2) return std::nullopt;
  std::ranges::stable_partition(conflict.sides, &ConflictSide::has_name);

  CFS_ASSIGN_OR_RETURN(conflict.common_directory,
                       FindGitCommonDirectory(tree, conflict.git_directory));
  CFS_ASSIGN_OR_RETURN(const auto tables, Resolve(tree, conflict.common_directory, "reftable"));
  if (!tables) return std::nullopt;
  conflict.common_list = {tables->id, location.name};
  CFS_ASSIGN_OR_RETURN(conflict.common_sides, ListConflictSides(tree, conflict.common_list));
  if (conflict.is_linked() && conflict.common_sides.size() != 1)
    return Fail(Failure::kOther, "the tables.list of the main work tree must be merged first");
  return conflict;
}

}  // namespace

StatusOr<bool> MergeReftables(OpenFiles& files, ContentStore& contents, const Location& location) {
  if (location.name != kTableListName) return false;
  Ledger& ledger = files.ledger();
  CFS_ASSIGN_OR_RETURN(const auto conflict, ledger.Read([&](Tree& tree) {
    return FindReftableConflict(tree, location);
  }));
  if (!conflict) return false;
  GitRepository repository(ledger, contents, conflict->git_directory);
  GitRepository common_repository(ledger, contents, conflict->common_directory);
  const ConflictFile& visible_file = conflict->sides.front().file;
  CFS_ASSIGN_OR_RETURN(const auto visible,
                       ReadReftableStack(ledger, repository, location.directory, visible_file));
  std::optional<ReftableStack> common = visible;
  if (conflict->is_linked()) {
    CFS_ASSIGN_OR_RETURN(common,
                         ReadReftableStack(ledger, repository, conflict->common_list.directory,
                                           conflict->common_sides.front().file));
  }
  if (!visible || !common) return false;

  ReftablePlanner planner(common_repository, common->table);
  for (const ConflictSide& side : conflict->sides | std::views::drop(1)) {
    CFS_ASSIGN_OR_RETURN(auto stack,
                         ReadReftableStack(ledger, repository, location.directory, side.file));
    if (!stack) return false;  // The conflict stays, so that the user sees it.
    // A linked work tree's other refs are temporary, such as those of a bisection.
    if (conflict->is_linked())
      std::erase_if(stack->table.refs, [](const auto& ref) { return ref.first != "HEAD"; });
    CFS_ASSIGN_OR_RETURN(const uint64_t base_update_index,
                         FindBaseUpdateIndex(repository, visible_file.author, side.file.author));
    CFS_RETURN_IF_ERROR(planner.AddSide(stack->table, side.file, base_update_index));
  }
  const GitFiles new_files = AppendTable(common->list, planner.added_table());
  const auto prepare = [&](Transaction& transaction) -> Status {
    // Git would rename its lock over the merged list.
    CFS_ASSIGN_OR_RETURN(
        const auto lock,
        Resolve(transaction.tree(), conflict->common_list.directory, "tables.list.lock"));
    if (lock) return Fail(Failure::kOther, "tables.list is locked by git");
    if (conflict->is_linked()) {
      CFS_RETURN_IF_ERROR(
          MaterializeMergedSides(transaction, conflict->common_list, conflict->common_sides));
    }
    CFS_RETURN_IF_ERROR(MaterializeMergedSides(transaction, location, conflict->sides));
    CFS_RETURN_IF_ERROR(RestoreRemovedFiles(transaction, visible->files));
    return new_files.empty() ? Ok() : RemoveNameAndKeep(transaction, conflict->common_list, false);
  };
  return CreateGitFiles(files, contents, conflict->common_list.directory, new_files, prepare);
}

}  // namespace cipherfs
