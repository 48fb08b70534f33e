#include "vault/sync/sync.h"

#include <cerrno>

#include "vault/engine.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {

StatusOr<SyncSummary> SyncVault(Vault& vault, const SyncOptions& options) {
  if (const UnlockedVault& directory = vault.engine().directory(); directory.is_read_only())
    return PosixError(
        EROFS, "cannot sync " + directory.directory().path() + "; copy it to a writable disk");
  return vault.engine().synchronizer().Run(options);
}

std::vector<StoreState> ListStores(Vault& vault) { return vault.engine().synchronizer().Stores(); }

StatusOr<SyncStatus> GetSyncStatus(Vault& vault) {
  return vault.engine().synchronizer().GetStatus();
}

Status AddStore(Vault& vault, const StoreUrl& url, const NewCredentials& credentials) {
  return vault.engine().synchronizer().AddStore(url, credentials);
}

Status RemoveStore(Vault& vault, const StoreUrl& url, bool force) {
  return vault.engine().synchronizer().RemoveStore(url, force);
}

}  // namespace cipherfs
