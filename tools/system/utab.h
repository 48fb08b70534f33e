#pragma once

#include <string>

#include "storage/base/status.h"

// libmount's table of userspace mount options. When root runs `umount DIRECTORY` and this table has
// no entry for DIRECTORY, libmount takes the type from statfs, which is "fuse" without the subtype,
// and does not find umount.fuse.cipherfs.

namespace cipherfs {

// Adds or removes cipherfs's entry for the mount point `directory`. The entry's source matches no
// mount, so it hides none of the options that mount(8) records. Only root may write the table.
Status SetUtabEntry(const std::string& directory, bool is_present);

}  // namespace cipherfs
