#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tools/system/descriptor.h"
#include "vault/paths/tree_transfer.h"

namespace cipherfs {

// A directory that appears only when it is committed. Until then it has a hidden name beside its
// own, which the destructor removes.
class OutputTree {
 public:
  // `path` must be absent or an empty directory.
  static StatusOr<std::unique_ptr<OutputTree>> Create(const std::string& path);
  ~OutputTree();

  // These are a TreeSink and its ByteSink.
  Status Add(const TreeEntry& entry);
  Status Write(std::string_view bytes);
  Status Commit();

 private:
  struct Level {
    Descriptor descriptor;
    TreeEntry entry;
  };

  explicit OutputTree(std::string path) : path_(std::move(path)) {}
  Status Make(const TreeEntry& entry);
  // Gives each level from `depth` on its permissions and time, and closes it.
  Status Leave(size_t depth);
  Status Failed(const TreeEntry& entry) const;

  const std::string path_;
  std::string hidden_path_;
  std::vector<Level> levels_;  // Directories, and last the file that is being written, if any.
};

}  // namespace cipherfs
