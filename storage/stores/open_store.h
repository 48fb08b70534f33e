#pragma once

#include <memory>

#include "storage/stores/store.h"
#include "storage/stores/store_options.h"
#include "storage/stores/store_url.h"

namespace cipherfs {

// Touches neither the network nor the disk, and so cannot fail: the store's calls report whatever
// is wrong, missing credentials included.
std::unique_ptr<Store> OpenStore(const StoreUrl& url, const StoreOptions& options);

}  // namespace cipherfs
