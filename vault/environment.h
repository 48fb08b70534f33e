#pragma once

#include "storage/base/clock.h"
#include "storage/crypto/random.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// Everything outside the process that a vault depends on. Tests substitute their own, which must
// outlive the vault.
struct Environment {
  Disk* disk = &SystemDisk();
  Clock* clock = &SystemClock();
  Random* random = &SystemRandom();
};

}  // namespace cipherfs
