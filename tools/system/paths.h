#pragma once

#include <string>

#include "storage/base/status.h"

namespace cipherfs {

// Absolute, with no link in the part of it that exists, and no slash at its end.
StatusOr<std::string> ResolvePath(const std::string& path);

// Whether `path`, which need not exist, is `directory` or lies beneath it. Links and bind mounts
// hide nothing.
bool IsWithin(const std::string& path, const std::string& directory);

}  // namespace cipherfs
