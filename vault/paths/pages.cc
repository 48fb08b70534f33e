#include "vault/paths/pages.h"

#include <absl/strings/escaping.h>

#include <ranges>

#include "vault/paths/key.h"

namespace cipherfs {
namespace {

constexpr char kTokenMark = 'p';

}  // namespace

Status CheckPageLimit(size_t limit) {
  if (limit >= 1 && limit <= kMaxPageEntries) return Ok();
  return Fail(Failure::kBadInput, "a page holds 1 to 1024 entries");
}

std::string MakePageToken(std::string_view positions) {
  return kTokenMark + absl::WebSafeBase64Escape(ToAbsl(positions));
}

StatusOr<std::vector<std::string>> ParsePageToken(std::string_view token) {
  std::vector<std::string> positions;
  if (token.empty()) return positions;
  std::string path;
  if (token.size() > 4 * kMaxKeyBytes || token.front() != kTokenMark ||
      !absl::WebSafeBase64Unescape(ToAbsl(token.substr(1)), &path) || path.empty()) {
    return BadPageToken();
  }
  for (const auto part : std::views::split(path, '/')) {
    positions.emplace_back(part.begin(), part.end());
  }
  return positions;
}

Status BadPageToken() {
  return Fail(Failure::kBadInput, "the page token is not one that a listing gave as 'next'");
}

}  // namespace cipherfs
