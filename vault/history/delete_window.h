#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "vault/history/past_name.h"

namespace cipherfs {

// The removal of the last entry that had some name.
struct NameRemoval {
  Tenancy tenancy;
  RecordId unlink;
  Timestamp time;
  uint32_t operation = 0;  // Unlink.operation; 0 if unknown.

  bool IsSameOperation(const NameRemoval& other) const {
    return operation != 0 && operation == other.operation && unlink.log == other.unlink.log;
  }
};

// Returns nullopt if `tenancy` has not ended, or ended by a rename.
StatusOr<std::optional<NameRemoval>> FindRemoval(Tree& tree, const Tenancy& tenancy,
                                                 const PastName& name);
// The same for the newest tenancy of `name` up to `newest`.
StatusOr<std::optional<NameRemoval>> FindLastRemoval(Tree& tree, const PastName& name,
                                                     RecordId newest = kLastRecordId);
// The directories among `directories` that were removed at `time`. Several are merged ones.
StatusOr<DirectorySet> SelectDirectoriesRemovedAt(Tree& tree, const DirectorySet& directories,
                                                  Timestamp time);

// Determines which removals belong to the recursive delete that ended with a directory's removal.
// If the process that removed the directory also removed files in it, its first removal starts the
// delete. Otherwise the start is estimated from the tree's last write and from pauses.
class DeleteWindow {
 public:
  DeleteWindow(DirectorySet directories, const NameRemoval& root_removal)
      : root_removal_(root_removal), pending_{{std::move(directories)}} {}

  // Scans a bounded number of names. Call it until is_complete().
  Status ScanBatch(Tree& tree);

  bool is_complete() const { return pending_.empty(); }
  // False if the start is an estimate. Both require is_complete().
  bool is_exact() const { return operation_removed_file_; }
  bool Contains(const NameRemoval& removal) const;

 private:
  struct PendingDirectory {
    DirectorySet directories;
    std::string first_name = {};
  };
  struct SecondSummary {
    RecordId first_unlink = kLastRecordId;
    RecordId last_unlink;
    uint64_t file_count = 0;
  };

  Status AddRemoval(Tree& tree, const PastName& name, const NameRemoval& removal);
  RecordId EstimateStart() const;

  const NameRemoval root_removal_;
  std::vector<PendingDirectory> pending_;
  RecordId start_ = root_removal_.unlink;
  bool operation_removed_file_ = false;
  // For the estimate: the last creation or closed version, and the removals by wall time.
  RecordId last_write_;
  std::map<int64_t, SecondSummary> removals_by_second_;
};

}  // namespace cipherfs
