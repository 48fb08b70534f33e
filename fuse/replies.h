#pragma once

#include <sys/stat.h>

#include <tuple>

#include "fuse/file_system.h"
#include "storage/base/status.h"

namespace cipherfs {

// Every change passes through the kernel or is announced to it, so nothing need ever expire.
inline constexpr double kCacheSeconds = 365 * 24 * 3600;
// The block size that stat and statfs report.
inline constexpr uint64_t kStatBlockBytes = 4096;

// Only deliberate answers and a full disk keep their errno. All else is EIO.
int ErrnoOf(const Status& status);
void ReplyStatus(fuse_req_t request, const Status& status);

// A retired inode has a link count of 0, as after a rename over the file.
fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode, const Attributes& attributes);
// The names of conflict copies come and go unannounced, so the kernel must not keep them.
double CacheSecondsOf(std::string_view name);
fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode, std::string_view name,
                         const Attributes& attributes);
fuse_entry_param EntryOf(const InodeTable& inodes, KernelInode inode, const Scope& scope,
                         const Attributes& attributes);
// Gives the reference back if the kernel does not take it.
void ReplyEntry(fuse_req_t request, const fuse_entry_param& entry);
// Replies as to GETATTR. In attribute_operations.cc.
void ReplyAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);
// EROFS within the archive.
Status RequirePresent(FileSystem& fs, KernelInode inode);

// With the caller as its owner.
NewNode NewNodeFor(fuse_req_t request, mode_t mode);

// Makes a libfuse callback of a handler that either replies and returns OK, or returns the failure
// to reply with.
template <auto Handler>
struct Callback;

template <class... Arguments, Status (*Handler)(FileSystem&, fuse_req_t, Arguments...)>
struct Callback<Handler> {
  static void Run(fuse_req_t request, Arguments... arguments) {
    const Status status = Handler(FileSystem::Of(request), request, arguments...);
    if (!status.ok()) ReplyStatus(request, status);
  }
  // For a request that changes the inode that it names first.
  static void RunChange(fuse_req_t request, Arguments... arguments) {
    const Status allowed =
        RequirePresent(FileSystem::Of(request), std::get<0>(std::tie(arguments...)));
    allowed.ok() ? Run(request, arguments...) : ReplyStatus(request, allowed);
  }
};

// For a handler whose success has nothing to say.
inline Status ReplyIfOk(fuse_req_t request, const Status& status) {
  if (status.ok()) fuse_reply_err(request, 0);
  return status;
}

}  // namespace cipherfs
