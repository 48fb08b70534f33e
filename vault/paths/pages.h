#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"

// What all paged listings share.
namespace cipherfs {

inline constexpr size_t kMaxPageEntries = 1024;

Status CheckPageLimit(size_t limit);

// A token is URL-safe text that does not look like an option. It carries positions, which are
// given with slashes between them. The empty token has none.
std::string MakePageToken(std::string_view positions);
StatusOr<std::vector<std::string>> ParsePageToken(std::string_view token);
Status BadPageToken();

}  // namespace cipherfs
