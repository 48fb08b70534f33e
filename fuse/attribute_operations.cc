// Requests about attributes, extended ones included, and free space.

#include <sys/statvfs.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "fuse/replies.h"
#include "fuse/request_loop.h"

namespace cipherfs {
namespace {

// Null unless the request is about an open file. Directories have no handles of ours.
FileHandle* FindHandle(const fuse_file_info* info) {
  return info != nullptr && info->fh != 0 ? &FileSystem::HandleOf(*info) : nullptr;
}

StatusOr<Attributes> AttributesOf(FileSystem& fs, fuse_ino_t inode, fuse_file_info* info) {
  if (FileHandle* const handle = FindHandle(info)) return handle->GetAttributes();
  return fs.vault().GetAttributes(fs.inodes().NodeOf(inode));
}

Status GetAttributes(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, fuse_file_info* info) {
  const auto [node, scope] = fs.inodes().TargetOf(inode);
  CFS_ASSIGN_OR_RETURN(const Attributes attributes, scope ? fs.archive().GetAttributes(*scope, node)
                                                          : AttributesOf(fs, inode, info));
  const fuse_entry_param entry = scope ? EntryOf(fs.inodes(), inode, *scope, attributes)
                                       : EntryOf(fs.inodes(), inode, attributes);
  fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
  return Ok();
}

AttributeChanges ChangesOf(FileSystem& fs, const struct stat& requested, int fields) {
  const auto time = [&](int set, int set_now, const timespec& value) -> std::optional<Timestamp> {
    if ((fields & set_now) != 0) return fs.vault().Now();
    if ((fields & set) == 0) return std::nullopt;
    return Timestamp{.seconds = value.tv_sec, .nanos = static_cast<uint32_t>(value.tv_nsec)};
  };
  AttributeChanges changes{
      .atime = time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, requested.st_atim),
      .mtime = time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, requested.st_mtim),
      .ctime = time(FUSE_SET_ATTR_CTIME, 0, requested.st_ctim)};
  if ((fields & FUSE_SET_ATTR_MODE) != 0) changes.permissions = requested.st_mode;
  if ((fields & FUSE_SET_ATTR_UID) != 0) changes.uid = requested.st_uid;
  if ((fields & FUSE_SET_ATTR_GID) != 0) changes.gid = requested.st_gid;
  return changes;
}

// Whether the caller may have a set-group-ID bit on a file of `group`.
bool MayKeepGroupBit(fuse_req_t request, gid_t group) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  if (caller.uid == 0 || caller.gid == group) return true;
  std::vector<gid_t> groups(NGROUPS_MAX);
  const int count = fuse_req_getgroups(request, NGROUPS_MAX, groups.data());
  groups.resize(static_cast<size_t>(std::clamp(count, 0, NGROUPS_MAX)));
  return std::ranges::contains(groups, group);
}

Status ClearPrivileges(FileSystem& fs, fuse_req_t request, fuse_ino_t inode,
                       AttributeChanges& changes) {
  CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(fs, inode, nullptr));
  const uint32_t before = changes.permissions.value_or(old.mode);
  if (S_ISDIR(old.mode) || (before & (S_ISUID | S_ISGID)) == 0) return Ok();
  const bool keeps_group_bit = (before & S_IXGRP) == 0 && MayKeepGroupBit(request, old.gid);
  changes.permissions = before & ~uint32_t{S_ISUID} & ~uint32_t{keeps_group_bit ? 0U : S_ISGID};
  return Ok();
}

Status SetAttributes(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, struct stat* requested,
                     int fields, fuse_file_info* info) {
  AttributeChanges changes = ChangesOf(fs, *requested, fields);
  if (fs.capabilities().we_clear_privileges &&
      AsksToClearPrivileges(RequestLoop::CurrentRequest())) {
    CFS_RETURN_IF_ERROR(ClearPrivileges(fs, request, inode, changes));
  }
  const NodeId node = fs.inodes().NodeOf(inode);
  const bool resizes = (fields & FUSE_SET_ATTR_SIZE) != 0;
  FileHandle* handle = FindHandle(info);
  std::unique_ptr<FileHandle> own;
  if (resizes && (handle == nullptr || !handle->can_write())) {
    CFS_ASSIGN_OR_RETURN(own, fs.Open(inode, true));
    handle = own.get();
  }
  if (resizes) {
    const auto size = static_cast<uint64_t>(requested->st_size);
    CFS_RETURN_IF_ERROR(handle->Resize(size));
    fs.lost_writes().RemoveRange(inode, size, kMaxFileBytes);
  }
  if (handle != nullptr) {
    CFS_RETURN_IF_ERROR(handle->SetAttributes(changes));
  } else if (!fs.inodes().IsRetired(inode)) {
    CFS_RETURN_IF_ERROR(fs.vault().SetAttributes(node, changes));
  } else if (changes.permissions || changes.uid || changes.gid || changes.atime) {
    changes.mtime.reset();  // It is the old content's.
    CFS_RETURN_IF_ERROR(fs.vault().SetAttributes(node, changes));
  }
  if (own) CFS_RETURN_IF_ERROR(own->Close());
  return GetAttributes(fs, request, inode, info);
}

