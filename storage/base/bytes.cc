#include "storage/base/bytes.h"

#include <absl/strings/escaping.h>

#include <charconv>

#include "storage/base/status.h"

namespace cipherfs {

std::string ToHex(std::string_view bytes) { return absl::BytesToHexString(ToAbsl(bytes)); }

std::optional<std::string> FromHex(std::string_view hex) {
  if (hex.size() % 2 != 0 || hex.find_first_not_of("0123456789abcdef") != std::string_view::npos) {
    return std::nullopt;
  }
  // No overload of absl::HexStringToBytes is both in old Abseil and undeprecated in new.
  std::string bytes(hex.size() / 2, '\0');
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* digits = &hex[2 * i];
    uint8_t value = 0;
    std::from_chars(digits, digits + 2, value, 16);
    bytes[i] = static_cast<char>(value);
  }
  return bytes;
}

}  // namespace cipherfs
