#include "vault/sync/store_opener.h"

#include <utility>

#include "storage/stores/open_store.h"
#include "vault/engine.h"
#include "vault/members/membership.h"

namespace cipherfs {

PeerIdentity PeerIdentityOf(Engine& engine, PeerEnd end) {
  const bool is_server = end == PeerEnd::kServer;
  return {&engine.directory().identity().signing, [&engine, is_server](const VerifyingKey& key) {
            const auto membership = engine.directory().membership();
            // One that is joining knows nobody yet, and takes only member objects, which prove
            // themselves.
            if (membership->own() == nullptr) return !is_server;
            return membership->RoleOf(key).has_value() && !(is_server && membership->is_revoked());
          }};
}

std::unique_ptr<Store> StoreOpener::Open(const StoreUrl& url) {
  StoreOptions options{.writer_id = engine_.device_tag(),
                       .peer = PeerIdentityOf(engine_, PeerEnd::kClient)};
  if (engine_.options().open_store) return engine_.options().open_store(url, options);
  if (url.kind == StoreUrl::Kind::kS3) {
    const MutexLock lock(mutex_);
    const std::string key = url.ToText();
    const auto& known =
        trial_credentials_.contains(key) ? trial_credentials_ : accepted_credentials_;
    options.credentials = known.contains(key) ? known.at(key) : LoadS3Credentials();
  }
  return OpenStore(url, options);
}

Status StoreOpener::TryCredentials(const StoreUrl& url, const NewCredentials& credentials,
                                   absl::FunctionRef<Status()> use_store) {
  if (!credentials || url.kind != StoreUrl::Kind::kS3) return use_store();
  const std::string key = url.ToText();
  {
    const MutexLock lock(mutex_);
    trial_credentials_.insert_or_assign(key, *credentials);
  }
  Status status = use_store();
  const MutexLock lock(mutex_);
  trial_credentials_.erase(key);
  if (FailureOf(status) != Failure::kUnreachable && !absl::IsCancelled(status))
    accepted_credentials_.insert_or_assign(key, *credentials);
  return status;
}

}  // namespace cipherfs
