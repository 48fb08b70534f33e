#include "storage/stores/s3_client.h"

#include <absl/strings/str_cat.h>

#include <cstdlib>

#include "storage/stores/s3_errors.h"
#include "storage/stores/s3_signature.h"
#include "storage/stores/url_escaping.h"

namespace cipherfs {
namespace {

constexpr std::string_view kDefaultRegion = "us-east-1";
// Servers allow 15 minutes or more, and differ in how they complain.
constexpr int64_t kSuspiciousSkewSeconds = 5 * 60;

// A dot would not match AWS's wildcard certificate, and old names need not suit DNS at all.
bool SuitsHostName(std::string_view bucket) {
  return bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == bucket.npos;
}

}  // namespace

S3Client::S3Client(const StoreUrl& url, const StoreOptions& options)
    : url_(url),
      region_(url.region.empty() ? kDefaultRegion : url.region),
      credentials_(options.credentials.value_or(S3Credentials())),
      credentials_status_(options.credentials.ok() ? credentials_.Check()
                                                   : options.credentials.status()),
      clock_(*options.clock),
      http_(options.http) {}

HttpRequest S3Client::Prepare(const S3Request& request) const {
  HttpRequest http{.method = request.method, .query = request.query, .body = request.body};
  bool bucket_in_path = true;
  if (url_.endpoint.empty()) {
    bucket_in_path = !SuitsHostName(url_.bucket);
    http.scheme = "https";
    http.host = absl::StrCat(bucket_in_path ? "" : url_.bucket + ".", "s3.", region_,
                             ".amazonaws.com", region_.starts_with("cn-") ? ".cn" : "");
  } else {
    http.scheme = url_.endpoint.substr(0, url_.endpoint.find(':'));
    http.host = url_.endpoint.substr(url_.endpoint.rfind('/') + 1);
  }
  if (bucket_in_path) http.path = "/" + url_.bucket;
  if (!bucket_in_path || !request.key.empty()) http.path += "/" + EscapePathForUrl(request.key);

  SignS3Request(http, request.body_sha256.value_or(Sha256::Of("")), credentials_, region_,
                clock_.Now().seconds + skew_seconds_);
  // Left unsigned, since proxies drop and rewrite it.
  if (!request.range.empty()) http.headers["range"] = request.range;
  return http;
}

StatusOr<HttpResponse> S3Client::Send(const S3Request& request, HttpReceiver* receiver,
                                      const StoreCall& call) {
  CFS_RETURN_IF_ERROR(credentials_status_);
  const int64_t assumed_skew = skew_seconds_;
  CFS_ASSIGN_OR_RETURN(HttpResponse response, http_.Send(Prepare(request), receiver, call));

  const bool refused =
      response.status == HttpResponse::kForbidden || response.status == HttpResponse::kBadRequest;
  if (refused && response.date_seconds) {
    const int64_t skew = *response.date_seconds - clock_.Now().seconds;
    if (std::abs(skew - assumed_skew) > kSuspiciousSkewSeconds) {
      skew_seconds_ = skew;
      return Transient(MessageOf(Refusal(response)));
    }
  }
  return response;
}

Status S3Client::Refusal(const HttpResponse& response) const {
  return ExplainS3Refusal(response, region_, credentials_);
}

}  // namespace cipherfs
