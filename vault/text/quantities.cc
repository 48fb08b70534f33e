#include "vault/text/quantities.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>

namespace cipherfs {
namespace {

constexpr uint64_t kSecondsPerDay = 86'400;
constexpr uint64_t kMaxDurationSeconds = 36'525 * kSecondsPerDay;

struct Quantity {
  uint64_t number = 0;
  uint64_t hundredths = 0;
  std::string unit;  // In lower case.

  // What the part after the point comes to, rounded down.
  uint64_t FractionOf(uint64_t whole) const {
    return (whole / 100 * hundredths) + (whole % 100 * hundredths / 100);
  }
};

void SkipSpaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

std::optional<Quantity> TakeQuantity(std::string_view& text) {
  Quantity quantity;
  SkipSpaces(text);
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), quantity.number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  // No third digit, as in 1.500 the point could separate thousands.
  if (text.size() > 1 && text[0] == '.' && absl::ascii_isdigit(text[1])) {
    text.remove_prefix(1);
    for (const uint64_t weight : {10, 1}) {
      if (text.empty() || !absl::ascii_isdigit(text.front())) break;
      quantity.hundredths += weight * static_cast<uint64_t>(text.front() - '0');
      text.remove_prefix(1);
    }
  }
  SkipSpaces(text);
  for (; !text.empty() && absl::ascii_isalpha(text.front()); text.remove_prefix(1)) {
    quantity.unit += absl::ascii_tolower(text.front());
  }
  SkipSpaces(text);
  return quantity;
}

std::optional<uint64_t> BytesPer(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgtpe").find(unit.front());
  const std::string_view suffix = unit.substr(1);
  if (power == std::string_view::npos || (!suffix.empty() && suffix != "ib" && suffix != "b")) {
    return std::nullopt;
  }
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= suffix == "b" ? 1000 : 1024;
  return bytes;
}

std::optional<uint64_t> SecondsPer(std::string_view unit) {
  struct Unit {
    std::array<std::string_view, 3> names;
    uint64_t seconds;
  };
  static constexpr std::array<Unit, 6> kUnits = {{{{"s", "sec", "second"}, 1},
                                                  {{"m", "min", "minute"}, 60},
                                                  {{"h", "hr", "hour"}, 3600},
                                                  {{"d", "day", "day"}, kSecondsPerDay},
                                                  {{"w", "wk", "week"}, 7 * kSecondsPerDay},
                                                  {{"y", "yr", "year"}, 365 * kSecondsPerDay}}};
  // A plural; "ms" is none.
  if (unit.size() > 2 && unit.ends_with('s')) unit.remove_suffix(1);
  for (const Unit& known : kUnits) {
    if (std::ranges::contains(known.names, unit)) return known.seconds;
  }
  return std::nullopt;
}

Status IsNot(std::string_view text, std::string_view advice) {
  return Fail(Failure::kBadInput, "'" + std::string(text) + "' is not " + std::string(advice));
}

}  // namespace

StatusOr<uint64_t> ParseSize(std::string_view text) {
  std::string_view rest = text;
  const std::optional<Quantity> quantity = TakeQuantity(rest);
  const std::optional<uint64_t> unit = quantity ? BytesPer(quantity->unit) : std::nullopt;
  uint64_t bytes = 0;
  if (!unit || !rest.empty() || (*unit == 1 && quantity->hundredths > 0) ||
      __builtin_mul_overflow(quantity->number, *unit, &bytes) ||
      __builtin_add_overflow(bytes, quantity->FractionOf(*unit), &bytes)) {
    return IsNot(text, "a size; write one under 16EiB, such as 4096, 4K, 16MiB or 1.25G");
  }
  return bytes;
}

StatusOr<ByteRange> ParseRange(std::string_view text) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) {
    return IsNot(text, "a range; write OFFSET:LENGTH, such as 0:100 or 16MiB:4KiB");
  }
  ByteRange range;
  if (colon > 0) {
    CFS_ASSIGN_OR_RETURN(range.offset, ParseSize(text.substr(0, colon)));
  }
  if (colon + 1 < text.size()) {
    CFS_ASSIGN_OR_RETURN(range.length, ParseSize(text.substr(colon + 1)));
  }
  return range;
}

StatusOr<std::chrono::seconds> ParseDuration(std::string_view text) {
  uint64_t seconds = 0;
  std::string_view rest = text;
  do {
    const std::optional<Quantity> quantity = TakeQuantity(rest);
    const std::optional<uint64_t> unit = quantity ? SecondsPer(quantity->unit) : std::nullopt;
    if (quantity && quantity->unit.starts_with("mo")) {
      return IsNot(text, "a duration, as months differ in length; write days, as in 30d");
    }
    if (!unit) return IsNot(text, "a duration; write it with units, as in 90s, 1h30m or 1.5 days");
    seconds += std::min(quantity->number, kMaxDurationSeconds + 1) * *unit;
    seconds += quantity->FractionOf(*unit);
  } while (!rest.empty() && seconds <= kMaxDurationSeconds);
  if (seconds == 0 || seconds > kMaxDurationSeconds) {
    return IsNot(text, "a duration between one second and a century");
  }
  return std::chrono::seconds(seconds);
}

}  // namespace cipherfs
