#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/paths/pages.h"
#include "vault/types.h"

// Paged listings by key; see transfer.h for what a key is. A token is a position, in URL-safe
// text, and stays valid across changes and restarts. The first page takes an empty one.

namespace cipherfs {

class Vault;

struct KeyEntry {
  std::string key;
  Attributes attributes;
  std::optional<Timestamp> deleted = {};
};

struct KeyPage {
  std::vector<KeyEntry> entries;
  std::optional<std::string> next;  // Absent on the last page.
};

// The entries of the directory `key` (the root if empty), or the one entry that `key` names.
StatusOr<KeyPage> ListKey(Vault& vault, std::string_view key, size_t limit,
                          std::string_view token = {});

// Every key that starts with `prefix`, directories included: depth first, names in byte order.
StatusOr<KeyPage> ListPrefix(Vault& vault, std::string_view prefix, size_t limit,
                             std::string_view token = {});

}  // namespace cipherfs
