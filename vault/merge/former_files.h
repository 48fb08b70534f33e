#pragma once

// The files that have had a name, including those that were since replaced, renamed or removed.

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "vault/tree/tree.h"

namespace cipherfs {

// The last `limit` non-directories that were placed at `location`, latest first.
StatusOr<std::vector<NodeId>> ListFormerFiles(Tree& tree, const Location& location, size_t limit);

// Whether the device named `device` wrote the record `id`.
StatusOr<bool> IsWrittenBy(Tree& tree, RecordId id, std::string_view device);

// Whether the device named `device` removed or replaced an entry of `file`.
StatusOr<bool> IsUnlinkedBy(Tree& tree, NodeId file, std::string_view device);

// The content that `file` has or had last. Empty if it has no version, or that is retired.
StatusOr<std::optional<pb::Content>> FindLastContent(Tree& tree, NodeId file);

}  // namespace cipherfs
