#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "tools/system/descriptor.h"

// How a command finds a daemon. A daemon listens in the abstract namespace, which needs no
// directory and leaves nothing behind, under
//
//   cipherfs/UID/TAG/TAG/RANDOM
//
// with one tag for the vault's directory and one for its mount. Anyone can bind any such name, so
// the random part keeps others from taking it first, clients look it up in /proc/net/unix, and both
// ends go by the credentials that the kernel reports.

namespace cipherfs {

// Follows the directory when it is renamed, and is not shared with a copy of it.
StatusOr<std::string> DirectoryTag(const std::string& vault_directory);
// From the source that the mount table shows.
std::string MountTag(std::string_view source);

StatusOr<Descriptor> Listen(std::string_view directory_tag, std::string_view mount_tag);

// A connection to each of this user's listeners that has `tag`.
StatusOr<std::vector<Descriptor>> ConnectToTag(std::string_view tag);

bool PeerIsSameUser(int socket);

}  // namespace cipherfs
