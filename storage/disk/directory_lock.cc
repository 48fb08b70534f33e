#include "storage/disk/directory_lock.h"

#include <cerrno>
#include <thread>

namespace cipherfs {

StatusOr<File> LockDirectory(const AnchoredDirectory& directory,
                             std::chrono::milliseconds patience) {
  constexpr std::chrono::milliseconds kRetryInterval{10};
  for (;; patience -= kRetryInterval) {
    StatusOr<File> lock = directory.TryLock();
    if (SystemErrorOf(lock.status()) != EWOULDBLOCK) return lock;
    if (patience <= std::chrono::milliseconds::zero()) {
      return Fail(Failure::kInUse, directory.path() +
                                       " is in use by another cipherfs process; unmount the vault "
                                       "or wait for that command to finish");
    }
    std::this_thread::sleep_for(kRetryInterval);
  }
}

}  // namespace cipherfs
