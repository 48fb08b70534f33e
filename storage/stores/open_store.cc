#include "storage/stores/open_store.h"

#include "storage/stores/directory_store.h"
#include "storage/stores/peer_store.h"
#include "storage/stores/s3_store.h"

namespace cipherfs {

std::unique_ptr<Store> OpenStore(const StoreUrl& url, const StoreOptions& options) {
  if (url.kind == StoreUrl::Kind::kS3) return std::make_unique<S3Store>(url, options);
  if (url.kind == StoreUrl::Kind::kPeer) return std::make_unique<PeerStore>(url, options);
  return std::make_unique<DirectoryStore>(url, options);
}

}  // namespace cipherfs
