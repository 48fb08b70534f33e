#include "fuse/capabilities.h"

#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <utility>

#include "fuse/raw_request.h"

namespace cipherfs {
namespace {

// High, because a RELEASE that waits in the kernel for a slot can be overtaken by later operations.
constexpr unsigned kMaxBackgroundRequests = 1024;

#ifndef FUSE_CAP_HANDLE_KILLPRIV_V2
// Before 3.17 libfuse cannot ask for these flags, so they are added to its reply on the way out.
thread_local uint32_t flags_for_init_reply = 0;

ssize_t WriteReply(int device, iovec* parts, int count, void*) {
  if (const uint32_t flags = std::exchange(flags_for_init_reply, 0); flags != 0 && count == 2) {
    static_cast<fuse_init_out*>(parts[1].iov_base)->flags |= flags;
  }
  return writev(device, parts, count);
}

ssize_t ReadRequest(int device, void* buffer, size_t size, void*) {
  return read(device, buffer, size);
}
#endif

// A template, so that only the call that this libfuse declares is compiled: 3.14 takes a flag.
template <class Session, class... Flag>
int NotifyExpiry(int (*notify)(Session*, fuse_ino_t, const char*, size_t, Flag...),
                 Session* session, fuse_ino_t parent, const std::string& name) {
  constexpr int kExpireOnly = 1;
  return notify(session, parent, name.c_str(), name.size(), static_cast<Flag>(kExpireOnly)...);
}

}  // namespace

void PrepareSession([[maybe_unused]] fuse_session* session) {
#ifndef FUSE_CAP_HANDLE_KILLPRIV_V2
  const fuse_custom_io io{.writev = WriteReply, .read = ReadRequest};
  fuse_session_custom_io(session, &io, fuse_session_fd(session));
#endif
}

Capabilities Negotiate(fuse_conn_info& connection, [[maybe_unused]] std::string_view request) {
  const auto want = [&](unsigned flags) {
    connection.want |= connection.capable & flags;
    return (connection.capable & flags) == flags;
  };
  // O_TRUNC must arrive as a SETATTR; we invalidate caches ourselves; and attributes are cheap
  // enough to send with every listing.
  connection.want &=
      ~unsigned{FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO |
                FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_SPLICE_READ};
  // With this, no signal ends an O_DIRECT read, not even one that waits for the network.
  connection.want &= ~unsigned{FUSE_CAP_ASYNC_DIO};
  want(FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_EXPLICIT_INVAL_DATA);
  want(FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK);
  connection.max_background = kMaxBackgroundRequests;
  connection.congestion_threshold = kMaxBackgroundRequests * 3 / 4;
  connection.time_gran = 1;

  Capabilities capabilities{
      .writeback_cache = want(FUSE_CAP_WRITEBACK_CACHE),
      .can_skip_opendir = (connection.capable & FUSE_CAP_NO_OPENDIR_SUPPORT) != 0};
#ifdef FUSE_CAP_HANDLE_KILLPRIV_V2
  capabilities.we_clear_privileges = want(FUSE_CAP_HANDLE_KILLPRIV_V2);
#else
  flags_for_init_reply =
      ArgumentOf<fuse_init_in>(request).flags & (FUSE_HANDLE_KILLPRIV_V2 | FUSE_PARALLEL_DIROPS);
  capabilities.we_clear_privileges = (flags_for_init_reply & FUSE_HANDLE_KILLPRIV_V2) != 0;
#endif
  return capabilities;
}

void ExpireEntry(fuse_session* session, fuse_ino_t parent, const std::string& name) {
  if (NotifyExpiry(fuse_lowlevel_notify_expire_entry, session, parent, name) == -ENOSYS)
    fuse_lowlevel_notify_inval_entry(session, parent, name.c_str(), name.size());
}

bool AsksToClearPrivileges(std::string_view request) {
  const uint32_t valid = ArgumentOf<fuse_setattr_in>(request).valid;
  // Before a write, and for chown(-1, -1), the kernel sends a SETATTR that sets nothing else.
  return (valid & FATTR_KILL_SUIDGID) != 0 ||
         (valid & ~uint32_t{FATTR_FH | FATTR_LOCKOWNER | FATTR_CTIME}) == 0;
}

}  // namespace cipherfs
