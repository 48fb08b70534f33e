#pragma once

#include <absl/container/btree_map.h>

#include <memory>
#include <string>
#include <string_view>

#include "storage/base/lru_cache.h"
#include "vault/tree/tree_view.h"

namespace cipherfs {

// All the names in small directories that were made or listed lately. With a whole directory at
// hand, not even a name that it lacks costs a search of the index. Not thread-safe.
class NameCache {
 public:
  using Names = absl::btree_map<std::string, Candidates, std::less<>>;

  static constexpr size_t kBytes = 2 * kMiB;
  static constexpr size_t kMaxNamesPerDirectory = 2048;

  // Null if the directory is not held.
  std::shared_ptr<const Names> Find(NodeId directory);
  // `names` must be all that it has.
  std::shared_ptr<const Names> Add(NodeId directory, Names names);
  // Must be told of every change. No candidates remove the name.
  void Update(NodeId directory, const std::string& name, const Candidates& candidates);
  void Clear() { directories_.Clear(); }

 private:
  struct Directory {
    Names names;
    size_t bytes = 0;
  };

  LruCache<NodeId, Directory> directories_{kBytes};
};

}  // namespace cipherfs
