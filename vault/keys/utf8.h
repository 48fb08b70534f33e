#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "storage/crypto/secret.h"

// Unicode for text that may be secret: nothing here leaves a copy on the heap.

namespace cipherfs {

// Removes the first code point from `text`. Empty if `text` does not start with valid UTF-8.
std::optional<int32_t> TakeCodePoint(std::string_view& text);

// Whether `text` starts with either UTF-16 byte-order mark, or holds a zero byte as UTF-16 does.
bool LooksLikeUtf16(std::string_view text);

// Empty if `text` is not UTF-8.
std::optional<SecretBytes> ToNfc(std::string_view text);

}  // namespace cipherfs
