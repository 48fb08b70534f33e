#include "storage/stores/store_url.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <curl/curl.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "storage/disk/walk.h"
#include "storage/stores/url_escaping.h"

// Messages quote no part of an S3 URL or an endpoint, since people put credentials in them.

namespace cipherfs {
namespace {

constexpr absl::string_view kS3Scheme = "s3://";
constexpr absl::string_view kFileScheme = "file://";
constexpr absl::string_view kPeerScheme = "peer://";
constexpr size_t kMaxPathBytes = 4095;
constexpr size_t kMaxNameBytes = 255;
// S3's keys have at most 1,024 bytes, and ours 255.
constexpr size_t kMaxPrefixBytes = 768;

Status Bad(std::string_view message) { return Fail(Failure::kBadInput, message); }

Status CredentialsInUrl() {
  return Bad(
      "a store's address cannot hold credentials; set AWS_ACCESS_KEY_ID and "
      "AWS_SECRET_ACCESS_KEY instead");
}

bool HasControlCharacter(absl::string_view text) {
  return std::any_of(text.begin(), text.end(), absl::ascii_iscntrl);
}

bool IsAlphanumericOr(absl::string_view others, absl::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes &&
         std::all_of(text.begin(), text.end(), [&](char c) {
           return absl::ascii_isalnum(c) || absl::StrContains(others, c);
         });
}

// Empty if the URL has no such part.
std::string PartOf(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) return {};
  return std::unique_ptr<char, void (*)(void*)>(text, curl_free).get();
}

StatusOr<std::string> ParseEndpoint(absl::string_view typed) {
  std::string text(absl::StripAsciiWhitespace(typed));
  if (text.empty()) return text;
  if (text.contains('@')) return CredentialsInUrl();
  if (!text.contains("://")) text.insert(0, "https://");

  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  const bool parsed = !HasControlCharacter(text) &&
                      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) == CURLUE_OK;
  const std::string scheme = PartOf(url.get(), CURLUPART_SCHEME);
  const std::string host = absl::AsciiStrToLower(PartOf(url.get(), CURLUPART_HOST));
  const std::string port = PartOf(url.get(), CURLUPART_PORT);
  if (!parsed || (scheme != "http" && scheme != "https") ||
      !IsAlphanumericOr(host.starts_with('[') ? "[:.]" : "._-", host)) {
    return Bad("the endpoint must look like https://HOST or http://HOST:PORT");
  }
  if (PartOf(url.get(), CURLUPART_PATH).find_first_not_of('/') != std::string::npos ||
      text.find_first_of("?#") != std::string::npos) {
    return Bad("the endpoint must end after its host and port; the bucket goes in s3://BUCKET");
  }
  return absl::StrCat(scheme, "://", host, port.empty() ? "" : ":", port);
}

StatusOr<std::string> ParseRegion(absl::string_view typed) {
  const absl::string_view text = absl::StripAsciiWhitespace(typed);
  if (text.empty() || IsAlphanumericOr("_-", text)) return std::string(text);
  return Bad("the region must look like eu-west-1");
}

StatusOr<std::string> ParsePrefix(absl::string_view typed) {
  const std::vector<absl::string_view> names = absl::StrSplit(typed, '/', absl::SkipEmpty());
  if (HasControlCharacter(typed) ||
      std::ranges::any_of(names, [](auto name) { return name == "." || name == ".."; })) {
    return Bad("an S3 prefix cannot hold control characters, or '.' or '..' between slashes");
  }
  std::string prefix = absl::StrJoin(names, "/");
  if (prefix.size() <= kMaxPrefixBytes) return prefix;
  return Bad(absl::StrCat("an S3 prefix can have at most ", kMaxPrefixBytes, " bytes"));
}

// Options start at "?WORD=". Any other question mark belongs to the prefix.
size_t FindOptions(absl::string_view text) {
  for (size_t mark = text.find('?'); mark != text.npos; mark = text.find('?', mark + 1)) {
    const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz", mark + 1);
    if (end != text.npos && end > mark + 1 && text[end] == '=') return mark;
  }
  return text.size();
}

Status SetOption(absl::string_view name, absl::string_view typed, StoreUrl& url) {
  const bool is_region = name == "region";
  if (!is_region && name != "endpoint") {
    return Bad("an S3 URL takes only the options endpoint and region");
  }
  CFS_ASSIGN_OR_RETURN(std::string value, is_region ? ParseRegion(typed) : ParseEndpoint(typed));
  if (value.empty()) return Ok();
  std::string& field = is_region ? url.region : url.endpoint;
  if (!field.empty() && field != value) {
    return Bad(absl::StrCat("two different ", name, "s were given"));
  }
  field = std::move(value);
  return Ok();
}

