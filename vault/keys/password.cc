#include "vault/keys/password.h"

#include <absl/strings/str_cat.h>

#include <optional>

#include "vault/keys/utf8.h"

namespace cipherfs {
namespace {

std::string_view FirstLine(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const size_t end = text.find('\n');
  if (end == std::string_view::npos) return text;
  text = text.substr(0, end);
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

}  // namespace

StatusOr<Password> Password::Parse(std::string_view text) {
  const std::string_view line = FirstLine(text);
  if (line.empty()) {
    return Fail(Failure::kBadInput, "the password is empty; it must be on the first line");
  }
  if (LooksLikeUtf16(line)) {
    return Fail(Failure::kBadInput, "the password is UTF-16 or binary data; save it as UTF-8 text");
  }
  if (line.contains('\r')) {
    return Fail(Failure::kBadInput,
                "the password holds a carriage return; save it with LF or CRLF line endings");
  }
  if (line.size() > kMaxBytes) {
    return Fail(Failure::kBadInput,
                absl::StrCat("the password is longer than ", kMaxBytes, " bytes; shorten it"));
  }
  std::optional<SecretBytes> normalised = ToNfc(line);
  if (!normalised) {
    return Fail(Failure::kBadInput,
                "the password is not valid UTF-8; save it as UTF-8, or set the terminal to UTF-8");
  }
  return Password(*std::move(normalised));
}

}  // namespace cipherfs
