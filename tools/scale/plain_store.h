#pragma once

#include <cstdint>

#include "storage/stores/open_store.h"
#include "tools/scale/disk_use.h"

// A store, used with no vault.

namespace cipherfs::scale {

// Adds the user's credentials, if the store is in S3.
StatusOr<StoreOptions> WithCredentials(const StoreUrl& url, StoreOptions options);

StatusOr<uint64_t> CountStoreBytes(const StoreUrl& url);
// Bytes a second, to read up to 256 MiB of its objects one after the other.
StatusOr<double> MeasureLink(const StoreUrl& url);
Status EmptyStore(const StoreUrl& url);

// The yardsticks for syncing packs. For a directory they are a copy and a sync. For S3 they are
// plain requests, four at a time.
Status CopyToStore(const Path& from, const StoreUrl& store);
Status CopyFromStore(const StoreUrl& store, const Path& to);

}  // namespace cipherfs::scale
