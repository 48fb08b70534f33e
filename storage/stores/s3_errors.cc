#include "storage/stores/s3_errors.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <string>

#include "storage/stores/retry.h"
#include "storage/stores/s3_xml.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

std::string Quote(const std::string& text, const S3Credentials& credentials) {
  std::string quoted = absl::StrReplaceAll(text, {{credentials.access_key_id, "..."},
                                                  {credentials.secret_access_key, "..."},
                                                  {credentials.session_token, "..."}});
  quoted.resize(std::min(quoted.size(), kMaxQuotedBytes));
  std::ranges::replace_if(quoted, [](char c) { return !absl::ascii_isprint(c); }, '?');
  return quoted;
}

bool MayPass(int status, const std::string& code) {
  if (status == HttpResponse::kNotImplemented || status == HttpResponse::kInsufficientStorage) {
    return false;
  }
  return status >= HttpResponse::kInternalError || status == HttpResponse::kTooManyRequests ||
         status == HttpResponse::kRequestTimeout || code == "RequestTimeout" ||
         code == "IncompleteBody" || code == "OperationAborted";
}

// Servers name their region in any answer, so that alone shows nothing.
bool IsAboutRegion(const HttpResponse& response, const std::string& code) {
  return response.redirects() || code == "AuthorizationHeaderMalformed" ||
         code == "IllegalLocationConstraintException" || code == "InvalidRegion";
}

bool IsBucketFull(int status, const std::string& code) {
  return status == HttpResponse::kInsufficientStorage || code == "QuotaExceeded" ||
         code == "XMinioAdminBucketQuotaExceeded";
}

absl::string_view AdviceOn(int status, const std::string& code) {
  if (code == "NoSuchBucket") return "the bucket does not exist; check its name, or create it";
  if (code == "InvalidBucketName") return "no bucket can have this name; check it";
  if (code == "InvalidAccessKeyId") {
    return "the credentials are wrong: the server does not know the access key; check "
           "AWS_ACCESS_KEY_ID or the credentials file, and the endpoint";
  }
  if (code == "SignatureDoesNotMatch") {
    return "the credentials are wrong: the secret key does not match; check "
           "AWS_SECRET_ACCESS_KEY or the credentials file";
  }
  if (code == "ExpiredToken" || code == "InvalidToken" || code == "InvalidTokenId") {
    return "the credentials' session token is wrong or has expired; get new credentials";
  }
  if (code == "RequestTimeTooSkewed") return "this machine's clock is wrong; set it";
  if (code == "XAmzContentSHA256Mismatch") {
    return "an object did not arrive with its hash; check the vault for damage";
  }
  if (IsBucketFull(status, code)) return "the bucket is full; free some space or raise its quota";
  if (status == HttpResponse::kForbidden || status == HttpResponse::kUnauthorized) {
    return "access is denied; check the credentials, and that they may list the bucket and get, "
           "put and delete its objects";
  }
  if (code.empty()) return "the answer is not S3's; check the endpoint and its scheme";
  return "the request was refused; check the endpoint and the bucket's settings";
}

}  // namespace

bool SaysBucketFull(const HttpResponse& response) {
  return IsBucketFull(response.status, ParseS3Error(response.body).code);
}

bool SaysNoSuchKey(const HttpResponse& response) {
  return response.status == HttpResponse::kNotFound &&
         ParseS3Error(response.body).code == "NoSuchKey";
}

Status ExplainS3Refusal(const HttpResponse& response, std::string_view region,
                        const S3Credentials& credentials) {
  const S3Error error = ParseS3Error(response.body);
  std::string answer = absl::StrCat("HTTP ", response.status);
  if (!error.code.empty()) absl::StrAppend(&answer, " ", Quote(error.code, credentials));
  if (!error.message.empty()) absl::StrAppend(&answer, ": ", Quote(error.message, credentials));

  if (MayPass(response.status, error.code)) {
    return Transient(absl::StrCat("the server is busy or failing; try later (", answer, ")"));
  }
  const std::string& expected = error.region.empty() ? response.bucket_region : error.region;
  std::string advice(AdviceOn(response.status, error.code));
  if (IsAboutRegion(response, error.code)) {
    if (expected.empty()) {
      advice = "the region or the endpoint is wrong; check both";
    } else if (expected != region) {
      advice =
          absl::StrCat("the region ", ToAbsl(region), " is wrong; add the store with --region ",
                       Quote(expected, credentials));
    }
  }
  return Fail(Failure::kUnreachable, absl::StrCat(advice, " (", answer, ")"));
}

}  // namespace cipherfs
