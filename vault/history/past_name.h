#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vault/tree/tenancies.h"
#include "vault/tree/tree.h"

// Paths as history knows them. A directory takes its past along when it is renamed, and leaves it
// behind when it is deleted, so one path can stand for many directories.
namespace cipherfs {

// A name in all the directories that are, or were when they were deleted, at one path.
struct PastName {
  DirectorySet directories;  // Sorted.
  std::string name;

  bool Is(const pb::Id& directory, std::string_view other) const;
};

// The directories of the path that ends in `name`. The root's are just the root.
StatusOr<DirectorySet> DirectoriesAt(Tree& tree, const PastName& name);
// Empty if there never was one.
StatusOr<DirectorySet> DirectoriesAt(Tree& tree, std::span<const std::string_view> names);
// ENOENT, naming the key, if nothing ever had that path. `names` must not be empty.
StatusOr<PastName> FindPastName(Tree& tree, std::span<const std::string_view> names);

// Up to `limit`, from `newest` back.
StatusOr<std::vector<Tenancy>> TenanciesOf(const Tree& tree, const PastName& name, RecordId newest,
                                           size_t limit);

// With only the directories that have held the name, as a path may have had thousands.
struct UsedName : PastName {
  bool had_directory = false;
};
// The first `limit` names from `first` on that the directories ever held.
StatusOr<std::vector<UsedName>> UsedNames(const Tree& tree, const DirectorySet& directories,
                                          std::string_view first, size_t limit);

// What shows there now.
StatusOr<Candidates> PresentAt(Tree& tree, const PastName& name);

struct TenancyEnd {
  std::optional<RecordId> left;       // Absent while it lasts.
  std::optional<Timestamp> deleted;   // If it left by an Unlink.
  std::optional<RecordId> came_back;  // The node's next Place of this name.
  bool was_last = false;              // The node has had no name since.
};
StatusOr<TenancyEnd> EndOf(Tree& tree, const Tenancy& tenancy, const PastName& name);

// The path that IsHome is true for. Empty if the node never had a name.
StatusOr<std::optional<Location>> FindHomeLocation(Tree& tree, NodeId node);
// Whether a node counts under this path: where it is or was deleted. A file that an editor renamed
// only to delete it once its successor was written counts under the name that it gave up.
StatusOr<bool> IsHome(Tree& tree, NodeId node, const PastName& name);

struct Deletion {
  NodeId node;
  bool is_directory = false;
  Timestamp time;
  RecordId unlink;
};
// If the name is free, and its last tenant was deleted and is not retired.
StatusOr<std::optional<Deletion>> DeletionAt(Tree& tree, const PastName& name);

}  // namespace cipherfs
