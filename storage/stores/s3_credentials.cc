#include "storage/stores/s3_credentials.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

#include "storage/base/bytes.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxFileBytes = kMiB;
constexpr absl::string_view kHowToGiveThem =
    "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put them in the AWS credentials file";

Status Unusable(std::string_view message) { return Fail(Failure::kUnreachable, message); }

bool IsVisibleAscii(std::string_view text) {
  return std::ranges::all_of(text, absl::ascii_isgraph);
}

// A comment starts a line or follows a blank, since a secret may hold '#' and ';'.
absl::string_view WithoutComment(absl::string_view line) {
  size_t start = line.find_first_of("#;");
  while (start != line.npos && start > 0 && !absl::ascii_isblank(line[start - 1])) {
    start = line.find_first_of("#;", start + 1);
  }
  return absl::StripAsciiWhitespace(line.substr(0, start));
}

absl::string_view Unquote(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const bool quoted =
      text.size() >= 2 && text.front() == text.back() && absl::StrContains("\"'", text.front());
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// "[profile NAME]" is how the AWS config file spells it, and gets copied from there.
absl::string_view ProfileOf(absl::string_view heading) {
  const absl::string_view inside = heading.substr(1, heading.find(']') - 1);
  return Unquote(absl::StripPrefix(absl::StripAsciiWhitespace(inside), "profile "));
}

void Assign(absl::string_view line, S3Credentials& credentials) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(line, absl::MaxSplits(absl::ByAnyChar("=:"), 1));
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
  const std::string value(Unquote(parts.second));
  if (name == "aws_access_key_id") credentials.access_key_id = value;
  if (name == "aws_secret_access_key") credentials.secret_access_key = value;
  if (name == "aws_session_token") credentials.session_token = value;
}

// Follows links and reads pipes, unlike the files of a vault.
StatusOr<std::string> ReadUserFile(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return SystemError(errno, "cannot open " + path);
  std::string text(kMaxFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) return SystemError(errno, "cannot read " + path);
  if (text.size() > kMaxFileBytes) return SystemError(EFBIG, "cannot read " + path);
  return text;
}

StatusOr<S3Credentials> LoadFromFile(const ReadVariable& variable) {
  std::string path = variable("AWS_SHARED_CREDENTIALS_FILE");
  if (path.empty()) path = "~/.aws/credentials";
  if (const std::string home = variable("HOME"); path.starts_with("~/") && !home.empty()) {
    path.replace(0, 1, home);
  }
  const StatusOr<std::string> text = ReadUserFile(path);
  if (!text.ok()) {
    return Unusable(absl::StrCat("there are no S3 credentials (", text.status().message(), "); ",
                                 kHowToGiveThem));
  }
  const std::string profile = variable("AWS_PROFILE");
  StatusOr<S3Credentials> credentials =
      ParseS3Credentials(*text, profile.empty() ? "default" : profile);
  CFS_RETURN_IF_ERROR(Annotate(credentials.status(), "cannot take S3 credentials from " + path));
  return credentials;
}

}  // namespace

Status S3Credentials::Check() const {
  if (access_key_id.empty() || secret_access_key.empty()) {
    return Unusable(absl::StrCat("there are no S3 credentials; ", kHowToGiveThem));
  }
  if (IsVisibleAscii(access_key_id) && IsVisibleAscii(session_token)) return Ok();
  return Unusable(
      "the S3 access key or session token holds a space or a character that is not ASCII; copy "
      "the credentials again");
}

std::string ReadProcessVariable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

StatusOr<S3Credentials> LoadS3Credentials(const ReadVariable& variable) {
  // A file of variables that was saved with CRLF leaves a carriage return on each.
  const ReadVariable trimmed = [&](const char* name) {
    return std::string(absl::StripAsciiWhitespace(variable(name)));
  };
  S3Credentials credentials{.access_key_id = trimmed("AWS_ACCESS_KEY_ID"),
                            .secret_access_key = trimmed("AWS_SECRET_ACCESS_KEY"),
                            .session_token = trimmed("AWS_SESSION_TOKEN")};
  if (credentials.access_key_id.empty() != credentials.secret_access_key.empty()) {
    return Unusable(
        "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; S3 credentials need both");
  }
  if (credentials.access_key_id.empty()) return LoadFromFile(trimmed);
  CFS_RETURN_IF_ERROR(credentials.Check());
  return credentials;
}

StatusOr<S3Credentials> ParseS3Credentials(std::string_view text, std::string_view profile) {
  if (text.contains('\0')) {
    return Unusable("it is UTF-16 or not text; save it as UTF-8");
  }
  S3Credentials credentials;
  bool found = false;
  bool inside = false;
  const absl::string_view body = absl::StripPrefix(ToAbsl(text), "\xEF\xBB\xBF");
  for (absl::string_view line : absl::StrSplit(body, absl::ByAnyChar("\r\n"))) {
    line = WithoutComment(line);
    if (absl::StartsWith(line, "[")) {
      inside = ProfileOf(line) == ToAbsl(profile);
      found = found || inside;
    } else if (inside) {
      Assign(line, credentials);
    }
  }
  const std::string heading = absl::StrCat("[", absl::CHexEscape(ToAbsl(profile)), "]");
  if (!found) {
    return Unusable(absl::StrCat("it has no profile ", heading, "; add it, or set AWS_PROFILE"));
  }
  if (credentials.access_key_id.empty() || credentials.secret_access_key.empty()) {
    return Unusable(absl::StrCat("its profile ", heading,
                                 " needs both aws_access_key_id and aws_secret_access_key"));
  }
  CFS_RETURN_IF_ERROR(credentials.Check());
  return credentials;
}

}  // namespace cipherfs
