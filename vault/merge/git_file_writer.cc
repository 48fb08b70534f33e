#include "vault/merge/git_file_writer.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <utility>

#include "vault/files/open_files.h"
#include "vault/ledger/stored_content.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/nodes.h"
#include "vault/tree/settle.h"

namespace cipherfs {
namespace {

// Each new node gets the owner and permissions of its directory; the file is not executable.
Status CreateGitFile(Transaction& transaction, NodeId git_directory, std::string_view path,
                     const pb::Content& content) {
  NodeId node = git_directory;
  for (const auto part : std::views::split(path, '/')) {
    const std::string_view name(part);
    CFS_ASSIGN_OR_RETURN(const auto existing, Resolve(transaction.tree(), node, name));
    const bool is_last = part.end() == path.end();
    if (existing && !is_last) {
      node = existing->id;
      continue;
    }
    CFS_ASSIGN_OR_RETURN(const Attributes parent, AttributesOf(transaction.tree(), node));
    const uint32_t mode = is_last ? S_IFREG | (parent.mode & DEFFILEMODE) : parent.mode;
    CFS_ASSIGN_OR_RETURN(
        node, CreateNode(transaction, {node, std::string(name)},
                         {.mode = mode, .umask = 0, .uid = parent.uid, .gid = parent.gid}));
  }
  return SaveVersion(transaction, node,
                     {.parent = {}, .content = content, .mtime = {}, .ctime = {}})
      .status();
}

}  // namespace

StatusOr<bool> CreateGitFiles(OpenFiles& files, ContentStore& contents, NodeId directory,
                              const GitFiles& new_files,
                              absl::FunctionRef<Status(Transaction&)> prepare) {
  std::vector<std::pair<std::string_view, pb::Content>> new_contents;
  for (const auto& [path, bytes] : new_files) {
    CFS_ASSIGN_OR_RETURN(const auto file, FileContent::Open(contents, {}));
    CFS_RETURN_IF_ERROR(file->Write(0, bytes));
    CFS_ASSIGN_OR_RETURN(StoredContent stored, file->Store());
    new_contents.emplace_back(path, ToProto(std::move(stored)));
  }
  bool has_committed = false;
  CFS_RETURN_IF_ERROR(files.ReplaceAndShow([&](Transaction& transaction) -> Status {
    CFS_RETURN_IF_ERROR(prepare(transaction));
    for (const auto& [path, content] : new_contents) {
      const Status created = CreateGitFile(transaction, directory, path, content);
      // A name that git has taken meanwhile is no reason to leave out the other files.
      if (!PosixErrorOf(created)) CFS_RETURN_IF_ERROR(created);
    }
    has_committed = transaction.has_committed();
    return Ok();
  }));
  return has_committed;
}

Status MaterializeMergedSides(Transaction& transaction, const Location& location,
                              const std::vector<ConflictSide>& merged_sides) {
  CFS_ASSIGN_OR_RETURN(const auto sides, ListConflictSides(transaction.tree(), location));
  if (!std::ranges::is_permutation(sides, merged_sides, &ConflictSide::HasSameVersions))
    return Fail(Failure::kOther, "the git files changed while their refs were being merged");
  CFS_ASSIGN_OR_RETURN(const auto holder,
                       Resolve(transaction.tree(), location.directory, location.name));
  return holder ? SettleName(transaction, *holder).status() : Ok();
}

}  // namespace cipherfs
