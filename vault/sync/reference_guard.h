#pragma once

#include <span>

#include "vault/content/map_page.h"
#include "vault/types.h"

// A replica whose registration is not confirmed must hold whatever its new records reference,
// because no collection waits for it. Each function here returns at once on any other replica, and
// on one that holds every pack. Otherwise it fails with kUnreachable if no store can be reached.

namespace cipherfs {

class Engine;

// Fetches the packs that `extents` or the current content of `file` need.
Status PrepareReference(Engine& engine, std::span<const Extent> extents);
Status PrepareReference(Engine& engine, NodeId file);
// For an operation that may reference any version. It syncs, so no FUSE request may call it.
Status PrepareAnyReference(Engine& engine);

}  // namespace cipherfs
