#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

std::string Render(const rpc::Entry& copy, std::optional<JsonPage>& json) {
  if (!json) return EscapeForTerminal(copy.key()) + "\n";
  return json->Entry(JsonObject()
                         .Text("key", copy.key())
                         .Text("conflicts_with", copy.lost_key())
                         .Count("size", copy.size())
                         .Integer("mtime_ms", ToMilliseconds(FromRpc(copy.mtime())))
                         .Text("file_id", copy.file_id())
                         .Text("version_id", UnlessEmpty(copy.version_id())));
}

Status Conflicts(const Arguments& arguments) {
  std::optional<JsonPage> json;
  if (arguments.Has("--json")) json.emplace();
  return WithService(arguments, Access::kRead, [&](Service& service) -> Status {
    rpc::Request request;
    rpc::ListConflicts& list = *request.mutable_list_conflicts();
    bool found = false;
    do {
      CFS_ASSIGN_OR_RETURN(const rpc::Response response, service.Call(request, {}));
      std::string text;
      for (const rpc::Entry& copy : response.page().entries()) text += Render(copy, json);
      found |= !text.empty();
      CFS_RETURN_IF_ERROR(Print(text));
      list.set_after(response.page().next());
    } while (!list.after().empty());
    if (json) return Print(json->End(std::nullopt));
    if (found) Tell("To resolve one, remove the copy, or rename it: over the original, or aside.");
    return Ok();
  });
}

}  // namespace

Command ConflictsCommand() {
  return {.name = "conflicts",
          .summary = "List the copies kept of changes that clashed",
          .parameters = WithPasswordOptions({VaultOperand(), JsonOption()}),
          .run = Conflicts,
          .example = "~/Vault"};
}

}  // namespace cipherfs
