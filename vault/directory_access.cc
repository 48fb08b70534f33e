#include "vault/directory_access.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "storage/disk/fenced_disk.h"
#include "storage/disk/overlay_disk.h"
#include "vault/layout.h"
#include "vault/ledger/space_guard.h"

namespace cipherfs {
namespace {

bool IsVaultWritable(const AnchoredDirectory& vault) {
  return vault.GetAccessInfo().is_writable &&
         std::ranges::all_of(std::array{layout::kJournal, layout::kPacks, layout::kIndex},
                             [&](std::string_view name) {
                               const auto child =
                                   vault.Child(name, AnchoredDirectory::IfMissing::kFail);
                               return !child.ok() || child->GetAccessInfo().is_writable;
                             });
}

}  // namespace

StatusOr<DirectoryAccess> DirectoryAccess::Acquire(const AnchoredDirectory& vault,
                                                   const Environment& environment) {
  DirectoryAccess access(vault);
  const AccessInfo info = vault.GetAccessInfo();
  access.is_read_only_ = !IsVaultWritable(vault);
  if (!access.is_read_only_) {
    if (info.host_id.empty()) return access;
    const Status leased = SpaceGuard::WithReserve(vault, [&]() -> Status {
      CFS_ASSIGN_OR_RETURN(access.lease_,
                           DirectoryLease::Acquire(vault, environment.random->NewNumber()));
      return Ok();
    });
    // A local disk with no free inode must still open, so that files can be removed.
    if (IsDiskFull(leased) && info.is_local) return access;
    // A server can refuse what its client's kernel would allow.
    const int error = SystemErrorOf(leased).value_or(0);
    access.is_read_only_ =
        error == EROFS || error == EACCES || error == EPERM || IsDiskFull(leased);
    if (!access.is_read_only_) CFS_RETURN_IF_ERROR(leased);
  }
  if (access.is_read_only_) {
    access.disk_ = std::make_unique<OverlayDisk>(*environment.disk);
  } else {
    access.disk_ = std::make_unique<FencedDisk>(*environment.disk, *access.lease_);
  }
  CFS_ASSIGN_OR_RETURN(
      access.working_directory_,
      AnchoredDirectory::Open(*access.disk_, vault.path(), AnchoredDirectory::IfMissing::kFail));
  CFS_RETURN_IF_ERROR(vault.Verify());  // So both are the directory that is locked.
  if (!access.is_read_only_) access.persistent_directory_ = access.working_directory_;
  return access;
}

}  // namespace cipherfs
