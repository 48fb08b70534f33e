#pragma once

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class ContentStore;
class OpenFiles;

// If `location` is the tables.list of a git repository with reftables, and in conflict: restores
// the tables of the visible list that another device's compaction removed, and adds a table with
// the refs that the other sides changed. A ref that the visible side changed too gets a conflict
// name. The caller must keep garbage collection from running. Returns whether it made records.
StatusOr<bool> MergeReftables(OpenFiles& files, ContentStore& contents, const Location& location);

}  // namespace cipherfs
