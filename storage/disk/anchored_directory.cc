#include "storage/disk/anchored_directory.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "storage/disk/walk.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;
using OpenMode = Disk::OpenMode;

constexpr std::string_view kTemporaryPrefix = ".replacing-";

WalkOptions OptionsFor(IfMissing if_missing) {
  WalkOptions options{.open_mode = OpenMode::kDirectory};
  if (if_missing == IfMissing::kCreate) options.create_mode = 0700;
  if (if_missing == IfMissing::kCreateShared) options.create_mode = 0777;
  return options;
}

StatusOr<std::string> Component(std::string_view name) {
  constexpr std::string_view kForbidden("/\0", 2);
  if (name.empty() || name == "." || name == ".." ||
      name.find_first_of(kForbidden) != std::string_view::npos) {
    return Fail(Failure::kBadInput, absl::StrCat("'", ToAbsl(name), "' is not a file name"));
  }
  return std::string(name);
}

Status Moved(const std::string& path) {
  return SystemError(ESTALE, absl::StrCat(path, " was moved or replaced while in use"));
}

}  // namespace

struct AnchoredDirectory::Anchor {
  File handle;  // Being open, it keeps its inode number from being reused.
  FileInfo info;
  std::shared_ptr<const Anchor> parent;  // Null unless this came from Child().
};

StatusOr<AnchoredDirectory> AnchoredDirectory::Open(Disk& disk, std::string_view path,
                                                    IfMissing if_missing) {
  CFS_ASSIGN_OR_RETURN(const std::string absolute, AbsolutePath(disk, path));
  CFS_ASSIGN_OR_RETURN(File handle, WalkTo(disk, absolute, OptionsFor(if_missing)));
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory directory, Adopt(std::move(handle), nullptr));
  CFS_RETURN_IF_ERROR(directory.Verify());
  return directory;
}

StatusOr<AnchoredDirectory> AnchoredDirectory::Child(std::string_view name,
                                                     IfMissing if_missing) const {
  CFS_ASSIGN_OR_RETURN(const std::string component, Component(name));
  CFS_ASSIGN_OR_RETURN(File handle, StepInto(anchor_->handle, component, OptionsFor(if_missing)));
  return Adopt(std::move(handle), anchor_);
}

StatusOr<AnchoredDirectory> AnchoredDirectory::Adopt(File handle,
                                                     std::shared_ptr<const Anchor> parent) {
  CFS_ASSIGN_OR_RETURN(const FileInfo info, handle.Info());
  AnchoredDirectory directory;
  directory.anchor_ = std::make_shared<const Anchor>(
      Anchor{.handle = std::move(handle), .info = info, .parent = std::move(parent)});
  return directory;
}

Status AnchoredDirectory::Verify() const {
  return IsInPlace(*anchor_) ? Ok() : WalkAgain(*anchor_).status();
}

bool AnchoredDirectory::IsInPlace(const Anchor& anchor) {
  if (anchor.parent && !IsInPlace(*anchor.parent)) return false;
  Disk& disk = anchor.handle.disk();
  const std::string& path = anchor.handle.path();
  FileInfo info;
  const int result = anchor.parent ? disk.StatAt(anchor.parent->handle.descriptor(),
                                                 path.substr(path.rfind('/') + 1), info)
                                   : disk.StatDirectory(path, info);
  return result == 0 && info.IsSameFile(anchor.info);
}

StatusOr<File> AnchoredDirectory::WalkAgain(const Anchor& anchor) {
  const std::string& path = anchor.handle.path();
  StatusOr<File> found;
  if (anchor.parent) {
    CFS_ASSIGN_OR_RETURN(const File parent, WalkAgain(*anchor.parent));
    found = StepInto(parent, path.substr(path.rfind('/') + 1), {});
  } else {
    found = WalkTo(anchor.handle.disk(), path, {});
  }
  if (!found.ok()) return SystemErrorOf(found.status()) == ENOENT ? Moved(path) : found.status();
  CFS_ASSIGN_OR_RETURN(const FileInfo info, found->Info());
  if (!info.IsSameFile(anchor.info)) return Moved(path);
  return found;
}

const std::string& AnchoredDirectory::path() const { return anchor_->handle.path(); }

StatusOr<File> AnchoredDirectory::OpenFile(std::string_view name) const {
  StatusOr<File> file = OpenAs(name, OpenMode::kRead);
  if (file.ok()) {
    CFS_ASSIGN_OR_RETURN(const FileInfo info, file->Info());
    if (info.kind == FileInfo::Kind::kRegular) return file;
  } else if (SystemErrorOf(file.status()) != ENXIO) {  // A socket, or a device with no driver.
    return file;
  }
  return Damage(absl::StrCat(JoinPath(path(), name), " is not a regular file"));
}

StatusOr<File> AnchoredDirectory::CreateFile(std::string_view name) const {
  return OpenAs(name, OpenMode::kCreate);
}

StatusOr<std::string> AnchoredDirectory::ReadFile(std::string_view name, size_t max_bytes) const {
  CFS_ASSIGN_OR_RETURN(const File file, OpenFile(name));
  CFS_ASSIGN_OR_RETURN(std::string bytes, ReadWholeFile(file, max_bytes));
  CFS_RETURN_IF_ERROR(Verify());
  return bytes;
}

