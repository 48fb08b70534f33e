#pragma once

#include <string_view>

#include "vault/tree/nodes.h"
#include "vault/tree/transaction.h"

// Files that programs make and delete all day, and that nobody wants back.
namespace cipherfs {

inline constexpr std::string_view kTransientNamesSetting = "transient_names";

// Shell patterns with commas between. A leading '&' stands for the name of another file in the same
// directory, which tells a database's journal from "travel-journal".
// The three defaults match only a log that SQLite has finished with; see UnlinkFile.
inline constexpr std::string_view kDefaultTransientNames = "&-journal,&-wal,&-shm";

// True if the setting has the pattern for `suffix`, which is one of kSidecarSuffixes.
StatusOr<bool> IsTransientSidecar(Tree& tree, std::string_view suffix);

// Both are for a file that is losing its last name. They add a record that retires it, if it has
// had that name since it was made and, for the first, if the name matches another pattern.
Status AddRetirementIfTransient(Transaction& transaction, const NodeView& file);
Status AddTransientRetirement(Transaction& transaction, const NodeView& file);

}  // namespace cipherfs
