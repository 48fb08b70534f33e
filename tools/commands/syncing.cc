// store, peer and sync.

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

Status ListStores(const Arguments& arguments, bool peers) {
  rpc::Request request;
  request.mutable_change_stores();
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, CallVault(arguments, Access::kRead, request));
  const bool json = arguments.Has("--json");
  JsonPage page;
  std::string text;
  for (const rpc::Stores::One& store : response.stores().all()) {
    CFS_ASSIGN_OR_RETURN(const StoreUrl url, StoreUrl::FromText(store.url()));
    if ((url.kind == StoreUrl::Kind::kPeer) != peers) continue;
    const std::string& name = peers ? url.endpoint : store.url();
    if (json) {
      text += page.Entry(JsonObject()
                             .Text(peers ? "address" : "url", name)
                             .Text("problem", UnlessEmpty(store.problem())));
    } else {
      text.append(EscapeForTerminal(name)).append("\n");
    }
  }
  return Print(json ? text + page.End(std::nullopt) : text);
}

Status AddStore(const Arguments& arguments, const StoreUrl& store) {
  CFS_RETURN_IF_ERROR(CheckStoreIsApart(store, arguments["VAULT"]));
  rpc::Request request;
  request.mutable_change_stores()->set_add(store.ToText());
  if (store.kind == StoreUrl::Kind::kS3) {
    CFS_ASSIGN_OR_RETURN(*request.mutable_change_stores()->mutable_credentials(),
                         LoadCredentials());
  }
  CFS_RETURN_IF_ERROR(CallVault(arguments, Access::kWrite, request).status());
  Tell("Added " + store.ToText() + ". A mount keeps it in step, and so does 'cipherfs sync'.");
  return Ok();
}

Status RemoveStore(const Arguments& arguments, const StoreUrl& store) {
  rpc::Request request;
  request.mutable_change_stores()->set_remove(store.ToText());
  request.mutable_change_stores()->set_force(arguments.Has("--force"));
  CFS_RETURN_IF_ERROR(CallVault(arguments, Access::kWrite, request).status());
  Tell("This device no longer uses " + store.ToText() + ". Nothing in it was deleted.");
  return Ok();
}

Status ChangeStores(const Arguments& arguments) {
  const std::string& action = arguments["ACTION"];
  CFS_ASSIGN_OR_RETURN(const std::optional<StoreUrl> store, FindStore(arguments, "URL"));
  if (action == "list" && !store) return ListStores(arguments, false);
  if (action == "add" && store) return AddStore(arguments, *store);
  if (action == "remove" && store) return RemoveStore(arguments, *store);
  return Fail(Failure::kBadInput,
              "write 'store add VAULT URL', 'store list VAULT' or 'store remove VAULT URL'");
}

Status ChangePeers(const Arguments& arguments) {
  const std::string& action = arguments["ACTION"];
  if (action == "list" && !arguments.Has("ADDRESS")) return ListStores(arguments, true);
  if ((action != "add" && action != "remove") || !arguments.Has("ADDRESS")) {
    return Fail(
        Failure::kBadInput,
        "write 'peer add VAULT HOST:PORT', 'peer list VAULT' or 'peer remove VAULT HOST:PORT'");
  }
  CFS_ASSIGN_OR_RETURN(const StoreUrl peer, StoreUrl::FromPeerAddress(arguments["ADDRESS"]));
  return action == "add" ? AddStore(arguments, peer) : RemoveStore(arguments, peer);
}

Status Sync(const Arguments& arguments) {
  rpc::Request request =
      SyncRequest(arguments.Has("--index-only") ? rpc::Sync::INDEX : rpc::Sync::EVERYTHING);
  request.mutable_sync()->set_resends(arguments.Has("--resend"));
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, CallVault(arguments, Access::kWrite, request));
  const rpc::Synced& done = response.synced();
  if (!arguments.Has("--json")) {
    return Print("Sent " + FormatSize(done.sent_bytes()) + " and fetched " +
                 FormatSize(done.fetched_bytes()) + ".\n");
  }
  return Print(JsonObject()
                   .Count("sent_bytes", done.sent_bytes())
                   .Count("fetched_bytes", done.fetched_bytes())
                   .ToString() +
               "\n");
}

}  // namespace

Command StoreCommand() {
  return {.name = "store",
          .summary = "Add, list or remove the places that this device syncs through",
          .parameters = WithPasswordOptions(WithS3Options({
              ActionOperand({"add", "list", "remove"}),
              VaultOperand(),
              {"URL", "", "A directory, or s3://BUCKET/PREFIX"},
              {"--force", "", "Remove it even if it has something that this device lacks"},
              JsonOption(),
          })),
          .run = ChangeStores,
          .example = "add ~/Vault s3://backups/vault --region eu-west-1"};
}

Command PeerCommand() {
  return {.name = "peer",
          .summary = "Add, list or remove the devices that this one syncs with directly",
          .parameters = WithPasswordOptions({
              ActionOperand({"add", "list", "remove"}),
              VaultOperand(),
              {"ADDRESS", "", "HOST:PORT of a device that was mounted with --listen"},
              {"--force", "", "Remove it even if it has something that this device lacks"},
              JsonOption(),
          }),
          .run = ChangePeers,
          .example = "add ~/Vault desktop.local:7420"};
}

Command SyncCommand() {
  return {.name = "sync",
          .summary = "Publish to the stores and fetch from them, until nothing is left",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"--index-only", "", "Fetch names and versions, but no content"},
              {"--resend", "", "Send everything again, to mend objects damaged in a store"},
              JsonOption(),
          }),
          .run = Sync,
          .example = "~/Vault"};
}

}  // namespace cipherfs
