#pragma once

#include <absl/functional/function_ref.h>

#include <optional>

#include "vault/ledger/catalog.h"

namespace cipherfs {

// By their Locators. Holds no lock while it calls `visit`.
Status ForEachPack(Catalog& catalog, absl::FunctionRef<Status(const pb::Record&)> visit);
// Empty if the pack is not recorded.
StatusOr<std::optional<pb::Locator>> FindLocator(Catalog& catalog, const Digest& pack);

}  // namespace cipherfs
