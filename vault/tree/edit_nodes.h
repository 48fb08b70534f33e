#pragma once

#include <optional>
#include <string_view>

#include "vault/tree/transaction.h"

// Changes to a node's attributes and content. Each commits its records, unless it is named Add.

namespace cipherfs {

inline constexpr size_t kMaxXattrValueBytes = 64 * kKiB;
// Of a node's names together, which is all that listxattr can return.
inline constexpr size_t kMaxXattrListBytes = 64 * kKiB;

// With what a new node inherits from `directory`: its group under set-group-ID, and its ACL.
Status AddFirstAttributes(Transaction& transaction, NodeId id, NodeId directory,
                          const NewNode& node);

Status ChangeAttributes(Transaction& transaction, NodeId id, const AttributeChanges& changes);

// Removes the attribute if `value` is absent.
Status ChangeXattr(Transaction& transaction, NodeId id, std::string_view name,
                   std::optional<std::string_view> value, XattrMode mode);

struct NewVersion {
  std::optional<VersionId> parent;
  pb::Content content;
  std::optional<Timestamp> mtime;  // The file's present one, if absent.
  std::optional<Timestamp> ctime;
  bool is_autosave = false;  // A writer has not yet closed the file.
  // For a sidecar. Its name follows from that version, so saving it settles no conflict.
  std::optional<VersionId> database_version = {};
};

StatusOr<VersionId> SaveVersion(Transaction& transaction, NodeId file, const NewVersion& version);

}  // namespace cipherfs
