#pragma once

#include <cstddef>
#include <string_view>

#include "vault/paths/listing.h"

// What can be undeleted, with its last attributes: depth first, and paged as other listings are.
namespace cipherfs {

// `key` and all beneath it. ENOENT if it never existed.
StatusOr<KeyPage> ListDeletedKey(Vault& vault, std::string_view key, size_t limit,
                                 std::string_view token = {});
StatusOr<KeyPage> ListDeletedPrefix(Vault& vault, std::string_view prefix, size_t limit,
                                    std::string_view token = {});

}  // namespace cipherfs
