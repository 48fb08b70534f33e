// Requests on open files. FLUSH only reports errors, and RELEASE saves the version. A handle of 0
// is the replay thread's, and has no FileHandle.

#include <absl/container/inlined_vector.h>
#include <fcntl.h>
#include <linux/falloc.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "fuse/caller_signals.h"
#include "fuse/replies.h"
#include "fuse/request_loop.h"
#include "storage/base/log.h"
#include "storage/base/long_wait.h"

namespace cipherfs {
namespace {

// The reply has 32 bits for the count.
constexpr size_t kMaxCopyBytes = kGiB;

bool Writes(const fuse_file_info& info) { return (info.flags & O_ACCMODE) != O_RDONLY; }

void Keep(FileSystem& fs, KernelInode inode, std::unique_ptr<FileHandle> handle,
          fuse_file_info& info) {
  info.fh = fs.AddHandle(inode, std::move(handle));
  info.keep_cache = 1;
  info.noflush = Writes(info) ? 0 : 1;  // The kernel ignores this under the writeback cache.
}

void Close(FileSystem& fs, const fuse_file_info& info) {
  const Status status = fs.CloseHandle(info);
  if (!status.ok()) LogWarning("a closed file is not saved yet: " + std::string(MessageOf(status)));
}

Status Open(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, fuse_file_info* info) {
  CFS_ASSIGN_OR_RETURN(auto handle, fs.Open(inode, Writes(*info)));
  Keep(fs, inode, std::move(handle), *info);
  if (fuse_reply_open(request, info) != 0) Close(fs, *info);
  if (!Writes(*info)) fs.walks().NoteOpenToRead(inode);
  return Ok();
}

Status ReplyCreated(FileSystem& fs, fuse_req_t request, const StatusOr<Attributes>& created,
                    fuse_file_info* info) {
  CFS_RETURN_IF_ERROR(fs.FinishDirectoryChange(created.status()));
  const Attributes& made = *created;
  const KernelInode inode = *fs.inodes().Remember(made.node, std::nullopt);
  auto handle = fs.Open(inode, Writes(*info));
  Status status = handle.status();
  if (status.ok()) {
    Keep(fs, inode, *std::move(handle), *info);
    const fuse_entry_param entry = EntryOf(fs.inodes(), inode, made);
    if (fuse_reply_create(request, &entry, info) == 0) return Ok();
    Close(fs, *info);
  }
  fs.inodes().Forget(inode, 1);
  return status;
}

Status Create(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
              fuse_file_info* info) {
  fs.delete_operations().NoteCreation(fuse_req_ctx(request)->pid);
  const NewNode node = NewNodeFor(request, S_IFREG | (mode & ALLPERMS));
  return ReplyCreated(fs, request, fs.vault().Create({fs.inodes().NodeOf(parent), name}, node),
                      info);
}

[[maybe_unused]] Status CreateUnnamed(FileSystem& fs, fuse_req_t request, fuse_ino_t parent,
                                      mode_t mode, fuse_file_info* info) {
  const NewNode node = NewNodeFor(request, S_IFREG | (mode & ALLPERMS));
  return ReplyCreated(fs, request, fs.vault().CreateUnnamed(fs.inodes().NodeOf(parent), node),
                      info);
}

// A request that waits for the network leaves the mount its threads, and ends at a fatal signal.
class RequestWatcher final : public WaitWatcher {
 public:
  explicit RequestWatcher(fuse_req_t request) : request_(request) {}

  bool IsInterrupted() override {
    return (fuse_req_interrupted(request_) != 0 && HasFatalSignal(fuse_req_ctx(request_)->pid)) ||
           RequestLoop::IsStopping();
  }
  void Surround(absl::FunctionRef<void()> wait) override { RequestLoop::AwaitOtherRequests(wait); }

