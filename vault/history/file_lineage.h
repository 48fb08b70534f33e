#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "vault/tree/tree.h"

namespace cipherfs {

// Returns the files that `file` succeeded, under any of its names, through an editor's save: it was
// renamed over them from the name it was created with, or they were renamed to a backup name to
// make room for it. A file that merely had one of the names earlier or later is not among them.
StatusOr<std::vector<NodeId>> FindPredecessorFiles(Tree& tree, NodeId file);

// Returns `file` if it has a name. Otherwise returns an existing file that has since had a name
// under which `file` was deleted, as after an editor's save. Names at or beneath `ignored_key` do
// not count.
StatusOr<std::optional<NodeId>> FindExistingSuccessor(Tree& tree, NodeId file,
                                                      std::string_view ignored_key);

}  // namespace cipherfs
