#include "vault/partial/content_walk.h"

#include <sys/stat.h>

#include <vector>

#include "vault/engine.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"

namespace cipherfs {

Status ForEachContentUnder(Engine& engine, NodeId top,
                           absl::FunctionRef<Status(NodeId, const pb::Content&)> visit) {
  constexpr size_t kEntriesPerTurn = 128;
  struct Level {
    NodeId node;
    std::string position = {};
  };
  std::vector<Level> left = {{top}};
  std::vector<std::pair<NodeId, pb::Content>> contents;
  const auto take = [&](Tree& tree, NodeId node) -> StatusOr<bool> {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
    if (!view.is_directory())
      contents.emplace_back(node, view.head != nullptr ? view.head->content() : pb::Content());
    return view.is_directory();
  };
  const auto take_turn = [&](Tree& tree) -> Status {
    const Level level = std::move(left.back());
    left.pop_back();
    CFS_ASSIGN_OR_RETURN(const bool is_directory, take(tree, level.node));
    if (!is_directory) return Ok();
    CFS_ASSIGN_OR_RETURN(const auto entries,
                         ListEntries(tree, level.node, level.position, kEntriesPerTurn));
    if (entries.size() == kEntriesPerTurn) left.push_back({level.node, entries.back().position});
    for (const DirectoryEntry& entry : entries) {
      if (S_ISDIR(entry.attributes.mode)) left.push_back({entry.attributes.node});
      if (S_ISREG(entry.attributes.mode))
        CFS_RETURN_IF_ERROR(take(tree, entry.attributes.node).status());
    }
    return Ok();
  };
  while (!left.empty()) {
    const Status taken = engine.ledger().catalog().ReadInTurn(take_turn);
    if (!PosixErrorOf(taken)) CFS_RETURN_IF_ERROR(taken);  // Else it was removed meanwhile.
    for (const auto& [node, content] : std::exchange(contents, {}))
      CFS_RETURN_IF_ERROR(visit(node, content));
  }
  return Ok();
}

Status ForEachExtent(Engine& engine, const pb::Content& content,
                     absl::FunctionRef<Status(const Extent&)> visit) {
  for (const std::string* bytes : {&content.map(), &content.tail()}) {
    CFS_ASSIGN_OR_RETURN(const MapPage root, MapPage::Decode(*bytes));
    const auto unless_hole = [&](const Extent& extent) {
      return extent.slice.unit ? visit(extent) : Ok();
    };
    CFS_RETURN_IF_ERROR(
        engine.contents().maps().ForEach(root, 0, kNoEnd, unless_hole, IfAbsent::kFail));
  }
  return Ok();
}

}  // namespace cipherfs
