#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/tree/tree_view.h"

// What a directory shows, with merged directories as one and conflicts under names of their own.

namespace cipherfs {

// One thing in a directory.
struct Resident {
  NodeId id;  // Of the oldest, for merged directories.
  bool is_directory = false;
  Location stored_at;    // Where its records put it.
  std::string shown_as;  // Differs from stored_at.name for a conflict copy.
  // For a sidecar of a database that is a conflict copy: that copy.
  std::optional<NodeId> database_copy = {};

  bool is_conflict_copy() const { return shown_as != stored_at.name; }
};

// What keeps the name, followed by its conflict copies. Nothing keeps the name of a sidecar whose
// database is a conflict copy.
StatusOr<std::vector<Resident>> ResidentsOf(TreeView& tree, NodeId directory,
                                            std::string_view name);

// Finds conflict copies too.
StatusOr<std::optional<Resident>> Resolve(TreeView& tree, NodeId directory, std::string_view name);

// The directory and the visible name of one of the node's entries. Empty if it has none.
StatusOr<std::optional<Location>> FindVisibleLocation(TreeView& tree, NodeId id);

// If `location` is the name of a sidecar: the current version of the file that has its database's
// name, if there is one.
StatusOr<std::optional<VersionId>> FindDatabaseVersion(TreeView& tree, const Location& location);

// The directory with HEAD, if `directory` is at or under its refs/ or logs/.
StatusOr<std::optional<NodeId>> FindGitDirectoryOfRefs(TreeView& tree, NodeId directory);

// One of the paths that show the node, or else the last that it had, without a leading slash.
StatusOr<std::string> PathOf(TreeView& tree, NodeId id);

// Up to `limit` entries after the position `after`, in byte order of their names, except that
// conflict copies follow the name that they lost.
StatusOr<std::vector<DirectoryEntry>> ListEntries(TreeView& tree, NodeId directory,
                                                  std::string_view after, size_t limit);

// Searches the positions of the directory's entries and of all that it ever had. Slow.
StatusOr<std::optional<std::string>> FindPosition(
    TreeView& tree, NodeId directory, absl::FunctionRef<bool(std::string_view)> matches);

}  // namespace cipherfs
