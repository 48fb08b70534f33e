#pragma once

#include <cstdint>

#include "tools/scale/findings.h"
#include "vault/vault.h"

namespace cipherfs::scale {

// What the devices do to bring one large file and two small ones through a store. `files` has, by
// key, what Import returned for each.

// Saves file `number` of the generator.
StatusOr<Json> Import(Vault& vault, const std::string& key, uint64_t number, uint64_t bytes);
// Of each file: the digest, size, mtime, head and ranges.
Status CheckImported(Vault& vault, const Json& files);
// Of each file, one in the middle and one at the end.
Status CheckRanges(Vault& vault, const Json& files);
// What the vault says is missing. Fails unless exactly that many units cannot be read.
StatusOr<Json> CheckMissing(Vault& vault, const Json& files);

enum class Stop : uint8_t { kNever, kCancel, kKill };
// Fetches content, and stops in that way once `durable_bytes` of it are on the disk.
StatusOr<Json> Fetch(Vault& vault, Stop stop, uint64_t durable_bytes);

// The yardstick for Import: the generator alone.
StatusOr<Json> Generate(uint64_t bytes);

}  // namespace cipherfs::scale
