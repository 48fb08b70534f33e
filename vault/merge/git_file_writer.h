#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <string>
#include <vector>

#include "vault/merge/conflict_sides.h"

namespace cipherfs {

class ContentStore;
class OpenFiles;

// The bytes of each file, by its path relative to a directory.
using GitFiles = std::map<std::string, std::string>;

// Creates `new_files` under `directory`, in the transaction in which `prepare` has succeeded.
// Returns whether that transaction made records.
StatusOr<bool> CreateGitFiles(OpenFiles& files, ContentStore& contents, NodeId directory,
                              const GitFiles& new_files,
                              absl::FunctionRef<Status(Transaction&)> prepare);

// Makes ordinary files of the conflict copies at `location`, so that they are merged only once.
// Fails if the sides are no longer `merged_sides`.
Status MaterializeMergedSides(Transaction& transaction, const Location& location,
                              const std::vector<ConflictSide>& merged_sides);

}  // namespace cipherfs
