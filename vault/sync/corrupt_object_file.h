#pragma once

#include <set>
#include <string>

#include "storage/base/mutex.h"
#include "storage/disk/anchored_directory.h"
#include "storage/stores/store_url.h"
#include "vault/sync/remote.h"

namespace cipherfs {

// Persists the corruption marks of one store's Holdings, as a file of digests in the vault
// directory. Without it, the next process would trust the store's listing again. Thread-safe.
class CorruptObjectFile {
 public:
  // Loads the saved marks into `holdings`.
  CorruptObjectFile(const AnchoredDirectory& directory, const StoreUrl& store, Holdings& holdings);

  // Writes only if the marks have changed.
  Status Save() CFS_EXCLUDES(mutex_);

 private:
  const AnchoredDirectory& directory_;
  const std::string name_;
  const Holdings& holdings_;
  Mutex mutex_;  // Held during I/O.
  std::set<Digest> saved_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
