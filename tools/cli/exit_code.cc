#include "tools/cli/exit_code.h"

#include <cerrno>

namespace cipherfs {

ExitCode ExitCodeOf(const Status& status) {
  if (status.ok()) return kExitDone;
  switch (FailureOf(status)) {
    case Failure::kBadInput:
      return kExitUsage;
    case Failure::kDamage:
      return kExitDamage;
    case Failure::kNotPermitted:
      return kExitNotPermitted;
    case Failure::kNotAVault:
      return kExitNotAVault;
    case Failure::kInUse:
      return kExitInUse;
    case Failure::kWrongPassword:
      return kExitWrongPassword;
    case Failure::kUnreachable:
      return kExitUnreachable;
    case Failure::kOther:
      break;
  }
  switch (PosixErrorOf(status).value_or(0)) {
    case ENOENT:
    case ENOTDIR:
      return kExitNoSuchKey;
    case EACCES:
    case EPERM:
    case EROFS:
      return kExitNotPermitted;
    default:
      return kExitFailed;
  }
}

}  // namespace cipherfs
