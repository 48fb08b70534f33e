#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

// Named states of the tree. A snapshot never changes, and keeps its versions though they are
// retired; only purging takes something out of it. Each change is durable when it returns.
namespace cipherfs {

class Vault;

// Saves the files that are being written first. The name must be fit for a file and not in use;
// without one, it is the time in UTC.
StatusOr<SnapshotInfo> CreateSnapshot(Vault& vault, std::optional<std::string_view> name);
// Oldest first.
StatusOr<std::vector<SnapshotInfo>> ListSnapshots(Vault& vault);
// Both give ENOENT for an unknown name.
StatusOr<SnapshotInfo> FindSnapshot(Vault& vault, std::string_view name);
Status DeleteSnapshot(Vault& vault, std::string_view name);

}  // namespace cipherfs
