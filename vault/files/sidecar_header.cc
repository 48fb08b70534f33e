#include "vault/files/sidecar_header.h"

#include <cstdint>
#include <string>

#include "storage/base/bytes.h"

namespace cipherfs {

// The magic numbers are from https://sqlite.org/fileformat.html and walformat.html.
StatusOr<SidecarHeader> ReadSidecarHeader(FileContent& content, IfAbsent if_absent) {
  std::string header(sizeof(uint32_t), '\0');
  CFS_RETURN_IF_ERROR(content.Read(0, header, if_absent).status());
  switch (LoadBigEndian<uint32_t>(header.data())) {
    case 0:
      return SidecarHeader::kZeroed;
    case 0xd9d505f9:  // A rollback journal.
    case 0x377f0682:  // A WAL with little-endian checksums.
    case 0x377f0683:  // A WAL with big-endian checksums.
      return SidecarHeader::kLog;
    case 0x002de218:  // The version number 3007000, in either byte order.
    case 0x18e22d00:
      return SidecarHeader::kWalIndex;
    default:
      return SidecarHeader::kUnknown;
  }
}

}  // namespace cipherfs
