#pragma once

// Removing one side of a conflict is meant to leave another. Since the later record wins, it can
// override a concurrent rename of that side, or leave nothing if another device removed the rest.

#include <optional>

#include "vault/tree/transaction.h"

namespace cipherfs {

// The latest Place of `node`, if the node is invisible only because of Unlinks that have a
// ConflictRemoval and had not seen that Place.
StatusOr<std::optional<pb::Place>> FindOverriddenPlace(Tree& tree, NodeId node);

// Repeats that Place if it was a rename, or if nothing is left under the contested name.
Status RepeatOverriddenPlace(Transaction& transaction, NodeId node);

}  // namespace cipherfs