Status AnchoredDirectory::ReplaceFile(std::string_view name, std::string_view bytes) const {
  std::string temporary;
  StatusOr<File> file;
  for (uint64_t number = 0; number == 0 || SystemErrorOf(file.status()) == EEXIST; ++number) {
    temporary = absl::StrCat(ToAbsl(kTemporaryPrefix), number);
    file = CreateFile(temporary);
  }
  CFS_RETURN_IF_ERROR(file.status());

  Status status = file->WriteAt(0, bytes);
  if (status.ok()) status = file->SyncData();
  if (status.ok()) status = Rename(temporary, name, Disk::IfExists::kReplace);
  if (!status.ok()) {
    Remove(temporary).IgnoreError();
    return status;
  }
  CFS_RETURN_IF_ERROR(Sync());
  return Verify();
}

Status AnchoredDirectory::SweepTemporaries() const {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, List());
  for (const std::string& name : names) {
    if (name.starts_with(kTemporaryPrefix)) CFS_RETURN_IF_ERROR(Remove(name));
  }
  return Ok();
}

Status AnchoredDirectory::Remove(std::string_view name) const {
  CFS_ASSIGN_OR_RETURN(const std::string component, Component(name));
  return Check(disk().UnlinkAt(descriptor(), component), "remove", name);
}

Status AnchoredDirectory::Rename(std::string_view from, std::string_view to,
                                 Disk::IfExists if_exists) const {
  CFS_ASSIGN_OR_RETURN(const std::string source, Component(from));
  CFS_ASSIGN_OR_RETURN(const std::string target, Component(to));
  int result = disk().RenameAt(descriptor(), source, target, if_exists);
  if (result == -EINVAL && if_exists == Disk::IfExists::kFail) {
    // The file system has no RENAME_NOREPLACE, so looking first is the best there is.
    FileInfo ignored;
    result = disk().StatAt(descriptor(), target, ignored);
    if (result == 0) {
      result = -EEXIST;
    } else if (result == -ENOENT) {
      result = disk().RenameAt(descriptor(), source, target, Disk::IfExists::kReplace);
    }
  }
  return Check(result, "rename a file to", to);
}

Status AnchoredDirectory::Move(std::string_view name, const AnchoredDirectory& to,
                               std::string_view new_name) const {
  CFS_ASSIGN_OR_RETURN(const std::string source, Component(name));
  CFS_ASSIGN_OR_RETURN(const std::string target, Component(new_name));
  return Check(disk().MoveAt(descriptor(), source, to.descriptor(), target), "move", name);
}

StatusOr<FileInfo> AnchoredDirectory::Info(std::string_view name) const {
  CFS_ASSIGN_OR_RETURN(const std::string component, Component(name));
  FileInfo info;
  CFS_RETURN_IF_ERROR(Check(disk().StatAt(descriptor(), component, info), "examine", name));
  return info;
}

StatusOr<std::vector<std::string>> AnchoredDirectory::List() const {
  std::vector<std::string> names;
  CFS_RETURN_IF_ERROR(Check(disk().List(descriptor(), names), "list"));
  std::ranges::sort(names);
  return names;
}

Status AnchoredDirectory::Sync() const { return SyncDirectory(anchor_->handle); }

StatusOr<DiskSpace> AnchoredDirectory::Space() const {
  DiskSpace space;
  CFS_RETURN_IF_ERROR(Check(disk().Space(descriptor(), space), "find the free space in"));
  return space;
}

AccessInfo AnchoredDirectory::GetAccessInfo() const { return disk().GetAccessInfo(descriptor()); }

uint64_t AnchoredDirectory::inode_number() const { return anchor_->info.inode; }

StatusOr<File> AnchoredDirectory::TryLock() const {
  const int opened = disk().OpenAt(descriptor(), ".", OpenMode::kDirectory);
  CFS_RETURN_IF_ERROR(Check(opened, "open"));
  File lock(disk(), opened, path());
  CFS_RETURN_IF_ERROR(lock.TryLock());
  return lock;
}

StatusOr<File> AnchoredDirectory::OpenAs(std::string_view name, OpenMode mode) const {
  CFS_ASSIGN_OR_RETURN(const std::string component, Component(name));
  const int opened = disk().OpenAt(descriptor(), component, mode);
  CFS_RETURN_IF_ERROR(Check(opened, mode == OpenMode::kCreate ? "create" : "open", name));
  return File(disk(), opened, JoinPath(path(), name));
}

Status AnchoredDirectory::Check(int result, std::string_view verb, std::string_view name) const {
  if (result >= 0) return Ok();
  const std::string subject = name.empty() ? path() : JoinPath(path(), name);
  return SystemError(-result, absl::StrCat("cannot ", ToAbsl(verb), " ", subject));
}

Disk& AnchoredDirectory::disk() const { return anchor_->handle.disk(); }

int AnchoredDirectory::descriptor() const { return anchor_->handle.descriptor(); }

}  // namespace cipherfs
