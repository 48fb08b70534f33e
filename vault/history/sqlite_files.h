#pragma once

// SQLite applies a -wal or -journal to whatever file has its database's name. Commands that replace
// or erase a database use these functions to treat its sidecars as part of it.

#include <cstddef>
#include <string_view>
#include <vector>

#include "vault/tree/tenancies.h"
#include "vault/tree/transaction.h"

namespace cipherfs {

class ContentStore;

inline constexpr size_t kSqliteHeaderBytes = 16;

// True if `header`, a file's first kSqliteHeaderBytes, is that of a database, WAL or journal.
bool IsSqliteHeader(std::string_view header);
// The caller must keep `content` from being collected, and must not hold the tree's lock.
StatusOr<bool> HasSqliteHeader(ContentStore& store, const pb::Content& content);

struct SidecarFile {
  std::string_view suffix;
  Location location;
  NodeId node;
};
// The regular files whose names are that of `database` plus a sidecar suffix.
StatusOr<std::vector<SidecarFile>> ListSidecarFiles(TreeView& tree, const Location& database);

// Call before giving `database` unrelated content. Removes its sidecars, except those created or
// saved at `first_kept_id` or later. They stay in history. Removes none if `database` never
// existed.
Status RemoveOutdatedSidecars(Transaction& transaction, const Location& database,
                              RecordId first_kept_id = kLastRecordId);

}  // namespace cipherfs
