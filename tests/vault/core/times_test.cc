#include "vault/text/times.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace cipherfs {
namespace {

// What it means in Berlin, or why it is refused.
std::string Read(std::string_view text) {
  absl::TimeZone berlin;
  EXPECT_TRUE(absl::LoadTimeZone("Europe/Berlin", &berlin));
  const StatusOr<TypedTime> typed = ParseTime(text, {.seconds = 1'800'000'000}, berlin);
  EXPECT_TRUE(typed.ok() || FailureOf(typed.status()) == Failure::kBadInput);
  return typed.ok() ? FormatUtc(typed->time) : std::string(MessageOf(typed.status()));
}

TEST(TimesTest, ReadsWhatPeopleType) {
  for (const auto& [text, meaning] : std::initializer_list<std::pair<const char*, const char*>>{
           {"2027-01-02", "2027-01-01T23:00:00Z"},
           {" 2027-07-02\r\n", "2027-07-01T22:00:00Z"},
           {"2027-01-02 10:30", "2027-01-02T09:30:00Z"},
           {"2027-01-02 9:05", "2027-01-02T08:05:00Z"},
           {"2027-01-02t10:30:15", "2027-01-02T09:30:15Z"},
           {"2027-01-02T10:30:15.25z", "2027-01-02T10:30:15.25Z"},
           {"2027-01-02T10:30:15,250000000-05:00", "2027-01-02T15:30:15.25Z"},
           {"2027-01-02 10:30:15 +0530", "2027-01-02T05:00:15Z"},
           {"2027-01-02 10:30 UTC", "2027-01-02T10:30:00Z"},
           {"2026-10-25 02:30+01:00", "2026-10-25T01:30:00Z"},
           {"2h", "2027-01-15T06:00:00Z"},
           {"1 day 30 minutes ago", "2027-01-14T07:30:00Z"},
           {"now", "2027-01-15T08:00:00Z"}}) {
    EXPECT_EQ(Read(text), meaning) << text;
  }
}

TEST(TimesTest, RefusesTheAmbiguousAndSaysWhy) {
  for (const auto& [text, reason] : std::initializer_list<std::pair<const char*, const char*>>{
           {"01/02/2027", "the day or the month"},
           {"1.2.27", "the day or the month"},
           {"10:30", "which day"},
           {"2", "bare number"},
           {"20270102", "bare number"},
           {"yesterday", "when on that day"},
           {"2 months", "months differ"},
           {"2027-01-02 10:30 EST", "several zones"},
           {"2027-01-02 10:30 pm", "24-hour"},
           {"2026-10-25 02:30", "+02:00 for the first time or +01:00"},
           {"2027-03-28 02:30", "did not occur"},
           {"2027-02-30", "not in the calendar"},
           {"2027-13-01", "not in the calendar"},
           {"2027-01-02 25:00", "not in the calendar"},
           {"2027-01-02 10", "cannot be read"},
           {"", "cannot be read"}}) {
    EXPECT_THAT(Read(text), testing::HasSubstr(reason)) << text;
  }
}

}  // namespace
}  // namespace cipherfs
