#include "vault/keys/utf8.h"

#include <utf8proc.h>

namespace cipherfs {
namespace {

const utf8proc_uint8_t* Utf8Of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

}  // namespace

std::optional<int32_t> TakeCodePoint(std::string_view& text) {
  int32_t code_point = 0;
  const utf8proc_ssize_t length = utf8proc_iterate(Utf8Of(text), std::ssize(text), &code_point);
  if (length <= 0) return std::nullopt;
  text.remove_prefix(static_cast<size_t>(length));
  return code_point;
}

bool LooksLikeUtf16(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.contains('\0');
}

std::optional<SecretBytes> ToNfc(std::string_view text) {
  constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  const utf8proc_ssize_t count =
      utf8proc_decompose(Utf8Of(text), std::ssize(text), nullptr, 0, kNfc);
  if (count < 0) return std::nullopt;

  // The code points are turned into UTF-8 in place, with a terminator after them.
  SecretBytes buffer;
  buffer.Resize((static_cast<size_t>(count) + 1) * sizeof(int32_t));
  auto* code_points = reinterpret_cast<int32_t*>(buffer.Writable().data());
  utf8proc_decompose(Utf8Of(text), std::ssize(text), code_points, count, kNfc);
  const utf8proc_ssize_t length = utf8proc_reencode(code_points, count, kNfc);
  if (length < 0) return std::nullopt;
  buffer.Resize(static_cast<size_t>(length));
  return buffer;
}

}  // namespace cipherfs
