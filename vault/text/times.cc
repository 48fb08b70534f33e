#include "vault/text/times.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <absl/time/civil_time.h>

#include <algorithm>
#include <optional>

#include "vault/text/quantities.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxTextBytes = 100;
constexpr std::string_view kDateShape = "0000-00-00";

Status Refuse(std::string_view text, std::string_view reason) {
  return Fail(Failure::kBadInput, "the time '" + std::string(text.substr(0, kMaxTextBytes)) + "' " +
                                      std::string(reason));
}

Status Unreadable(std::string_view text) {
  return Refuse(text,
                "cannot be read; write it as 2027-01-02, '2027-01-02 10:30', "
                "2027-01-02T10:30:00+01:00, or 2h for two hours ago");
}

Timestamp FromAbslTime(absl::Time time) {
  const int64_t seconds = absl::ToUnixSeconds(time);
  return {seconds,
          static_cast<uint32_t>(absl::ToInt64Nanoseconds(time - absl::FromUnixSeconds(seconds)))};
}

// With a zero for each digit.
std::string ShapeOf(std::string text) {
  std::ranges::replace_if(text, absl::ascii_isdigit, '0');
  return text;
}

// `text` starts with a date, and is in upper case with no white space around it.
StatusOr<Timestamp> ParseCalendarTime(std::string_view typed, std::string text,
                                      absl::TimeZone zone) {
  constexpr size_t kClock = kDateShape.size();
  const bool is_whole_day = text.size() == kClock;
  if (is_whole_day) text += "T00:00";
  if (text[kClock] == ' ') text[kClock] = 'T';
  if (ShapeOf(text).substr(kClock).starts_with("T0:")) text.insert(kClock + 1, "0");
  if (!ShapeOf(text).substr(kClock).starts_with("T00:00")) return Unreadable(typed);
  if (text.ends_with("UTC")) text.replace(text.size() - 3, 3, "Z");
  std::ranges::replace(text, ',', '.');  // As `date --iso-8601=ns` writes a fraction.

  absl::Time time;
  const auto matches = [&](const char* format) {
    return absl::ParseTime(format, text, &time, nullptr);
  };
  if (matches("%Y-%m-%d%ET%H:%M:%E*S %Ez") || matches("%Y-%m-%d%ET%H:%M %Ez")) {
    return FromAbslTime(time);
  }
  if (!matches("%Y-%m-%d%ET%H:%M:%E*S") && !matches("%Y-%m-%d%ET%H:%M")) {
    if (absl::ascii_isalpha(text.back()) && text.back() != 'Z') {
      return Refuse(typed,
                    "ends in letters, which can stand for several zones or hours; use the 24-hour "
                    "clock, and an offset such as +01:00 or Z");
    }
    return Refuse(typed, "is not in the calendar; write YYYY-MM-DD HH:MM");
  }

  // That was read as UTC; the same reading of the local clock is meant.
  const absl::TimeZone::TimeInfo local = zone.At(absl::ToCivilSecond(time, absl::UTCTimeZone()));
  if (local.kind == absl::TimeZone::TimeInfo::UNIQUE || is_whole_day) {
    return Timestamp{absl::ToUnixSeconds(local.pre), FromAbslTime(time).nanos};
  }
  if (local.kind == absl::TimeZone::TimeInfo::SKIPPED) {
    return Refuse(typed, "did not occur here, as the clocks went forward; add an offset");
  }
  return Refuse(typed, "is ambiguous: it occurred twice here, as the clocks went back; add " +
                           absl::FormatTime("%Ez", local.pre, zone) + " for the first time or " +
                           absl::FormatTime("%Ez", local.post, zone) + " for the second");
}

Status Explain(std::string_view text, const std::string& upper) {
  const std::string shape = ShapeOf(upper);
  const size_t separator = shape.find_first_not_of('0');
  if (!shape.empty() && separator == std::string::npos) {
    return Refuse(text,
                  "is ambiguous: a bare number could be a date or a span; write 2027-01-02, or add "
                  "a unit as in 2h");
  }
  if (shape.starts_with("0:00") || shape.starts_with("00:00")) {
    return Refuse(text, "is ambiguous: it does not say which day; write '2027-01-02 10:30'");
  }
  if ((separator == 1 || separator == 2) && shape.find_first_of("/.-") == separator &&
      std::ranges::count(shape, shape[separator]) == 2) {
    return Refuse(text, "is ambiguous: the day or the month could come first; write 2027-01-02");
  }
  if (upper == "YESTERDAY" || upper == "TODAY") {
    return Refuse(text,
                  "is ambiguous: it does not say when on that day; write 24h, or a date and time");
  }
  if (shape.starts_with('0') && upper.contains("MO")) {
    return Refuse(text, "is ambiguous: months differ in length; write a date, or days as in 30d");
  }
  return Unreadable(text);
}

}  // namespace

StatusOr<TypedTime> ParseTime(std::string_view text, Timestamp now, absl::TimeZone zone) {
  if (text.size() > kMaxTextBytes) return Unreadable(text);
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (ShapeOf(upper).starts_with(kDateShape)) {
    CFS_ASSIGN_OR_RETURN(const Timestamp time, ParseCalendarTime(text, upper, zone));
    return TypedTime{time};
  }
  if (upper == "NOW") return TypedTime{now, true};
  const auto ago = ParseDuration(std::string(absl::StripSuffix(upper, "AGO")));
  if (!ago.ok()) return Explain(text, upper);
  return TypedTime{{now.seconds - ago->count(), now.nanos}, true};
}

std::string FormatUtc(Timestamp time) {
  return absl::FormatTime("%Y-%m-%d%ET%H:%M:%E*SZ", ToAbslTime(time), absl::UTCTimeZone());
}

}  // namespace cipherfs
