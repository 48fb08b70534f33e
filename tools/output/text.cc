#include "tools/output/text.h"

#include <absl/strings/str_format.h>
#include <absl/time/time.h>
#include <utf8proc.h>

#include <array>
#include <utility>

#include "storage/base/bytes.h"
#include "vault/text/times.h"

namespace cipherfs {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code_point = -1;  // Negative for a byte that is not UTF-8.
};

Character TakeCharacter(std::string_view& text) {
  Character character;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                       static_cast<utf8proc_ssize_t>(text.size()), &character.code_point);
  character.bytes = text.substr(0, length > 0 ? length : 1);
  text.remove_prefix(character.bytes.size());
  return character;
}

bool IsHarmless(utf8proc_int32_t code_point) {
  if (code_point < 0) return false;
  const utf8proc_property_t& property = *utf8proc_get_property(code_point);
  switch (property.bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_PDI:
      return false;
    default:
      return property.category != UTF8PROC_CATEGORY_CC &&
             property.category != UTF8PROC_CATEGORY_ZL && property.category != UTF8PROC_CATEGORY_ZP;
  }
}

std::string InLocalTime(const char* format, Timestamp time) {
  static const absl::TimeZone kZone = absl::LocalTimeZone();
  return absl::FormatTime(format, ToAbslTime(time), kZone);
}

}  // namespace

std::string EscapeForTerminal(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Character character = TakeCharacter(bytes);
    if (character.code_point == '\\') {
      text += R"(\\)";
    } else if (IsHarmless(character.code_point)) {
      text += character.bytes;
    } else {
      for (const char byte : character.bytes) text += R"(\x)" + ToHex({&byte, 1});
    }
  }
  return text;
}

bool IsUtf8(std::string_view bytes) {
  while (!bytes.empty()) {
    if (TakeCharacter(bytes).code_point < 0) return false;
  }
  return true;
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return absl::StrFormat("%d B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  constexpr double kRoundsToNextUnit = 1023.95;
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; value >= kRoundsToNextUnit; ++unit) value /= kKiB;
  return absl::StrFormat("%.1f %s", value, kUnits[unit]);
}

std::string FormatTime(Timestamp time) { return InLocalTime("%Y-%m-%d %H:%M", time); }

std::string FormatExactTime(Timestamp time) { return InLocalTime("%Y-%m-%d %H:%M:%S", time); }

std::string FormatCount(uint64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

std::string FormatDuration(uint64_t seconds) {
  constexpr std::array<std::pair<uint64_t, char>, 4> kUnits = {
      {{86'400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}}};
  std::string text;
  for (const auto& [size, letter] : kUnits) {
    if (seconds >= size) absl::StrAppendFormat(&text, "%d%c", seconds / size, letter);
    seconds %= size;
  }
  return text.empty() ? "0s" : text;
}

int64_t ToMilliseconds(Timestamp time) { return absl::ToUnixMillis(ToAbslTime(time)); }

}  // namespace cipherfs
