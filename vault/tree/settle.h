#pragma once

#include <optional>
#include <string_view>

#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/transaction.h"

// Conflict copies, and things that outlived their removal, show only by the merge rules. Before a
// user changes one, the device writes down what is shown, so that the change moves nothing else.

namespace cipherfs {

// Adds a Place that gives `entry` of `node` a name.
pb::Place& AddPlace(Transaction& transaction, NodeId node, uint32_t type, RecordId entry,
                    const Location& location);
// Adds an Unlink that removes `entry` of `node`.
pb::Unlink& AddUnlink(Transaction& transaction, NodeId node, const pb::Entry& entry);

// Adds a tombstone over a head of `file`.
void AddTombstone(Transaction& transaction, NodeId file, const pb::Head& head,
                  const Location& location);

// Before a name is made or removed in `directory`.
Status SettleDirectory(Transaction& transaction, NodeId directory);
// Before `resident` is removed or renamed. Afterwards it is stored under the name that it shows,
// which is where it is returned.
StatusOr<Resident> SettleName(Transaction& transaction, Resident resident);
// Before a node's content, attributes or links change.
StatusOr<NodeView> SettleNode(Transaction& transaction, NodeId id);

}  // namespace cipherfs
