#pragma once

#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/scale/disk_use.h"
#include "tools/scale/supervisor.h"
#include "vault/keys/password.h"
#include "vault/paths/transfer.h"
#include "vault/vault.h"

namespace cipherfs::scale {

Password SharedPassword();

struct DeviceOptions {
  // No store can be reached, so that whatever is read is known to be on the device.
  bool is_offline = false;
  // Gets a line for each object that is sent or fetched, in the order in which they begin.
  std::optional<Path> transfer_log = {};
  Clock* clock = &SystemClock();
};

using VaultWork = std::function<StatusOr<Json>(Vault&)>;

// Unlocks and opens a vault, does the work, and closes it.
StatusOr<Json> WithVault(const Path& directory, const DeviceOptions& options,
                         const VaultWork& work);
// WithVault, put off until a process is started for it.
Work OnDevice(const Path& directory, const DeviceOptions& options, const VaultWork& work);
// The same, for work with no result.
Work DoingOnDevice(const Path& directory, const DeviceOptions& options,
                   const std::function<Status(Vault&)>& work);

// Makes `directory` the first device of a new vault.
Status CreateDevice(const Path& directory);
// Makes `directory` an empty device that `admin` has approved, and which has yet to sync.
Status AddMember(Vault& admin, const Path& directory,
                 std::optional<uint64_t> partial_cache_bytes = {});
// The names, fingerprints and roles.
Json DescribeMembers(Vault& vault);
// Replaces `to`.
void CopyDevice(const Path& from, const Path& to);

StatusOr<Digest> DigestOf(FileHandle& file, ByteRange range = {});

}  // namespace cipherfs::scale
