#pragma once

#include <array>
#include <string>
#include <vector>

#include "vault/tree/names.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/transaction.h"

namespace cipherfs {

// A copy of the state of one non-directory in a conflict, which outlasts the tree's lock.
struct ConflictFile {
  Resident resident = {};
  RecordId change = {};  // Its version, or its creation if it has none. Zero if there is no file.
  uint32_t type = 0;
  pb::Content content = {};
  std::string link_target = {};
  uint64_t device_number = 0;
  std::string author = {};  // The name of the device that made `change`.
  int64_t wall_seconds = 0;

  bool exists() const { return change != RecordId(); }
};

struct ConflictSide {
  ConflictFile file;
  std::array<ConflictFile, kSidecarSuffixes.size()> sidecars = {};  // By kSidecarSuffixes.

  bool has_name() const { return !file.resident.is_conflict_copy(); }
  // Whether `other` has the same versions of the same files.
  bool HasSameVersions(const ConflictSide& other) const;
};

StatusOr<ConflictFile> ReadConflictFile(Tree& tree, const Resident& resident);

// The non-directories stored at `location`, in descending order of `change`. Leaves out sidecars
// while their database is in conflict, as those are parts of that conflict's sides.
StatusOr<std::vector<ConflictSide>> ListConflictSides(Tree& tree, const Location& location);

// Adds the records that remove `resident`. Only its current version gets a tombstone, so a
// concurrent edit stays visible.
Status AddSideRemoval(Transaction& transaction, const Resident& resident);

// Removes `duplicate`, with its sidecars, and gives `kept` the extended attributes that only
// `duplicate` has. `kept` must have the greater `change`: that order never changes, so devices that
// do this concurrently cannot remove each other's kept side.
Status RemoveDuplicateSide(Transaction& transaction, const ConflictSide& duplicate,
                           const ConflictSide& kept);

}  // namespace cipherfs
