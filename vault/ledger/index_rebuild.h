#pragma once

#include "vault/ledger/ledger.h"

namespace cipherfs {

// Builds a new index from the segments beside the one in use, and puts it in that one's place only
// if all went well. Records that a lost segment held, and the old index still does, are first
// sealed into new segments; returns how many. No checkpoint may run meanwhile.
StatusOr<uint64_t> RebuildIndex(const Ledger::Parts& parts);

// For a closed index that is too corrupt to open the vault with: renames it, so that opening builds
// a new one. It may hold the only copy of a lost segment's records.
Status SetIndexAside(const UnlockedVault& vault);
// RebuildIndex, salvaging from an index that was set aside, if there is one. That is then kept as
// "index.corrupt". Can be repeated after a failure or a crash.
Status SalvageOldIndex(const Ledger::Parts& parts);

}  // namespace cipherfs
