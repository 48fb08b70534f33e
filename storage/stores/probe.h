#pragma once

#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/stores/store.h"

namespace cipherfs {

// Tries everything that a store must offer on one small object beneath probe/, which it removes
// again. A kUnreachable failure says which step failed, and why.
Status ProbeStore(Store& store, Random& random, const StoreCall& call = {});

}  // namespace cipherfs
