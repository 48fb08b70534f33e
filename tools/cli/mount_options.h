#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

// The options in the value of a -o, less those that are for mount(8) and systemd, or about access
// times, which reading never changes. Double quotes keep a comma in an option.
StatusOr<std::vector<std::string>> SplitMountOptions(std::string_view list);

// Whether mount(8) has started this program, by the name `program`.
bool IsMountHelper(std::string_view program);

// The words of the `mount` command that does what mount(8) asks of a helper with `words`. Empty if
// it is only to pretend.
StatusOr<std::vector<std::string>> TranslateHelperCall(std::span<const std::string> words);

}  // namespace cipherfs
