#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class Index;
class Tree;

// Another device has replaced or created a file named packed-refs.
struct PackedRefsArrival {
  uint64_t previous_latest_time = 0;  // Of the ids of the records that were applied before.
  NodeId previous_file = {};          // The one that had the name. Zero if there was none.
};

// Something that other devices' records have left for the ConflictResolver to check.
struct MergeTask {
  // In the order in which tasks run.
  enum class Kind : char {
    kOverriddenPlace = '1',    // Of `node`.
    kSidecars = '2',           // Of the database `name` in the directory `node`.
    kMergedDirectories = '3',  // A directory was renamed, and merged with another.
    kConflict = '4',           // At `name` in the directory `node`.
    kPackedRefs = '5',         // In the directory `node`.
  };

  Kind kind = Kind::kConflict;
  NodeId node = {};
  std::string name = {};
  std::vector<PackedRefsArrival> arrivals = {};  // For kPackedRefs.
  uint64_t add_count = 0;                        // How often it has been added.

  Location GetLocation() const { return {node, name}; }
  std::string GetKey() const;
};

// The pending MergeTasks. They are rows of the index, so they become durable together with the
// effect of the records that caused them. The caller must hold the lock of `tree`.
class MergeQueue {
 public:
  // `index` is that of `tree`.
  MergeQueue(Tree& tree, Index& index) : tree_(tree), index_(index) {}

  // Adds the tasks that `changes` call for. They were made by other devices' records, before which
  // the latest id had the time `previous_latest_time`.
  Status AddTasks(const TreeChanges& changes, uint64_t previous_latest_time);
  Status AddTask(const MergeTask& task);

  // Up to `limit` tasks whose keys follow `previous_key`.
  StatusOr<std::vector<MergeTask>> ListTasks(std::string_view previous_key, size_t limit) const;
  // Keeps `task` if it was added again after it was listed.
  Status RemoveTask(const MergeTask& task);

 private:
  Status AddSidecarTask(const EntryChange& change, uint64_t previous_latest_time);
  Status AddConflictTasks(const TreeChanges& changes);

  Tree& tree_;
  Index& index_;
};

}  // namespace cipherfs