Status ReplyValue(fuse_req_t request, std::string_view value, size_t room) {
  if (room == 0) {
    fuse_reply_xattr(request, value.size());
  } else if (value.size() <= room) {
    fuse_reply_buf(request, value.data(), value.size());
  } else {
    return PosixError(ERANGE);
  }
  return Ok();
}

Status GetXattr(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, const char* name,
                size_t room) {
  const auto [node, scope] = fs.inodes().TargetOf(inode);
  CFS_ASSIGN_OR_RETURN(const auto value, scope ? fs.archive().GetXattr(*scope, node, name)
                                               : fs.vault().GetXattr(node, name));
  if (value) return ReplyValue(request, *value, room);
  fuse_reply_err(request, ENODATA);  // Too common to build a Status for.
  return Ok();
}

Status ListXattrs(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, size_t room) {
  const auto [node, scope] = fs.inodes().TargetOf(inode);
  CFS_ASSIGN_OR_RETURN(const auto names,
                       scope ? fs.archive().ListXattrs(*scope, node) : fs.vault().ListXattrs(node));
  std::string list;
  for (const std::string& name : names) {
    if (name.starts_with("trusted.") && fuse_req_ctx(request)->uid != 0) continue;
    list.append(name).push_back('\0');
  }
  return ReplyValue(request, list, room);
}

// The kernel guards these namespaces, and lets anyone write to any other.
bool IsKnownNamespace(std::string_view name) {
  return name.starts_with("user.") || name.starts_with("trusted.") ||
         name.starts_with("security.") || name == kAccessAcl || name == kDefaultAcl;
}

Status SetXattr(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, const char* name,
                const char* value, size_t size, int flags) {
  if (!IsKnownNamespace(name)) return PosixError(EOPNOTSUPP);
  XattrMode mode = XattrMode::kSet;
  if ((flags & XATTR_CREATE) != 0) mode = XattrMode::kCreate;
  if ((flags & XATTR_REPLACE) != 0) mode = XattrMode::kReplace;
  const NodeId node = fs.inodes().NodeOf(inode);
  if (name == kAccessAcl) {
    CFS_ASSIGN_OR_RETURN(const Attributes old, fs.vault().GetAttributes(node));
    if ((old.mode & S_ISGID) != 0 && !MayKeepGroupBit(request, old.gid)) {
      CFS_RETURN_IF_ERROR(
          fs.vault().SetAttributes(node, {.permissions = old.mode & ~uint32_t{S_ISGID}}));
    }
  }
  return ReplyIfOk(request, fs.vault().SetXattr(node, name, {value, size}, mode));
}

Status RemoveXattr(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, const char* name) {
  return ReplyIfOk(request, fs.vault().RemoveXattr(fs.inodes().NodeOf(inode), name));
}

Status GetSpace(FileSystem& fs, fuse_req_t request, fuse_ino_t) {
  CFS_ASSIGN_OR_RETURN(const DiskSpace space, fs.vault().GetSpace());
  struct statvfs result{};
  result.f_bsize = result.f_frsize = kStatBlockBytes;
  result.f_blocks = space.total_bytes / kStatBlockBytes;
  result.f_bfree = space.free_bytes / kStatBlockBytes;
  result.f_bavail = space.available_bytes / kStatBlockBytes;
  result.f_namemax = kMaxNameBytes;
  // No inode counts, as on btrfs: only space limits the number of files.
  fuse_reply_statfs(request, &result);
  return Ok();
}

}  // namespace

void ReplyAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info) {
  Callback<GetAttributes>::Run(request, inode, info);
}

void AddAttributeOperations(fuse_lowlevel_ops& operations) {
  operations.getattr = Callback<GetAttributes>::Run;
  operations.setattr = Callback<SetAttributes>::RunChange;
  operations.getxattr = Callback<GetXattr>::Run;
  operations.listxattr = Callback<ListXattrs>::Run;
  operations.setxattr = Callback<SetXattr>::RunChange;
  operations.removexattr = Callback<RemoveXattr>::RunChange;
  operations.statfs = Callback<GetSpace>::Run;
}

}  // namespace cipherfs
