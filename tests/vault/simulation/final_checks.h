#pragma once

#include <set>
#include <span>

#include "storage/base/status.h"
#include "storage/crypto/sha256.h"
#include "tests/vault/simulation/writes.h"

namespace cipherfs {

class Vault;

// For vaults that have exchanged everything. Fails unless each of them
//
//   shows the tree that MergeNaively makes of the records, with the same attributes as the others;
//   can read every unretired write that a remaining device was promised or that is in the records,
//   and shows it unless superseded;
//   can read every file of every snapshot;
//   holds all content if it is Full, and else what is pinned and no more cache than allowed;
//   reports that it lacks nothing and is safe to remove;
//   passes CheckVault.
Status CheckConvergence(std::span<Vault* const> vaults, const Writes& writes);

// After a thorough collection has run its course: the store holds just the packs that records name,
// no unit in them is needless, and no device has the file of any other that was ever recorded.
Status CheckNoGarbage(std::span<Vault* const> vaults, const std::set<Digest>& stored);

}  // namespace cipherfs
