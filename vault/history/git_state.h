#pragma once

#include <string>

#include "vault/history/delete_window.h"

namespace cipherfs {

// True if `removal` of `name` appears to be git's own, in a repository that still exists: the state
// of a finished rebase, merge or bisection, or a ref that was deleted or packed. Restoring it would
// change the repository's state. Records after `last_id` are ignored.
StatusOr<bool> IsObsoleteGitState(Tree& tree, const std::string& name, const NameRemoval& removal,
                                  RecordId last_id);

}  // namespace cipherfs
