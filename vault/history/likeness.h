#pragma once

#include <cstdint>
#include <optional>

#include "vault/tree/nodes.h"
#include "vault/tree/transaction.h"

// Making a name show what some node once was.
namespace cipherfs {

// A copy of a node's state, which outlasts changes of the tree.
struct Likeness {
  static StatusOr<Likeness> Of(TreeView& tree, NodeId node);

  NodeId node;
  uint32_t type = 0;
  pb::Attr attributes;
  std::optional<VersionId> version;
  pb::Content content;
  Timestamp mtime;
  bool may_have_links = false;
  bool keeps_attributes = false;  // Those of a file that is there already.
};

inline bool IsSameContent(const pb::Content& first, const pb::Content& second) {
  return first.SerializeAsString() == second.SerializeAsString();
}

struct Imitation {
  enum class Outcome : uint8_t { kUnchanged, kChanged, kBlocked };

  Outcome outcome = Outcome::kChanged;  // Blocked by a directory where something else should be.
  NodeId node = {};
};

// A file at `location` gets a new version; anything else that differs is replaced. If `twin` is
// given, `location` becomes a link to that node. Leaves a directory's entries and times.
StatusOr<Imitation> Imitate(Transaction& transaction, const Likeness& likeness,
                            const Location& location, std::optional<NodeId> twin = {});
// Returns whether they differed.
StatusOr<bool> ImitateAttributes(Transaction& transaction, const Likeness& likeness, NodeId node);

}  // namespace cipherfs
