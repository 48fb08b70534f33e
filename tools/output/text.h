#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/clock.h"

namespace cipherfs {

// Text that cannot drive a terminal or pass for two lines. Control characters, direction overrides
// and bytes that are not UTF-8 become \xNN, and a backslash is doubled.
std::string EscapeForTerminal(std::string_view bytes);

bool IsUtf8(std::string_view bytes);

// "512 B", "1.5 GiB".
std::string FormatSize(uint64_t bytes);

// "2027-01-15 08:00", in the local time zone.
std::string FormatTime(Timestamp time);

// The same with seconds.
std::string FormatExactTime(Timestamp time);

// "1 version", "2 versions".
std::string FormatCount(uint64_t count, std::string_view noun);

// "30d", "1h30m5s".
std::string FormatDuration(uint64_t seconds);

// Milliseconds since 1970, held at the limits of the type.
int64_t ToMilliseconds(Timestamp time);

}  // namespace cipherfs
