#pragma once

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class ContentStore;
class OpenFiles;

// Repairs the SQLite sidecars of the name `database` whose database version another device has
// taken from that name without a conflict. If it renamed the database, they are renamed too. If it
// wrote another version, they and the version that they belong to become a conflict copy.
// The caller must keep garbage collection from running. Returns whether it made records.
StatusOr<bool> RepairSidecars(OpenFiles& files, ContentStore& contents, const Location& database);

}  // namespace cipherfs
