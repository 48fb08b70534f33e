#pragma once

#include "storage/base/status.h"

namespace cipherfs {

// Scripts depend on these numbers.
enum ExitCode : int {
  kExitDone = 0,
  kExitFailed = 1,
  kExitUsage = 2,
  kExitDamage = 3,
  kExitNoSuchKey = 4,
  kExitUnreachable = 5,
  kExitNotPermitted = 6,
  kExitNotAVault = 10,
  kExitInUse = 11,
  kExitWrongPassword = 12,
  kExitInterrupted = 130,
};

ExitCode ExitCodeOf(const Status& status);

}  // namespace cipherfs
