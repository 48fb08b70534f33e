#pragma once

#include "vault/content/content_store.h"
#include "vault/tree/records.pb.h"
#include "vault/types.h"

namespace cipherfs {

// Returns whether `first` and `second` hold the same bytes, whatever their extents and holes. A
// unit that is not on this device is compared through its SHA-256 if the other content is here.
// Fails if that does not suffice and `if_absent` forbids fetching, or if a read fails.
// The caller must keep garbage collection from running.
StatusOr<bool> CompareContents(ContentStore& store, const pb::Content& first,
                               const pb::Content& second, IfAbsent if_absent,
                               const ProgressSink& progress);

}  // namespace cipherfs
