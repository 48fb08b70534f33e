#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/tree/tree_view.h"

// What the tree says of one node.

namespace cipherfs {

// Valid until the tree's next Apply.
struct NodeView {
  NodeId id;
  NodeId stored_as;  // Differs from `id` for a head that lost a conflict within its file.
  std::shared_ptr<const pb::Node> node;
  const pb::Head* head = nullptr;

  bool is_directory() const { return S_ISDIR(node->type()); }
  bool is_losing_head() const { return id != stored_as; }
  bool is_shown() const;
};

// ESTALE if there is no such node. One that was removed is still found.
StatusOr<NodeView> ViewNode(TreeView& tree, NodeId id);
// Also ENOTDIR, or ENOENT if it was removed.
StatusOr<NodeView> ViewDirectory(TreeView& tree, NodeId id);

StatusOr<Attributes> AttributesOf(TreeView& tree, NodeId id);
// Empty if the node has no version.
StatusOr<pb::Content> GetCurrentContent(TreeView& tree, NodeId id);
// The root's is the root.
StatusOr<NodeId> ParentOf(TreeView& tree, NodeId directory);
StatusOr<std::vector<Location>> NamesOf(TreeView& tree, NodeId id);

StatusOr<std::optional<std::string>> XattrOf(const TreeView& tree, const NodeView& view,
                                             std::string_view name);

// What a record must set to give another node the same attributes, extended ones included.
StatusOr<pb::Attr> AllAttributesOf(const TreeView& tree, const NodeView& view);

}  // namespace cipherfs
