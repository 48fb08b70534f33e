#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/stores/store.h"
#include "storage/stores/store_url.h"
#include "tools/cli/command.h"
#include "tools/service/service.pb.h"

// Pieces shared by the commands that name or use a store.
namespace cipherfs {

// `parameters`, then --endpoint and --region.
std::vector<Parameter> WithS3Options(std::vector<Parameter> parameters);
// The store that `parameter` and those two options name.
StatusOr<std::optional<StoreUrl>> FindStore(const Arguments& arguments,
                                            const std::string& parameter);

// Refuses a directory that is in the vault's or holds it, or is in a mounted vault.
Status CheckStoreIsApart(const StoreUrl& store, const std::string& vault);

// With this process's credentials.
StatusOr<std::unique_ptr<Store>> OpenWithoutVault(const StoreUrl& store);
StatusOr<rpc::Credentials> LoadCredentials();
// Has a request carry this process's credentials, if it has any.
template <class Request>
void AddCredentials(Request& request) {
  if (const StatusOr<rpc::Credentials> found = LoadCredentials(); found.ok())
    *request.mutable_credentials() = *found;
}
rpc::Request SyncRequest(rpc::Sync::Scope scope);

}  // namespace cipherfs
