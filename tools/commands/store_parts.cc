#include "tools/commands/store_parts.h"

#include "storage/stores/open_store.h"
#include "tools/commands/find_vault.h"
#include "tools/system/paths.h"

namespace cipherfs {

std::vector<Parameter> WithS3Options(std::vector<Parameter> parameters) {
  parameters.push_back({"--endpoint", "HOST[:PORT]", "An S3 server other than AWS"});
  parameters.push_back({"--region", "NAME", "The bucket's region (default: us-east-1)"});
  return parameters;
}

StatusOr<std::optional<StoreUrl>> FindStore(const Arguments& arguments,
                                            const std::string& parameter) {
  if (!arguments.Has(parameter)) {
    if (!arguments.Has("--endpoint") && !arguments.Has("--region")) return std::nullopt;
    return Fail(Failure::kBadInput, "--endpoint and --region describe a store; name one too");
  }
  CFS_ASSIGN_OR_RETURN(StoreUrl url, StoreUrl::FromUser(arguments[parameter],
                                                        arguments.Find("--endpoint").value_or(""),
                                                        arguments.Find("--region").value_or("")));
  return url;
}

Status CheckStoreIsApart(const StoreUrl& store, const std::string& vault) {
  if (store.kind != StoreUrl::Kind::kDirectory) return Ok();
  CFS_ASSIGN_OR_RETURN(const std::string typed, VaultDirectoryOf(vault));
  CFS_ASSIGN_OR_RETURN(const std::string directory, ResolvePath(typed));
  // By the text too, as neither need exist yet.
  const auto holds = [](const std::string& outer, const std::string& inner) {
    return (inner + "/").starts_with(outer + "/") || IsWithin(inner, outer);
  };
  if (holds(directory, store.path) || holds(store.path, directory)) {
    return Fail(Failure::kBadInput, "the store " + store.path + " and the vault " + directory +
                                        " need separate directories, neither inside the other");
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  for (const MountEntry& mount : mounts) {
    if (!IsWithin(store.path, mount.directory)) continue;
    return Fail(Failure::kBadInput, store.path + " is inside the mounted vault " + mount.source +
                                        "; choose a place outside it");
  }
  return Ok();
}

StatusOr<std::unique_ptr<Store>> OpenWithoutVault(const StoreUrl& store) {
  StoreOptions options;
  options.writer_id = "new";
  if (store.kind == StoreUrl::Kind::kS3) {
    CFS_ASSIGN_OR_RETURN(options.credentials, LoadS3Credentials());
  }
  return OpenStore(store, options);
}

StatusOr<rpc::Credentials> LoadCredentials() {
  CFS_ASSIGN_OR_RETURN(const S3Credentials found, LoadS3Credentials());
  rpc::Credentials credentials;
  credentials.set_access_key_id(found.access_key_id);
  credentials.set_secret_access_key(found.secret_access_key);
  credentials.set_session_token(found.session_token);
  return credentials;
}

rpc::Request SyncRequest(rpc::Sync::Scope scope) {
  rpc::Request request;
  request.mutable_sync()->set_scope(scope);
  AddCredentials(*request.mutable_sync());
  return request;
}

}  // namespace cipherfs
