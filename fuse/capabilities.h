#pragma once

#include <string>
#include <string_view>

#include "fuse/libfuse.h"

// All that depends on the versions of libfuse and the kernel.

#define CIPHERFS_HAS_TMPFILE (FUSE_VERSION >= FUSE_MAKE_VERSION(3, 17))

namespace cipherfs {

struct Capabilities {
  // The kernel buffers writes, and then keeps files' sizes and times itself.
  bool writeback_cache = false;
  // The kernel leaves it to us to clear set-user-ID bits, and in return stops asking for an
  // extended attribute on every write.
  bool we_clear_privileges = false;
  bool can_skip_opendir = false;
};

// Call once the session is mounted, before its first request.
void PrepareSession(fuse_session* session);

// Answers INIT, which `request` is as the kernel sent it.
Capabilities Negotiate(fuse_conn_info& connection, std::string_view request);

// Makes the kernel look `name` up again at its next use, and leaves its dentry attached until then.
// Before Linux 6.2 it detaches the dentry at once.
void ExpireEntry(fuse_session* session, fuse_ino_t parent, const std::string& name);

// Whether the SETATTR that `request` is comes from someone who may not keep set-user-ID bits.
bool AsksToClearPrivileges(std::string_view request);

}  // namespace cipherfs
