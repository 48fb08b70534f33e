#include "storage/disk/fresh_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "storage/disk/directory_lock.h"
#include "storage/disk/walk.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;
using Path = std::filesystem::path;

// Disk can neither remove a directory nor change its mode, so those two go straight to the kernel.
// Empty if the kernel's `path` is not the directory that `disk` has there, as under a simulation.
std::optional<File> KernelDirectory(Disk& disk, const std::string& path, Disk::OpenMode mode) {
  const StatusOr<File> seen = WalkTo(disk, path, {});
  StatusOr<File> real = WalkTo(SystemDisk(), path, {.open_mode = mode});
  if (!seen.ok() || !real.ok()) return std::nullopt;
  const StatusOr<FileInfo> seen_info = seen->Info();
  const StatusOr<FileInfo> real_info = real->Info();
  if (!seen_info.ok() || !real_info.ok() || !seen_info->IsSameFile(*real_info)) return std::nullopt;
  return *std::move(real);
}

void RemoveIfEmpty(Disk& disk, const Path& path) {
  if (const auto parent = KernelDirectory(disk, path.parent_path(), Disk::OpenMode::kSearch)) {
    unlinkat(parent->descriptor(), path.filename().c_str(), AT_REMOVEDIR);
  }
}

// Returns the earlier mode.
StatusOr<mode_t> ChangeMode(Disk& disk, const std::string& path, mode_t mode) {
  const std::optional<File> directory = KernelDirectory(disk, path, Disk::OpenMode::kDirectory);
  struct stat before{};
  if (!directory || fstat(directory->descriptor(), &before) != 0) return mode;
  // An owner is refused only by a file system that has no modes, such as FAT.
  if (fchmod(directory->descriptor(), mode) != 0 && before.st_uid != geteuid()) {
    const int error = errno;
    return SystemError(error, "cannot make " + path + " private; choose a directory that you own");
  }
  return before.st_mode & ALLPERMS;
}

// As much as the disk allows. Recurses only as deep as the new directories go.
void RemoveTree(Disk& disk, const AnchoredDirectory& parent, std::string_view name) {
  if (const auto child = parent.Child(name, IfMissing::kFail); child.ok()) {
    for (const std::string& entry : child->List().value_or(std::vector<std::string>())) {
      if (!child->Remove(entry).ok()) RemoveTree(disk, *child, entry);
    }
    child->Sync().IgnoreError();
  }
  RemoveIfEmpty(disk, JoinPath(parent.path(), name));
}

Status CheckEmpty(const AnchoredDirectory& directory) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  if (names.empty()) return Ok();
  return Fail(Failure::kOther,
              directory.path() + " is not empty; a new vault needs a new or empty directory");
}

Status LockAndFill(Disk& disk, const std::string& path,
                   std::span<const std::string_view> subdirectories,
                   absl::FunctionRef<Status(const AnchoredDirectory&)> fill) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory,
                       AnchoredDirectory::Open(disk, path, IfMissing::kCreate));
  CFS_ASSIGN_OR_RETURN(const File lock, LockDirectory(directory, {}));
  CFS_RETURN_IF_ERROR(CheckEmpty(directory));
  CFS_ASSIGN_OR_RETURN(const mode_t earlier_mode, ChangeMode(disk, path, S_IRWXU));
  Status filled = fill(directory);
  if (!filled.ok()) {
    for (const std::string_view name : subdirectories) RemoveTree(disk, directory, name);
    ChangeMode(disk, path, earlier_mode).IgnoreError();
  }
  return filled;
}

}  // namespace

Status CheckFreshDirectory(Disk& disk, std::string_view path) {
  const StatusOr<AnchoredDirectory> directory =
      AnchoredDirectory::Open(disk, path, IfMissing::kFail);
  if (directory.ok()) return CheckEmpty(*directory);
  return SystemErrorOf(directory.status()) == ENOENT ? Ok() : directory.status();
}

Status FillFreshDirectory(Disk& disk, std::string_view path,
                          std::span<const std::string_view> subdirectories,
                          absl::FunctionRef<Status(const AnchoredDirectory&)> fill) {
  CFS_ASSIGN_OR_RETURN(const std::string absolute, AbsolutePath(disk, path));
  std::vector<Path> missing;
  for (Path level = absolute;
       level.has_filename() && SystemErrorOf(WalkTo(disk, level, {}).status()) == ENOENT;
       level = level.parent_path()) {
    missing.push_back(level);
  }
  Status filled = LockAndFill(disk, absolute, subdirectories, fill);
  // Whoever holds the lock is about to use the directory.
  if (!filled.ok() && FailureOf(filled) != Failure::kInUse) {
    for (const Path& level : missing) RemoveIfEmpty(disk, level);
  }
  return filled;
}

}  // namespace cipherfs
