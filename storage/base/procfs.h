#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cipherfs {

// Returns the kernel's boot id as 32 hex digits, or an empty string if procfs is unreadable.
std::string ReadBootId();

// Returns the text of /proc/`thread_id`/status, or an empty string if that is unreadable.
std::string ReadThreadStatus(pid_t thread_id);

// Returns the number in `field` of such a text. `field` must not be the first, which is "Name".
std::optional<uint64_t> ParseStatusField(std::string_view status, std::string_view field, int base);

}  // namespace cipherfs
