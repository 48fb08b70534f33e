#pragma once

#include <string_view>

#include "storage/base/status.h"
#include "vault/tree/records.pb.h"

namespace cipherfs {

// ENAMETOOLONG or EINVAL unless `name` can be an entry of a directory.
Status CheckName(std::string_view name);

// Whether a record obeys the limits that the rest of the tree relies on. They are part of the
// format.
bool IsWellFormed(const pb::Record& record);

}  // namespace cipherfs
