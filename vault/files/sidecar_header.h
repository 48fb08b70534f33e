#pragma once

#include <cstdint>

#include "storage/base/status.h"
#include "vault/content/file_content.h"

namespace cipherfs {

// What the first bytes of a file say about it as one of SQLite's sidecars.
enum class SidecarHeader : uint8_t {
  kUnknown,   // SQLite did not write it.
  kZeroed,    // An empty file, or a log that SQLite has reset.
  kLog,       // A rollback journal or a WAL.
  kWalIndex,  // A -shm file.
};

StatusOr<SidecarHeader> ReadSidecarHeader(FileContent& content,
                                          IfAbsent if_absent = IfAbsent::kFail);

}  // namespace cipherfs
