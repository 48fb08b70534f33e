#pragma once

#include "storage/base/status.h"
#include "tools/cli/command.h"

namespace cipherfs {

// Where a key is given as an absolute path beneath VAULT's mount point, as a shell completes it,
// leaves only the key. The mount point itself is left to be refused: an empty variable must not
// make a command apply to everything.
Status TurnPathsIntoKeys(Arguments& arguments);

}  // namespace cipherfs
