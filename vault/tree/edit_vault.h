#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "vault/tree/transaction.h"

// Records about the vault as a whole. Each function that takes a transaction commits.
namespace cipherfs {

// Of everything applied so far. The name must be valid and free.
StatusOr<SnapshotInfo> AddSnapshot(Transaction& transaction, std::string_view name);
Status EndSnapshot(Transaction& transaction, SnapshotId snapshot);

// Empty if it was never set.
StatusOr<std::optional<std::string>> SettingOf(const Tree& tree, std::string_view name);
Status ChangeSetting(Transaction& transaction, std::string_view name, std::string_view value);

}  // namespace cipherfs
