#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class Vault;

inline constexpr size_t kMaxKeyBytes = kMiB;

// A key's names; none for the root. Repeated and trailing slashes and "." count for nothing, as in
// a shell. A leading slash, "..", and a name that is too long are Failure::kBadInput.
StatusOr<std::vector<std::string_view>> SplitKey(std::string_view key);

// The one spelling of a key.
std::string JoinKey(std::span<const std::string_view> names);
// The key of `name` in the directory `key`, which is empty for the root.
std::string KeyBeneath(std::string key, std::string_view name);

// ENOENT or ENOTDIR, naming the key, if there is nothing at the end of `names`.
StatusOr<Attributes> FindKey(Vault& vault, std::span<const std::string_view> names);

}  // namespace cipherfs
