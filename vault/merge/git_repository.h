#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vault/content/content_store.h"
#include "vault/ledger/ledger.h"
#include "vault/merge/conflict_sides.h"

namespace cipherfs {

// Ref names, from "refs/" on, and their object ids in hex.
using GitRefs = std::map<std::string, std::string, std::less<>>;

// The object id that `text` starts with, for SHA-1 or SHA-256. Empty if there is none.
std::string_view ParseGitObjectId(std::string_view text);
// Ignores the lines that name no valid ref.
GitRefs ParsePackedRefs(std::string_view text);

// The directory with the objects and branches: `git_directory`, unless it is a linked work tree's.
StatusOr<NodeId> FindGitCommonDirectory(Tree& tree, NodeId git_directory);

// Reads a git directory in the vault. Paths are relative to it. The
// caller must keep garbage collection from running.
class GitRepository {
 public:
  GitRepository(Ledger& ledger, ContentStore& contents, NodeId directory)
      : ledger_(ledger), contents_(contents), directory_(directory) {}

  // The last 16 MiB of `content`.
  StatusOr<std::string> ReadText(const pb::Content& content);

  // The file at `path` and its conflict copies, latest first.
  StatusOr<std::vector<ConflictSide>> ListSides(std::string_view path);

  // The text of the file at `path` and of each of its conflict copies.
  StatusOr<std::vector<std::string>> ReadAllSides(std::string_view path);

  // The content of `file`, which may have been removed. Empty if it is retired.
  StatusOr<std::string> ReadLastText(NodeId file);

  // The files at `path` that `device` removed or replaced, among the last `limit`; latest first.
  StatusOr<std::vector<NodeId>> ListReplacedFiles(std::string_view path, std::string_view device,
                                                  size_t limit);

  // The object ids of `ref` and of the refs that conflicts made from it.
  StatusOr<std::vector<std::string>> ListValues(std::string_view ref);
  StatusOr<const GitRefs*> GetPackedRefs();

  // Whether `ref` can be created: it is no ref, no directory of refs, and under no ref.
  StatusOr<bool> IsRefNameFree(std::string_view ref);

  StatusOr<bool> HasObject(std::string_view object_id);

 private:
  struct File {
    std::string name;
    pb::Content content;
  };

  // The entries of the directory of `path` whose stored names start with the last name in `path`.
  StatusOr<std::vector<File>> ListWithPrefix(std::string_view path);
  StatusOr<bool> PackIndexContains(const pb::Content& index, std::string_view digest);

  Ledger& ledger_;
  ContentStore& contents_;
  const NodeId directory_;
  std::optional<GitRefs> packed_refs_;
};

}  // namespace cipherfs
