#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// One copy of a small file that is kept twice, each time in a subdirectory of `parent`.
struct FileCopy {
  // An absent file or directory is a SystemError with ENOENT.
  StatusOr<std::string> Read(const AnchoredDirectory& parent, size_t max_bytes) const;
  // Atomic and durable. Makes the directory, in which nobody else may be writing.
  Status Write(const AnchoredDirectory& parent, std::string_view bytes) const;
  Status Remove(const AnchoredDirectory& parent) const;
  std::string PathIn(const AnchoredDirectory& parent) const;

  std::string_view directory;
  std::string_view name;
};

}  // namespace cipherfs
