#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vault/settings/settings.h"
#include "vault/sync/sync.h"

namespace cipherfs {

// What a Partial device keeps. It holds the whole index, what is pinned, what no store has yet, and
// a cache of the rest. `config` makes a device Partial or Full.

// Reading it gives "1" if all of a regular file's content is on this device, and else "0". It is
// never listed, so that programs do not copy it.
inline constexpr std::string_view kLocalXattr = "user.cipherfs.local";

// For CreateOptions.
void AddPartialSettings(std::optional<uint64_t> cache_bytes, SettingsMap& settings);

// Keeps the file or tree at `key`, and all that comes to be in it. The next sync fetches it.
Status Pin(Vault& vault, std::string_view key);
// Takes away the pins at and beneath `key`, and returns how many. Fails if one above covers it.
StatusOr<size_t> Unpin(Vault& vault, std::string_view key);
// By the keys that they have now.
StatusOr<std::vector<std::string>> ListPins(Vault& vault);

struct Evicted {
  uint64_t freed_bytes = 0;
  // Of the content at the key, what stays.
  uint64_t pinned_bytes = 0;  // It is pinned, or shares a pack with something that is.
  uint64_t unpublished_bytes = 0;
};
// Drops what the cache has of the file or tree at `key`. Sync first, for what has yet to enter it.
StatusOr<Evicted> Evict(Vault& vault, std::string_view key);

// Whether a regular file, as last saved, can be read with no store. Uses none.
StatusOr<bool> IsLocal(Vault& vault, NodeId file, const Moment& at = {});

}  // namespace cipherfs
