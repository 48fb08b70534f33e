#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string_view>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// Whether `path` is absent or an empty directory. Changes nothing.
Status CheckFreshDirectory(Disk& disk, std::string_view path);

// Lets `fill` make the `subdirectories` in `path`, which is then an empty, locked directory with
// mode 0700. On failure removes them, in their order, and puts `path` and its ancestors back as
// they were.
Status FillFreshDirectory(Disk& disk, std::string_view path,
                          std::span<const std::string_view> subdirectories,
                          absl::FunctionRef<Status(const AnchoredDirectory&)> fill);

}  // namespace cipherfs
