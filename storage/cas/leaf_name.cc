#include "storage/cas/leaf_name.h"

namespace cipherfs {
namespace {

constexpr size_t kShardDigits = 2;
constexpr size_t kFileDigits = (2 * Digest::kSize) - kShardDigits;

}  // namespace

std::optional<LeafName> LeafName::Parse(std::string_view shard_name, std::string_view file_name) {
  if (!IsShardName(shard_name)) return std::nullopt;
  const std::optional<std::string> bytes =
      FromHex(std::string(shard_name).append(file_name.substr(0, kFileDigits)));
  const std::optional<Digest> parsed = Digest::From(bytes.value_or(""));
  if (!parsed) return std::nullopt;
  return LeafName{.digest = *parsed, .suffix = std::string(file_name.substr(kFileDigits))};
}

Status LeafName::Validate() const {
  constexpr std::string_view kForbidden("/\0", 2);
  if (suffix.size() > kMaxSuffixBytes || suffix.find_first_of(kForbidden) != std::string::npos) {
    return Fail(Failure::kBadInput, "a leaf's suffix must fit in one file name");
  }
  return Ok();
}

std::string LeafName::ShardName() const { return ToHex(digest.view().substr(0, 1)); }

std::string LeafName::FileName() const { return ToHex(digest.view().substr(1)) + suffix; }

bool IsShardName(std::string_view name) {
  return name.size() == kShardDigits && FromHex(name).has_value();
}

}  // namespace cipherfs
