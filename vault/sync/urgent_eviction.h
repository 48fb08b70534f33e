#pragma once

#include <memory>
#include <vector>

#include "vault/sync/store_link.h"

namespace cipherfs {

// For a Partial device whose disk is full: sends a few packs to every store that can be reached,
// and evicts them, with no wait for a round. Returns whether any went.
StatusOr<bool> SendAndEvictOldest(Engine& engine, std::vector<std::shared_ptr<StoreLink>> links);

}  // namespace cipherfs
