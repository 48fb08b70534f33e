#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "vault/paths/transfer.h"

namespace cipherfs {

// Streaming whole trees in and out, with their permissions and modification times. Owners, set-ID
// bits and extended attributes stay behind, and hard links become separate files.

// Entries come depth first, each directory before what is in it.
struct TreeEntry {
  uint32_t depth = 0;  // 0 only for the first: the top directory, whose name does not count.
  std::string name;
  uint32_t mode = 0;
  Timestamp mtime;
  uint64_t size = 0;  // Of a regular file; else 0.
  uint64_t device = 0;
  std::string link_target = {};
};

// Empty at the end.
using TreeSource = std::function<StatusOr<std::optional<TreeEntry>>()>;
using TreeSink = std::function<Status(const TreeEntry&)>;

// Merges a tree into the directory `key`, making that if need be. `content` gives the bytes of the
// latest entry. Each file is saved whole or not at all, and all are durable when it returns.
Status PutTree(Vault& vault, std::string_view key, const TreeSource& entries,
               const ByteSource& content, uint32_t umask = 022);

// Gives each entry to `entries`, and then its bytes to `content`.
Status GetTree(Vault& vault, std::string_view key, const TreeSink& entries,
               const ByteSink& content);

}  // namespace cipherfs