// `text` is what follows the scheme.
StatusOr<StoreUrl> ParseS3(absl::string_view text) {
  const size_t options = FindOptions(text);
  const std::pair<absl::string_view, absl::string_view> place =
      absl::StrSplit(text.substr(0, options), absl::MaxSplits('/', 1));
  if (!IsAlphanumericOr("._-", place.first) || !absl::ascii_isalnum(place.first.front())) {
    if (absl::StrContains(text, '@')) return CredentialsInUrl();
    return Bad(
        "an S3 URL must look like s3://BUCKET/PREFIX, with only letters, digits, dots and dashes "
        "in BUCKET; a server's address goes in --endpoint");
  }
  StoreUrl url{.kind = StoreUrl::Kind::kS3, .bucket = std::string(place.first)};
  CFS_ASSIGN_OR_RETURN(url.prefix, ParsePrefix(place.second));
  const absl::string_view query = absl::ClippedSubstr(text, options + 1);
  for (const absl::string_view option : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(option, absl::MaxSplits('=', 1));
    CFS_RETURN_IF_ERROR(SetOption(parts.first, parts.second, url));
  }
  return url;
}

// The path that `text` stands for, which may be relative.
StatusOr<std::string> ParsePath(absl::string_view text) {
  std::string path(text);
  if (absl::StartsWithIgnoreCase(text, kFileScheme)) {
    path = UnescapeUrl(path.substr(kFileScheme.size()));
    if (path.starts_with("localhost/")) path.erase(0, path.find('/'));
    if (!path.starts_with('/')) return Bad("a file URL must look like file:///a/directory");
  } else if (absl::StrContains(text.substr(0, text.find('/')), ':')) {
    return Bad(
        "a store is a directory or s3://BUCKET/PREFIX, with a server's address in --endpoint; "
        "put ./ before a directory whose name has a colon");
  } else if (path.starts_with('~')) {
    return Bad("the shell did not expand the ~ in the store's path; use $HOME instead");
  }
  if (path.empty() || path.contains('\0')) {
    return Bad("a store's path cannot be empty or contain a NUL");
  }
  return path;
}

StatusOr<StoreUrl> DirectoryAt(const std::string& absolute) {
  std::string path = NormalPath(absolute);
  if (path.size() > kMaxPathBytes) return Bad("the store's path is too long");
  return StoreUrl{.path = std::move(path)};
}

}  // namespace

StatusOr<StoreUrl> StoreUrl::FromUser(std::string_view typed, std::string_view endpoint,
                                      std::string_view region, Disk& disk) {
  if (absl::StartsWithIgnoreCase(ToAbsl(typed), kS3Scheme)) {
    CFS_ASSIGN_OR_RETURN(StoreUrl url, FromText(typed));
    CFS_RETURN_IF_ERROR(SetOption("endpoint", ToAbsl(endpoint), url));
    CFS_RETURN_IF_ERROR(SetOption("region", ToAbsl(region), url));
    return url;
  }
  CFS_ASSIGN_OR_RETURN(std::string path, ParsePath(ToAbsl(typed)));
  if (!endpoint.empty() || !region.empty()) {
    return Bad("an endpoint or a region goes only with a store of the form s3://BUCKET/PREFIX");
  }
  CFS_ASSIGN_OR_RETURN(path, FromWorkingDirectory(disk, path));
  // Links go first, since ".." after a link means the parent of its target.
  return DirectoryAt(disk.ResolveLinks(path));
}

StatusOr<StoreUrl> StoreUrl::FromPeerAddress(std::string_view typed) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(typed)));
  const absl::string_view text = absl::StripSuffix(absl::StripPrefix(lower, kPeerScheme), "/");
  const absl::string_view host = text.substr(0, text.rfind(':'));
  const bool is_ipv6 = host.size() > 2 && host.front() == '[' && host.back() == ']';
  uint32_t port = 0;
  if (!(is_ipv6 ? IsAlphanumericOr(":.%_-", host.substr(1, host.size() - 2))
                : IsAlphanumericOr("._-", host)) ||
      !absl::SimpleAtoi(absl::ClippedSubstr(text, host.size() + 1), &port) || port == 0 ||
      port > UINT16_MAX) {
    return Bad("an address must look like HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535");
  }
  return StoreUrl{.kind = Kind::kPeer, .endpoint = absl::StrCat(host, ":", port)};
}

StatusOr<StoreUrl> StoreUrl::FromText(std::string_view text) {
  if (absl::StartsWith(ToAbsl(text), kPeerScheme)) return FromPeerAddress(text);
  if (absl::StartsWithIgnoreCase(ToAbsl(text), kS3Scheme)) {
    return ParseS3(ToAbsl(text).substr(kS3Scheme.size()));
  }
  CFS_ASSIGN_OR_RETURN(const std::string path, ParsePath(ToAbsl(text)));
  if (!path.starts_with('/')) {
    return Bad(absl::StrCat("the store's path '", absl::CHexEscape(path), "' is not absolute"));
  }
  return DirectoryAt(path);
}

std::string StoreUrl::ToText() const {
  if (kind == Kind::kPeer) return absl::StrCat(kPeerScheme, endpoint);
  if (kind == Kind::kDirectory) {
    return HasControlCharacter(path) ? absl::StrCat(kFileScheme, EscapePathForUrl(path)) : path;
  }
  std::string text = absl::StrCat(kS3Scheme, bucket, prefix.empty() ? "" : "/", prefix);
  if (!endpoint.empty()) absl::StrAppend(&text, "?endpoint=", endpoint);
  if (!region.empty()) absl::StrAppend(&text, endpoint.empty() ? "?" : "&", "region=", region);
  return text;
}

}  // namespace cipherfs
