#include "tests/support/http_message.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <utility>

namespace cipherfs {

std::optional<HttpMessage> HttpMessage::ReadHead(const LoopbackSocket& socket) {
  constexpr std::string_view kBlankLine = "\r\n\r\n";
  std::string text;
  while (!text.contains(kBlankLine)) {
    if (!socket.Receive(text)) return std::nullopt;
  }
  const size_t end = text.find(kBlankLine);
  HttpMessage message{.body = text.substr(end + kBlankLine.size())};
  text.resize(end);
  for (const absl::string_view line : absl::StrSplit(text, "\r\n")) {
    if (message.start_line.empty()) {
      message.start_line = std::string(line);
      continue;
    }
    const std::pair<std::string, std::string> header =
        absl::StrSplit(line, absl::MaxSplits(": ", 1));
    message.headers[absl::AsciiStrToLower(header.first)] = header.second;
  }
  return message;
}

HttpMessage HttpMessage::Response(int status, std::string body, HttpHeaders headers) {
  return {.start_line = absl::StrCat("HTTP/1.1 ", status, " Injected"),
          .headers = std::move(headers),
          .body = std::move(body)};
}

std::string HttpMessage::Header(const std::string& name) const {
  return headers.contains(name) ? headers.at(name) : "";
}

bool HttpMessage::ReadBody(const LoopbackSocket& socket) {
  const size_t length = std::stoull("0" + Header("content-length"));
  body.reserve(length);
  while (body.size() < length) {
    if (!socket.Receive(body)) return false;
  }
  return true;
}

std::string HttpMessage::Head() const {
  std::string head = start_line + "\r\n";
  for (const auto& [name, value] : headers) {
    if (name != "content-length") absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  return absl::StrCat(head, "content-length: ", body.size(), "\r\n\r\n");
}

}  // namespace cipherfs
