#include "vault/check/orphans.h"

#include <string>
#include <utility>
#include <vector>

#include "vault/check/check_report.h"
#include "vault/engine.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/rows.h"
#include "vault/tree/settle.h"

namespace cipherfs {
namespace {

using Rows = std::vector<std::pair<std::string, std::string>>;

StatusOr<NodeId> LostAndFound(Transaction& transaction) {
  for (std::string name = "lost+found";; name += "+") {
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(transaction.tree(), kRootNode, name));
    if (!resident) return CreateNode(transaction, {kRootNode, name}, {.mode = S_IFDIR | S_IRWXU});
    if (resident->is_directory) return resident->id;
  }
}

// Whether the node has content or children but no name, or a name but no mode.
bool IsOrphan(NodeId id, const pb::Node& node) {
  if (id == kRootNode) return false;
  if (node.type() == 0) return node.children().shown() > 0 || !node.heads().empty();
  return !node.attributes().has_permissions() && !ShownEntries(node).empty();
}

// Returns its path.
StatusOr<std::string> AdoptOrphan(Transaction& transaction, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const auto node, transaction.tree().FindNode(id));
  if (!node) return DamagedRow();
  uint32_t type = node->type();
  if (type == 0) {
    type = node->heads().empty() ? S_IFDIR : S_IFREG;
    CFS_ASSIGN_OR_RETURN(const NodeId directory, LostAndFound(transaction));
    AddPlace(transaction, id, type, id.As<RecordId>(), {directory, id.Hex()});
  }
  if (!node->attributes().has_permissions()) {
    transaction.Add(id).mutable_attr()->set_permissions(S_ISDIR(type) ? S_IRWXU
                                                                      : S_IRUSR | S_IWUSR);
  }
  CFS_RETURN_IF_ERROR(transaction.Commit());
  return PathOf(transaction.tree(), id);
}

Status CheckNodes(Engine& engine, const Rows& batch, CheckReport& report) {
  pb::Node node;
  for (const auto& [key, row] : batch) {
    if (!ParseMessage(row, node)) return DamagedRow();
    const auto id = rows::LoadId<NodeId>(key.substr(1));
    if (!IsOrphan(id, node)) continue;
    Problem problem{.description = "the records that made " + id.Hex() + " are lost"};
    if (report.options().repair) {
      CFS_RETURN_IF_ERROR(engine.Write(0, [&](Transaction& transaction) -> Status {
        CFS_ASSIGN_OR_RETURN(problem.key, AdoptOrphan(transaction, id));
        return Ok();
      }));
      problem.repaired = true;
    }
    CFS_RETURN_IF_ERROR(report.Add(problem));
  }
  return Ok();
}

}  // namespace

// Holds the tree's lock only while it copies a batch.
Status CheckOrphans(Engine& engine, CheckReport& report) {
  constexpr size_t kBatchBytes = 64 * kKiB;
  for (std::string from;;) {
    Rows batch;
    CFS_RETURN_IF_ERROR(engine.ledger().Read([&](Tree& tree) {
      batch.clear();
      size_t bytes = 0;
      return tree.index().Scan(rows::Key(rows::kNode), from, [&](auto key, auto row) {
        batch.emplace_back(key, row);
        bytes += key.size() + row.size();
        return bytes < kBatchBytes;
      });
    }));
    if (batch.empty()) return Ok();
    CFS_RETURN_IF_ERROR(CheckNodes(engine, batch, report));
    CFS_RETURN_IF_ERROR(report.ShowProgress());
    from = batch.back().first + '\0';
  }
}

}  // namespace cipherfs
