#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "storage/base/status.h"

namespace cipherfs {

// No message ever quotes these.
struct S3Credentials {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;  // Empty unless they are temporary.

  // Fails, as kUnreachable, if they are incomplete or could not stand in a header.
  Status Check() const;

  friend bool operator==(const S3Credentials&, const S3Credentials&) = default;
};

// A variable's value, or an empty string.
using ReadVariable = std::function<std::string(const char* name)>;
std::string ReadProcessVariable(const char* name);

// From AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, or else the profile
// AWS_PROFILE in the file AWS_SHARED_CREDENTIALS_FILE. Never asks the network. Failures are
// kUnreachable.
StatusOr<S3Credentials> LoadS3Credentials(const ReadVariable& variable = ReadProcessVariable);

// One profile from the text of an AWS credentials file.
StatusOr<S3Credentials> ParseS3Credentials(std::string_view text, std::string_view profile);

}  // namespace cipherfs
