#include "storage/disk/walk.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <cerrno>
#include <filesystem>
#include <vector>

namespace cipherfs {
namespace {

using OpenMode = Disk::OpenMode;

constexpr mode_t kAncestorMode = 0777;

// `goal` is the path being walked to, which the advice about a link has to name.
Status ExplainFailedStep(int error, const File& parent, const std::string& name,
                         const std::string& goal) {
  const std::string path = JoinPath(parent.path(), name);
  if (error == ELOOP) error = ENOTDIR;
  FileInfo info;
  if (error == ENOTDIR && parent.disk().StatAt(parent.descriptor(), name, info) == 0 &&
      info.kind == FileInfo::Kind::kLink) {
    return SystemError(error,
                       absl::StrCat(path, " is a symbolic link, which is never followed (use ",
                                    parent.disk().ResolveLinks(goal), " instead)"));
  }
  return SystemError(error, absl::StrCat("cannot open ", path));
}

Status SyncSearchedDirectory(const File& directory) {
  const int descriptor = directory.disk().OpenAt(directory.descriptor(), ".", OpenMode::kDirectory);
  // There is no way to sync a directory that may be written but not read.
  if (descriptor == -EACCES) return Ok();
  if (descriptor < 0) {
    return SystemError(-descriptor, absl::StrCat("cannot open ", directory.path()));
  }
  return SyncDirectory(File(directory.disk(), descriptor, directory.path()));
}

StatusOr<File> Step(const File& parent, const std::string& name, const WalkOptions& options,
                    const std::string& goal) {
  Disk& disk = parent.disk();
  std::string path = JoinPath(parent.path(), name);
  int descriptor = disk.OpenAt(parent.descriptor(), name, options.open_mode);
  const bool create = descriptor == -ENOENT && options.create_mode.has_value();
  if (create) {
    const int result = disk.MakeDirectoryAt(parent.descriptor(), name, *options.create_mode);
    if (result < 0 && result != -EEXIST) {
      return SystemError(-result, absl::StrCat("cannot create ", path));
    }
    descriptor = disk.OpenAt(parent.descriptor(), name, options.open_mode);
  }
  if (descriptor < 0) return ExplainFailedStep(-descriptor, parent, name, goal);

  File directory(disk, descriptor, std::move(path));
  if (create) {
    // Also after losing the race, since the winner may not have got this far.
    CFS_RETURN_IF_ERROR(SyncSearchedDirectory(directory));
    CFS_RETURN_IF_ERROR(SyncSearchedDirectory(parent));
  }
  return directory;
}

}  // namespace

StatusOr<std::string> FromWorkingDirectory(Disk& disk, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  std::string base;
  const int result = disk.WorkingDirectory(base);
  if (result < 0) return SystemError(-result, "cannot find the working directory");
  return JoinPath(base, path);
}

std::string NormalPath(std::string_view absolute) {
  // The leading "/." keeps a path of slashes alone from being taken as already normal.
  std::string path =
      std::filesystem::path(absl::StrCat("/./", ToAbsl(absolute))).lexically_normal();
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

StatusOr<std::string> AbsolutePath(Disk& disk, std::string_view path) {
  if (path.empty() || path.contains('\0')) {
    return Fail(Failure::kBadInput, "a directory's path cannot be empty or contain a NUL");
  }
  CFS_ASSIGN_OR_RETURN(const std::string absolute, FromWorkingDirectory(disk, path));
  return NormalPath(absolute);
}

std::string JoinPath(std::string_view directory, std::string_view name) {
  return absl::StrCat(ToAbsl(directory), directory.ends_with('/') ? "" : "/", ToAbsl(name));
}

StatusOr<File> WalkTo(Disk& disk, const std::string& absolute_path, const WalkOptions& options) {
  const int root = disk.OpenRoot();
  if (root < 0) return SystemError(-root, "cannot open /");
  File directory(disk, root, "/");

  const std::vector<std::string> names = absl::StrSplit(absolute_path, '/', absl::SkipEmpty());
  if (names.empty()) {
    const int descriptor = disk.OpenAt(root, ".", options.open_mode);
    if (descriptor < 0) return SystemError(-descriptor, "cannot open /");
    return File(disk, descriptor, "/");
  }
  WalkOptions ancestor;
  if (options.create_mode) ancestor.create_mode = kAncestorMode;
  for (const std::string& name : names) {
    const bool last = &name == &names.back();
    CFS_ASSIGN_OR_RETURN(directory,
                         Step(directory, name, last ? options : ancestor, absolute_path));
  }
  return directory;
}

StatusOr<File> StepInto(const File& parent, const std::string& name, const WalkOptions& options) {
  return Step(parent, name, options, JoinPath(parent.path(), name));
}

Status SyncDirectory(const File& directory) {
  const int result = directory.disk().SyncDirectory(directory.descriptor());
  // EINVAL: this file system has no such call, as with some network ones.
  if (result == 0 || result == -EINVAL) return Ok();
  return SystemError(-result, absl::StrCat("cannot sync ", directory.path()));
}

}  // namespace cipherfs
