#include "storage/stores/url_escaping.h"

#include <absl/strings/str_replace.h>
#include <curl/curl.h>

#include <memory>
#include <new>

namespace cipherfs {
namespace {

std::unique_ptr<char, void (*)(void*)> Own(char* text) {
  if (text == nullptr) throw std::bad_alloc();
  return {text, curl_free};
}

}  // namespace

// To libcurl, a length of 0 means a C string.

std::string EscapeForUrl(std::string_view text) {
  if (text.empty()) return {};
  return Own(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size()))).get();
}

std::string EscapePathForUrl(std::string_view path) {
  return absl::StrReplaceAll(EscapeForUrl(path), {{"%2F", "/"}});
}

std::string UnescapeUrl(std::string_view text) {
  if (text.empty()) return {};
  int size = 0;
  const auto bytes =
      Own(curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size));
  return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace cipherfs
