#include "storage/base/status.h"

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <system_error>

namespace cipherfs {
namespace {

constexpr absl::string_view kFailureTag = "cipherfs/failure";
constexpr absl::string_view kPosixTag = "cipherfs/posix";
constexpr absl::string_view kSystemTag = "cipherfs/system";

Status Tagged(absl::string_view tag, int value, std::string_view message) {
  Status status = absl::UnknownError(ToAbsl(message));
  status.SetPayload(tag, absl::Cord(ToAbsl(std::to_string(value))));
  return status;
}

std::optional<int> TagOf(const Status& status, absl::string_view tag) {
  const auto payload = status.GetPayload(tag);
  int value = 0;
  if (!payload || !absl::SimpleAtoi(std::string(*payload), &value)) return std::nullopt;
  return value;
}

std::string Describe(int error, std::string_view subject) {
  const std::string text = std::generic_category().message(error);
  return subject.empty() ? text : absl::StrCat(ToAbsl(subject), ": ", text);
}

}  // namespace

Status Fail(Failure failure, std::string_view message) {
  return Tagged(kFailureTag, static_cast<int>(failure), message);
}

Failure FailureOf(const Status& status) {
  return static_cast<Failure>(TagOf(status, kFailureTag).value_or(0));
}

Status PosixError(int error, std::string_view subject) {
  return Tagged(kPosixTag, error, Describe(error, subject));
}

std::optional<int> PosixErrorOf(const Status& status) { return TagOf(status, kPosixTag); }

Status SystemError(int error, std::string_view action) {
  return Tagged(kSystemTag, error, Describe(error, action));
}

std::optional<int> SystemErrorOf(const Status& status) { return TagOf(status, kSystemTag); }

Status Annotate(const Status& status, std::string_view context) {
  if (status.ok()) return status;
  Status annotated(status.code(), absl::StrCat(ToAbsl(context), ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view tag, const absl::Cord& value) { annotated.SetPayload(tag, value); });
  return annotated;
}

}  // namespace cipherfs
