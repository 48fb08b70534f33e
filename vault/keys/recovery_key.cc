#include "vault/keys/recovery_key.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <utf8proc.h>

#include <optional>

#include "storage/crypto/sha256.h"
#include "vault/keys/utf8.h"

namespace cipherfs {
namespace {

// Crockford's base 32, which has no letters that are mistaken for digits.
constexpr std::string_view kAlphabet = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
constexpr unsigned kBitsPerDigit = 5;
constexpr unsigned kBitsPerByte = 8;
constexpr size_t kChecksumBytes = 3;
constexpr size_t kDigits = (SecretKey::kSize + kChecksumBytes) * kBitsPerByte / kBitsPerDigit;
constexpr size_t kDigitsPerGroup = 4;

// Reads `in` as values of `from` bits, and cuts those bits into values of `to` bits.
SecretBytes Regroup(std::string_view in, unsigned from, unsigned to) {
  SecretBytes out;
  unsigned bits = 0;
  unsigned held = 0;
  for (const char value : in) {
    bits = bits << from | static_cast<unsigned char>(value);
    for (held += from; held >= to; held -= to) {
      const auto next = static_cast<char>(bits >> (held - to) & ((1U << to) - 1));
      out.Append({&next, 1});
    }
  }
  return out;
}

SecretBytes WithChecksum(std::string_view secret) {
  const Digest digest = Sha256::Of(secret);
  SecretBytes bytes(secret);
  bytes.Append(digest.view().substr(0, kChecksumBytes));
  return bytes;
}

// Covers what word processors make of spaces and dashes, and the byte-order mark.
bool IsSeparator(int32_t code_point) {
  constexpr int32_t kMinusSign = 0x2212;
  const utf8proc_category_t category = utf8proc_category(code_point);
  return (code_point >= '\t' && code_point <= '\r') || code_point == kMinusSign ||
         category == UTF8PROC_CATEGORY_PD || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP;
}

std::optional<char> DigitValue(int32_t code_point) {
  if (code_point > 'z') return std::nullopt;
  char letter = absl::ascii_toupper(static_cast<unsigned char>(code_point));
  if (letter == 'O') letter = '0';
  if (letter == 'I' || letter == 'L') letter = '1';
  const size_t value = kAlphabet.find(letter);
  if (value == std::string_view::npos) return std::nullopt;
  return static_cast<char>(value);
}

Status Mistyped(std::string_view cause) {
  return Fail(Failure::kBadInput, absl::StrCat("the recovery key ", ToAbsl(cause),
                                               "; compare it with the one that init gave you"));
}

}  // namespace

StatusOr<RecoveryKey> RecoveryKey::Parse(std::string_view text) {
  if (LooksLikeUtf16(text)) {
    return Fail(Failure::kBadInput,
                "the recovery key is UTF-16 or binary data; save it as UTF-8 text");
  }
  SecretBytes digits;
  while (!text.empty()) {
    const std::optional<int32_t> code_point = TakeCodePoint(text);
    if (code_point && IsSeparator(*code_point)) continue;
    const std::optional<char> value = code_point ? DigitValue(*code_point) : std::nullopt;
    if (!value) {
      return Mistyped(absl::StrCat("has a character that cannot be part of it, in group ",
                                   (digits.size() / kDigitsPerGroup) + 1));
    }
    digits.Append({&*value, 1});
  }
  if (digits.size() != kDigits) {
    return Mistyped(absl::StrCat("has ", digits.size(), " letters and digits, not ", kDigits));
  }
  const SecretBytes bytes = Regroup(digits.Reveal(), kBitsPerDigit, kBitsPerByte);
  SecretKey secret;
  bytes.Reveal().copy(secret.Writable().data(), SecretKey::kSize);
  if (WithChecksum(secret.Reveal()).Reveal() != bytes.Reveal()) {
    return Mistyped("fails its checksum, so part of it is mistyped");
  }
  return RecoveryKey(secret);
}

SecretBytes RecoveryKey::Text() const {
  const SecretBytes digits =
      Regroup(WithChecksum(secret_.Reveal()).Reveal(), kBitsPerByte, kBitsPerDigit);
  SecretBytes text;
  for (size_t i = 0; i < kDigits; ++i) {
    if (i > 0 && i % kDigitsPerGroup == 0) text.Append("-");
    text.Append(kAlphabet.substr(static_cast<unsigned char>(digits.Reveal()[i]), 1));
  }
  return text;
}

}  // namespace cipherfs
