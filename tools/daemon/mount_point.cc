#include "tools/daemon/mount_point.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tools/system/paths.h"

namespace cipherfs {
namespace {

constexpr mode_t kWritePermissions = S_IWUSR | S_IWGRP | S_IWOTH;

}  // namespace

StatusOr<MountPoint> MountPoint::Check(const std::string& path,
                                       const std::string& vault_directory) {
  const auto refuse = [&](const std::string& why) {
    return Fail(Failure::kOther, "the mount point " + path + " " + why);
  };
  if (IsWithin(path, vault_directory)) {
    return refuse("is inside the vault " + vault_directory + "; choose a directory outside it");
  }
  if (IsWithin(vault_directory, path)) {
    return refuse("holds the vault " + vault_directory +
                  ", which the mount would hide; choose an empty directory elsewhere");
  }

  CFS_ASSIGN_OR_RETURN(std::string resolved, ResolvePath(path));
  StatusOr<Descriptor> directory = Descriptor::Open(resolved, O_RDONLY | O_DIRECTORY);
  if (SystemErrorOf(directory.status()) == ENOENT) return refuse("does not exist; mkdir it first");
  CFS_RETURN_IF_ERROR(Annotate(directory.status(), "the mount point is unusable"));
  struct stat found{};
  if (fstat(directory->get(), &found) != 0) return SystemError(errno, "cannot look up " + path);
  std::error_code error;
  const bool empty = std::filesystem::is_empty(resolved, error);
  if (error) return SystemError(error.value(), "cannot list " + path);
  if (!empty) return refuse("is not empty; move its files away, or choose an empty directory");
  if (found.st_uid != geteuid() && geteuid() != 0 && access(resolved.c_str(), W_OK) != 0) {
    return refuse("belongs to another user; choose a directory of your own");
  }
  return MountPoint(std::move(resolved), *std::move(directory), found.st_mode & ALLPERMS);
}

void MountPoint::Unseal() const { fchmod(directory_.get(), mode_ | S_IWUSR); }

Status MountPoint::Seal() const {
  if (fchmod(directory_.get(), mode_ & ~kWritePermissions) == 0 || errno == EROFS) return Ok();
  return SystemError(errno, "files saved in " + path_ +
                                " after it is unmounted will be plaintext, as it cannot be made "
                                "read-only");
}

void MountPoint::Restore() const { fchmod(directory_.get(), mode_); }

}  // namespace cipherfs
