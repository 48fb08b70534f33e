#pragma once

#include <string>
#include <string_view>

namespace cipherfs {

// Percent-encodes all but letters, digits and "-._~", with capital hex digits, as S3 signs them.
std::string EscapeForUrl(std::string_view text);
// The same, but keeps slashes.
std::string EscapePathForUrl(std::string_view path);
// Leaves a percent sign that starts no escape as it is.
std::string UnescapeUrl(std::string_view text);

}  // namespace cipherfs
