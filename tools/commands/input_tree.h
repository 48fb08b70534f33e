#pragma once

#include <string>
#include <vector>

#include "tools/system/descriptor.h"
#include "vault/paths/tree_transfer.h"

namespace cipherfs {

// Reads a directory of the user's as the stream of a tree. Follows no link within it.
class InputTree {
 public:
  InputTree(Descriptor top, std::string path);

  // A ByteSource.
  StatusOr<size_t> Read(MutableBytes out);

 private:
  struct Level {
    Descriptor directory;
    std::string path;
    std::vector<std::string> names = {};  // Those left, last first.
  };

  // Puts the next entry into head_, unless there is none.
  Status Advance();
  Status Describe(Descriptor opened, int parent, const std::string& name);

  Descriptor top_;
  std::vector<Level> levels_;
  std::string path_;  // Of the latest entry.
  std::string head_;
  Descriptor file_;
  uint64_t content_left_ = 0;
};

}  // namespace cipherfs
