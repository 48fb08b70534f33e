#pragma once

#include "storage/disk/disk.h"

namespace cipherfs {

// SystemDisk(), but for the mode of new files: 0666 less the umask, so that users can share them.
Disk& SharingSystemDisk();

}  // namespace cipherfs
