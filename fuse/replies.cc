#include "fuse/replies.h"

#include <cerrno>

#include "vault/tree/conflict_name.h"

namespace cipherfs {
namespace {

constexpr uint64_t kSectorBytes = 512;

timespec TimespecOf(Timestamp time) { return {.tv_sec = time.seconds, .tv_nsec = time.nanos}; }

struct stat StatOf(const Attributes& attributes) {
  struct stat result{};
  result.st_mode = attributes.mode;
  result.st_nlink = attributes.links;
  result.st_uid = attributes.uid;
  result.st_gid = attributes.gid;
  result.st_rdev = attributes.device;
  result.st_size = static_cast<off_t>(attributes.size);
  result.st_blksize = kStatBlockBytes;
  result.st_blocks =
      static_cast<blkcnt_t>(RoundUp(attributes.allocated_bytes, kStatBlockBytes) / kSectorBytes);
  result.st_atim = TimespecOf(attributes.atime);
  result.st_mtim = TimespecOf(attributes.mtime);
  result.st_ctim = TimespecOf(attributes.ctime);
  return result;
}

}  // namespace

int ErrnoOf(const Status& status) {
  if (status.ok()) return 0;
  if (const std::optional<int> error = PosixErrorOf(status)) return *error;
  if (FailureOf(status) == Failure::kNotPermitted) return EROFS;  // This device's role.
  const int error = SystemErrorOf(status).value_or(EIO);
  return error == ENOSPC || error == EDQUOT ? error : EIO;
}

void ReplyStatus(fuse_req_t request, const Status& status) {
  fuse_reply_err(request, ErrnoOf(status));
}

fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode,
                         const Attributes& attributes) {
  const InodeIdentity identity = inodes.GetIdentity(inode, attributes.node);
  fuse_entry_param entry{.ino = inode,
                         .generation = identity.generation,
                         .attr = StatOf(attributes),
                         .attr_timeout = kCacheSeconds,
                         .entry_timeout = kCacheSeconds};
  entry.attr.st_ino = identity.inode_number;
  if (identity.is_retired) entry.attr.st_nlink = 0;
  return entry;
}

double CacheSecondsOf(std::string_view name) { return ConflictStem(name) ? 0 : kCacheSeconds; }

fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode, std::string_view name,
                         const Attributes& attributes) {
  fuse_entry_param entry = EntryOf(inodes, inode, attributes);
  entry.entry_timeout = CacheSecondsOf(name);
  return entry;
}

fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode, const Scope& scope,
                         const Attributes& attributes) {
  fuse_entry_param entry = EntryOf(inodes, inode, attributes);
  entry.attr.st_nlink = attributes.links;
  entry.attr.st_ino = Archive::InodeNumberOf(scope, attributes);
  if (!scope.is_settled()) entry.attr_timeout = entry.entry_timeout = 0;
  return entry;
}

void ReplyEntry(fuse_req_t request, const fuse_entry_param& entry) {
  FileSystem& fs = FileSystem::Of(request);
  if (fuse_reply_entry(request, &entry) != 0 && entry.ino != 0) fs.inodes().Forget(entry.ino, 1);
}

Status RequirePresent(FileSystem& fs, KernelInode inode) {
  return fs.inodes().TargetOf(inode).scope ? PosixError(EROFS) : Ok();
}

NewNode NewNodeFor(fuse_req_t request, mode_t mode) {
  const fuse_ctx& caller = *fuse_req_ctx(request);
  return {.mode = mode, .umask = caller.umask, .uid = caller.uid, .gid = caller.gid};
}

}  // namespace cipherfs
