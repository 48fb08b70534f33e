#pragma once

#include "storage/base/status.h"

namespace cipherfs {

class OpenFiles;

// Other devices show a new file as empty until its first version. This saves that version early for
// each file that has stayed open for 2 s and is not being written, such as a log or a database.
// The caller must hold no lock. Returns whether a later call may have work.
StatusOr<bool> SaveFirstVersions(OpenFiles& files);

}  // namespace cipherfs
