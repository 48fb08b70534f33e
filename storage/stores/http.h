#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace cipherfs {

using HttpHeaders = std::map<std::string, std::string>;  // Names are in lower case.

struct HttpRequest {
  std::string method = "GET";
  std::string scheme;
  std::string host;   // With its port, if that is not the scheme's.
  std::string path;   // Escaped.
  std::string query;  // Escaped, and without its question mark.
  HttpHeaders headers;
  std::string_view body;  // For PUT.
};

struct HttpResponse {
  static constexpr int kOk = 200;
  static constexpr int kPartialContent = 206;
  static constexpr int kBadRequest = 400;
  static constexpr int kUnauthorized = 401;
  static constexpr int kForbidden = 403;
  static constexpr int kNotFound = 404;
  static constexpr int kRequestTimeout = 408;
  static constexpr int kRangeNotSatisfiable = 416;
  static constexpr int kTooManyRequests = 429;
  static constexpr int kInternalError = 500;
  static constexpr int kNotImplemented = 501;
  static constexpr int kInsufficientStorage = 507;

  bool succeeded() const { return status / 100 == 2; }
  bool redirects() const { return status / 100 == 3; }

  int status = 0;
  std::optional<uint64_t> content_length;
  std::optional<int64_t> date_seconds;
  std::string content_range;
  std::string bucket_region;
  std::string body;  // Its beginning, unless a receiver took it.
};

// Takes the body of a successful response. Either call may return false to end the transfer, which
// is then no failure.
class HttpReceiver {
 public:
  virtual ~HttpReceiver() = default;
  virtual bool Start(const HttpResponse& response) = 0;
  virtual bool Take(std::string_view bytes) = 0;
};

}  // namespace cipherfs