 private:
  fuse_req_t request_;
};

Status Read(FileSystem&, fuse_req_t request, fuse_ino_t, size_t size, off_t offset,
            fuse_file_info* info) {
  const RequestWatcher watcher(request);
  thread_local std::vector<char> scratch;
  scratch.resize(std::max(scratch.size(), size));
  absl::InlinedVector<SharedBytes, 4> parts;
  absl::InlinedVector<iovec, 4> reply;
  for (size_t done = 0; done < size; done += reply.back().iov_len) {
    CFS_ASSIGN_OR_RETURN(parts.emplace_back(),
                         FileSystem::HandleOf(*info).View(static_cast<uint64_t>(offset) + done,
                                                          {&scratch[done], size - done}));
    const std::string_view bytes = parts.back().bytes;
    if (bytes.empty()) break;
    reply.push_back({const_cast<char*>(bytes.data()), bytes.size()});
  }
  fuse_reply_iov(request, reply.data(), static_cast<int>(reply.size()));
  return Ok();
}

Status Write(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, const char* bytes, size_t size,
             off_t offset, fuse_file_info* info) {
  const RequestWatcher watcher(request);
  const auto begin = static_cast<uint64_t>(offset);
  Status status = FileSystem::HandleOf(*info).Write(begin, {bytes, size});
  if (status.ok()) {
    fs.lost_writes().RemoveRange(inode, begin, begin + size);
    RequestLoop::NoteAnswerToWrite();
    fuse_reply_write(request, size);
  } else {
    // The caller of a direct write gets the error from that call.
    fs.NoteFailedWrite(inode, begin, info->writepage != 0 ? begin + size : begin, ErrnoOf(status));
  }
  return status;
}

Status Flush(FileSystem& fs, fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  if (info->fh == 0 || !FileSystem::HandleOf(*info).can_write()) return ReplyIfOk(request, Ok());
  if (const int error = fs.GetLostWriteError(*info); error != 0) return PosixError(error);
  return ReplyIfOk(request, FileSystem::HandleOf(*info).CheckWritesStorable());
}

Status Release(FileSystem& fs, fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  if (info->fh != 0) Close(fs, *info);
  return ReplyIfOk(request, Ok());
}

Status Sync(FileSystem&, fuse_req_t request, fuse_ino_t, int, fuse_file_info* info) {
  return ReplyIfOk(request, FileSystem::HandleOf(*info).Sync());
}

Status Allocate(FileSystem&, fuse_req_t request, fuse_ino_t, int mode, off_t offset, off_t length,
                fuse_file_info* info) {
  constexpr int kZeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
  if ((mode & ~(kZeroing | FALLOC_FL_KEEP_SIZE)) != 0) return PosixError(EOPNOTSUPP);
  return ReplyIfOk(request, FileSystem::HandleOf(*info).Allocate(
                                static_cast<uint64_t>(offset), static_cast<uint64_t>(length),
                                (mode & kZeroing) != 0, (mode & FALLOC_FL_KEEP_SIZE) != 0));
}

Status Seek(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, off_t offset, int whence,
            fuse_file_info* info) {
  if (whence != SEEK_DATA && whence != SEEK_HOLE) return PosixError(EINVAL);
  // Pages that the kernel has not sent would pass for a hole, and cp would copy zeros.
  if (offset >= 0) fs.FlushKernelPages(inode, offset);
  CFS_ASSIGN_OR_RETURN(
      const uint64_t found,
      FileSystem::HandleOf(*info).Seek(static_cast<uint64_t>(offset), whence == SEEK_DATA));
  fuse_reply_lseek(request, static_cast<off_t>(found));
  return Ok();
}

Status CopyRange(FileSystem&, fuse_req_t request, fuse_ino_t, off_t from_offset,
                 fuse_file_info* from, fuse_ino_t, off_t to_offset, fuse_file_info* to,
                 size_t length, int) {
  CFS_ASSIGN_OR_RETURN(const uint64_t copied,
                       FileSystem::HandleOf(*to).CopyFrom(
                           FileSystem::HandleOf(*from), static_cast<uint64_t>(from_offset),
                           static_cast<uint64_t>(to_offset), std::min(length, kMaxCopyBytes)));
  fuse_reply_write(request, copied);
  return Ok();
}

}  // namespace

void AddFileOperations(fuse_lowlevel_ops& operations) {
  operations.open = Callback<Open>::Run;
  operations.create = Callback<Create>::RunChange;
#if CIPHERFS_HAS_TMPFILE
  operations.tmpfile = Callback<CreateUnnamed>::RunChange;
#endif
  operations.read = Callback<Read>::Run;
  operations.write = Callback<Write>::Run;
  operations.flush = Callback<Flush>::Run;
  operations.release = Callback<Release>::Run;
  operations.fsync = Callback<Sync>::Run;
  operations.fallocate = Callback<Allocate>::Run;
  operations.lseek = Callback<Seek>::Run;
  operations.copy_file_range = Callback<CopyRange>::Run;
}

}  // namespace cipherfs
