// pin, unpin and evict.

#include "tools/cli/password_source.h"
#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/parts.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

StatusOr<rpc::Kept> Call(const Arguments& arguments, rpc::Keep::Action action) {
  rpc::Request request;
  request.mutable_keep()->set_action(action);
  request.mutable_keep()->set_key(arguments["KEY"]);
  AddCredentials(*request.mutable_keep());
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, CallVault(arguments, Access::kWrite, request));
  return response.kept();
}

Status Pin(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Kept kept, Call(arguments, rpc::Keep::PIN));
  if (!kept.is_partial())
    Tell("This device keeps everything; the pin counts once it is made Partial.");
  return Ok();
}

Status Unpin(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Kept kept, Call(arguments, rpc::Keep::UNPIN));
  if (kept.removed_pins() == 0) Tell(arguments["KEY"] + " was not pinned.");
  return Ok();
}

Status Evict(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Kept kept, Call(arguments, rpc::Keep::EVICT));
  std::string text = "Freed " + FormatSize(kept.freed_bytes()) + ".\n";
  if (kept.pinned_bytes() > 0)
    text += FormatSize(kept.pinned_bytes()) +
            " stays, being pinned or stored with something that is.\n";
  if (arguments.Has("--json")) {
    text = JsonObject()
               .Count("freed_bytes", kept.freed_bytes())
               .Count("pinned_bytes", kept.pinned_bytes())
               .Count("unpublished_bytes", kept.unpublished_bytes())
               .ToString() +
           "\n";
  }
  CFS_RETURN_IF_ERROR(Print(text));
  if (kept.unpublished_bytes() == 0) return Ok();
  return Fail(Failure::kOther, FormatSize(kept.unpublished_bytes()) +
                                   " stays, as no store or Full peer is known to keep it");
}

}  // namespace

Command PinCommand() {
  return {.name = "pin",
          .summary = "Fetch a file or tree, and keep it on this Partial device",
          .parameters = WithPasswordOptions({VaultOperand(), KeyOperand()}),
          .run = Pin,
          .example = "~/Vault projects/thesis"};
}

Command UnpinCommand() {
  return {.name = "unpin",
          .summary = "Let a file or tree leave this device again",
          .parameters = WithPasswordOptions({VaultOperand(), KeyOperand()}),
          .run = Unpin,
          .example = "~/Vault projects/thesis"};
}

Command EvictCommand() {
  return {.name = "evict",
          .summary = "Free this device's copy of a file or tree that a store has",
          .parameters = WithPasswordOptions({VaultOperand(), KeyOperand(), JsonOption()}),
          .run = Evict,
          .example = "~/Vault videos"};
}

}  // namespace cipherfs
