#pragma once

#include <memory>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"
#include "storage/disk/directory_lease.h"
#include "vault/environment.h"

namespace cipherfs {

// The way in which an opening uses its vault's directory: through a lease that fences off other
// hosts or, if the directory cannot be written, through an overlay. Thread-safe.
class DirectoryAccess {
 public:
  // The caller must hold the flock of `vault`. Fails with kInUse if another host uses it.
  static StatusOr<DirectoryAccess> Acquire(const AnchoredDirectory& vault,
                                           const Environment& environment);

  bool is_read_only() const { return is_read_only_; }
  // For keys, members and settings. A write that succeeds here is on the disk.
  const AnchoredDirectory& persistent_directory() const { return persistent_directory_; }
  // For everything that recovery writes. If is_read_only(), changes last only for this opening.
  const AnchoredDirectory& working_directory() const { return working_directory_; }
  // Fails once another host has taken the vault over.
  Status RenewLease() const { return lease_ ? lease_->RenewIfDue() : Ok(); }

 private:
  explicit DirectoryAccess(const AnchoredDirectory& vault)
      : persistent_directory_(vault), working_directory_(vault) {}

  bool is_read_only_ = false;
  // Each is used by those below it.
  std::unique_ptr<DirectoryLease> lease_;
  std::unique_ptr<Disk> disk_;
  AnchoredDirectory persistent_directory_;
  AnchoredDirectory working_directory_;
};

}  // namespace cipherfs
