#pragma once

#include <optional>
#include <string_view>

#include "vault/tree/tree.h"

namespace cipherfs {

struct DatabaseOfSidecar {
  NodeId node;
  Location location;
  std::string_view suffix;  // The sidecar's.
};

// Empty unless the visible name of `sidecar` is that of another entry plus a sidecar suffix.
StatusOr<std::optional<DatabaseOfSidecar>> FindDatabaseOfSidecar(Tree& tree, NodeId sidecar);

// Adds the sidecars of the changed names, because a database's conflict decides their names too.
Status AddSidecarNames(Tree& tree, TreeChanges& changes);

}  // namespace cipherfs
