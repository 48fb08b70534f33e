#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/stores/http_client.h"
#include "storage/stores/store_options.h"
#include "storage/stores/store_url.h"

namespace cipherfs {

struct S3Request {
  std::string method = "GET";
  std::string key;    // Within the bucket, unescaped. Empty for the bucket itself.
  std::string query;  // Escaped and sorted.
  std::string range;  // The value of a Range header.
  std::string_view body;
  std::optional<Digest> body_sha256;  // Needed with a body.
};

// Addresses and signs requests to one bucket. Thread-safe.
class S3Client {
 public:
  S3Client(const StoreUrl& url, const StoreOptions& options);

  // The signed request. The bucket is in the host's name on AWS, and in the path elsewhere.
  HttpRequest Prepare(const S3Request& request) const;
  // Makes one attempt. Any response is a success, but one that shows this machine's clock to be
  // wrong: that is Transient, and later requests carry the server's time.
  StatusOr<HttpResponse> Send(const S3Request& request, HttpReceiver* receiver,
                              const StoreCall& call);
  // The failure that an unwelcome response stands for.
  Status Refusal(const HttpResponse& response) const;

 private:
  const StoreUrl url_;
  const std::string region_;
  const S3Credentials credentials_;
  const Status credentials_status_;  // Nothing is sent unless this is OK.
  Clock& clock_;
  HttpClient http_;
  std::atomic<int64_t> skew_seconds_ = 0;
};

}  // namespace cipherfs
