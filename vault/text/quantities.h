#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "storage/base/status.h"
#include "vault/paths/transfer.h"

// Numbers as people type them. Units take either case and may follow a space. What cannot be read
// in one way only is Failure::kBadInput.

namespace cipherfs {

// "4096", "4K", "16 MiB", "8gb", "1.5G". As in coreutils, K and KiB are 1024, and KB is 1000.
StatusOr<uint64_t> ParseSize(std::string_view text);

// "OFFSET:LENGTH", both sizes. Without the first it is from the start; without the second, to the
// end.
StatusOr<ByteRange> ParseRange(std::string_view text);

// "30m", "1h30m", "90 seconds", "2d". More than zero, and at most a century.
StatusOr<std::chrono::seconds> ParseDuration(std::string_view text);

}  // namespace cipherfs
