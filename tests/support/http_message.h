#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "storage/stores/http.h"
#include "tests/support/loopback.h"

namespace cipherfs {

// A request or a response, as much of HTTP/1.1 as passes between our client and MinIO.
struct HttpMessage {
  // Reads a start line and headers, and leaves whatever followed them in `body`.
  static std::optional<HttpMessage> ReadHead(const LoopbackSocket& socket);
  static HttpMessage Response(int status, std::string body, HttpHeaders headers = {});

  // Empty if there is no such header.
  std::string Header(const std::string& name) const;
  // Reads on to the announced length. False if the connection ended first.
  bool ReadBody(const LoopbackSocket& socket);
  // With the length that `body` has now.
  std::string Head() const;

  std::string start_line;
  HttpHeaders headers;
  std::string body;
};

}  // namespace cipherfs
