#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <memory>
#include <string>

#include "storage/base/mutex.h"
#include "storage/stores/store.h"
#include "storage/stores/store_options.h"
#include "vault/sync/sync.h"

namespace cipherfs {

class Engine;

// This device's key, and whom it trusts, at one end of a connection between devices.
enum class PeerEnd : uint8_t { kClient, kServer };
PeerIdentity PeerIdentityOf(Engine& engine, PeerEnd end);

// Opens stores and peers as this device, with the credentials of now. Thread-safe.
class StoreOpener {
 public:
  explicit StoreOpener(Engine& engine) : engine_(engine) {}

  std::unique_ptr<Store> Open(const StoreUrl& url) CFS_EXCLUDES(mutex_);
  // Runs `use_store`, during which Open uses `credentials` for `url`. They stay in use unless that
  // store turns out unreachable or the call is cancelled. Stores that are open keep theirs.
  Status TryCredentials(const StoreUrl& url, const NewCredentials& credentials,
                        absl::FunctionRef<Status()> use_store) CFS_EXCLUDES(mutex_);

 private:
  Engine& engine_;
  Mutex mutex_;
  // Both by the store's URL.
  std::map<std::string, S3Credentials> trial_credentials_ CFS_GUARDED_BY(mutex_);
  std::map<std::string, S3Credentials> accepted_credentials_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
