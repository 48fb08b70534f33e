#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/signature.h"

// What the key file, member objects, segments and the like have in common. Each starts with a
// preamble: 8 bytes of magic that name its kind, then the format version in 4 big-endian bytes.
// Signed ones end with a signature of all that comes before.

namespace cipherfs {

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kPreambleBytes = 12;

std::string Preamble(std::string_view magic);
// Empty unless `bytes` starts with a preamble that has this magic.
std::optional<uint32_t> FormatVersionOf(std::string_view bytes, std::string_view magic);
// What lies between the preamble and the last `trailer_bytes`. Fails with Damage or NewerFormat.
StatusOr<std::string_view> BodyOf(std::string_view bytes, std::string_view magic,
                                  size_t trailer_bytes);
Status NewerFormat(uint32_t version);

void AppendSignature(const SigningKey& key, std::string& bytes);
[[nodiscard]] bool EndsWithSignatureOf(const VerifyingKey& key, std::string_view bytes);

// Copies a field into FixedBytes. False if its length differs.
template <class Fixed>
[[nodiscard]] bool ReadField(std::string_view field, Fixed& out) {
  const std::optional<Fixed> value = Fixed::From(field);
  if (value) out = *value;
  return value.has_value();
}

// The same for a repeated field.
template <class Fields, class Fixed>
[[nodiscard]] bool ReadFields(const Fields& fields, std::vector<Fixed>& out) {
  for (const std::string& field : fields) {
    if (!ReadField(field, out.emplace_back())) return false;
  }
  return true;
}

}  // namespace cipherfs
