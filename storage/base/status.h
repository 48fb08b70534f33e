#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cipherfs {

using Status = absl::Status;
template <class T>
using StatusOr = absl::StatusOr<T>;

inline Status Ok() { return absl::OkStatus(); }

// Debian 12's absl::string_view is a type of its own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view MessageOf(const Status& status) {
  return {status.message().data(), status.message().size()};
}

// The failures that callers tell apart.
enum class Failure : uint8_t {
  kOther,
  kBadInput,  // An argument is malformed or past a limit.
  kDamage,    // Stored bytes are missing or fail authentication.
  kNotPermitted,
  kNotAVault,
  kInUse,
  kWrongPassword,
  kUnreachable,  // A store cannot be reached or used.
};

Status Fail(Failure failure, std::string_view message);
Failure FailureOf(const Status& status);
inline Status Damage(std::string_view message) { return Fail(Failure::kDamage, message); }

// A deliberate POSIX answer about something inside the vault, such as ENOENT for a name.
Status PosixError(int error, std::string_view subject = {});
std::optional<int> PosixErrorOf(const Status& status);

// A failed system call beneath the vault. It is kept apart from PosixError so that a missing
// backing file can never reach a program as "no such file".
Status SystemError(int error, std::string_view action);
std::optional<int> SystemErrorOf(const Status& status);

// Prefixes a failure's message with "CONTEXT: " and keeps everything else.
Status Annotate(const Status& status, std::string_view context);

}  // namespace cipherfs

#define CFS_CONCAT_INNER(a, b) a##b
#define CFS_CONCAT(a, b) CFS_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments name variables.
#define CFS_RETURN_IF_ERROR_INNER(status, expression)                          \
  do {                                                                         \
    if (::cipherfs::Status status = (expression); !status.ok()) return status; \
  } while (false)

#define CFS_ASSIGN_OR_RETURN_INNER(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return std::move(result).status();         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define CFS_RETURN_IF_ERROR(expression) \
  CFS_RETURN_IF_ERROR_INNER(CFS_CONCAT(cfs_status_, __COUNTER__), expression)

#define CFS_ASSIGN_OR_RETURN(target, expression) \
  CFS_ASSIGN_OR_RETURN_INNER(CFS_CONCAT(cfs_result_, __COUNTER__), target, expression)
