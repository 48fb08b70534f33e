#pragma once

#include <cstdint>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class OpenFiles;

// Removes a name that is not a directory's. A file that is open is saved first, so that undelete
// finds all that was written to it. A journal, WAL or shared-memory file that SQLite has finished
// with is retired. `delete_operation` is stored as Unlink.operation. The caller holds no lock, as
// this may wait for the kernel to send dirty pages.
Status UnlinkFile(OpenFiles& files, const Location& location, uint32_t delete_operation);

}  // namespace cipherfs
