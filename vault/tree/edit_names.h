#pragma once

#include "vault/tree/transaction.h"

// POSIX's operations on names. Each commits its records, or fails with the errno that ext4 would
// give. Permissions are the caller's to check.

namespace cipherfs {

StatusOr<NodeId> CreateNode(Transaction& transaction, const Location& location,
                            const NewNode& node);
// Makes a file under a name of its own and removes it at once. Only such a file can be linked
// while it has no name.
StatusOr<NodeId> CreateUnnamedFile(Transaction& transaction, NodeId directory, const NewNode& node);
inline std::string UnnamedFileName(NodeId file) { return "#" + file.Hex(); }

Status LinkNode(Transaction& transaction, NodeId node, const Location& location);
// unlink, or rmdir if `directory`.
Status RemoveName(Transaction& transaction, const Location& location, bool directory);
// The same, but even a file with a transient name stays in history.
Status RemoveNameAndKeep(Transaction& transaction, const Location& location, bool directory);
Status RenameName(Transaction& transaction, const Location& from, const Location& to,
                  RenameMode mode);

}  // namespace cipherfs
