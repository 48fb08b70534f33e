#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vault/history/past_name.h"

namespace cipherfs {

// Goes through every path that was ever in use: depth first, names in byte order. It keeps nothing
// of the tree's, so the tree may change between calls.
class PathWalk {
 public:
  // A key and all beneath it. ENOENT if it never existed.
  static StatusOr<PathWalk> OfKey(Tree& tree, std::string_view key);
  // The keys that start with `prefix`.
  static StatusOr<PathWalk> OfPrefix(Tree& tree, std::string_view prefix);

  // Before the first Next: goes on after what position() once was, split at its slashes.
  Status Resume(Tree& tree, std::span<const std::string> position);

  // Empty at the end.
  StatusOr<std::optional<PastName>> Next(Tree& tree);
  // Of the last result.
  const std::string& key() const { return key_; }
  std::string_view position() const { return std::string_view(key_).substr(start_size_); }

 private:
  struct Level {
    DirectorySet directories;
    size_t key_size = 0;
    std::string first = {};              // The name to read on from.
    std::vector<UsedName> waiting = {};  // Last first.
    bool exhausted = false;
  };

  static StatusOr<PathWalk> Start(Tree& tree, std::span<const std::string_view> parent,
                                  std::string_view name, bool is_whole_name);
  bool IsWanted(std::string_view name) const;
  void Enter(std::string_view name);
  Status Descend(Tree& tree, const PastName& name);

  std::vector<Level> levels_;
  std::string key_;
  size_t start_size_ = 0;
  std::string top_name_;
  bool is_whole_name_ = false;
};

}  // namespace cipherfs
