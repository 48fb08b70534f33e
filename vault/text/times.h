#pragma once

#include <absl/time/time.h>

#include <string>
#include <string_view>

#include "storage/base/clock.h"
#include "storage/base/status.h"

namespace cipherfs {

struct TypedTime {
  Timestamp time;
  bool is_relative = false;  // The same text means another time later.
};

// A time as people type it: "2027-01-02" (the start of that day), "2027-01-02 10:30", with seconds,
// with an offset as in RFC 3339, or "2h" and "2 hours ago". Without an offset it is in `zone`. What
// could mean two times, or none, is Failure::kBadInput, and the message says why.
StatusOr<TypedTime> ParseTime(std::string_view text, Timestamp now, absl::TimeZone zone);

// "2027-01-02T10:30:00Z", with a fraction if there is one.
std::string FormatUtc(Timestamp time);

inline absl::Time ToAbslTime(Timestamp time) {
  return absl::FromUnixSeconds(time.seconds) + absl::Nanoseconds(time.nanos);
}

}  // namespace cipherfs
