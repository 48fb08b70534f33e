#include <string>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

StatusOr<rpc::Snapshot::Action> ActionOf(const Arguments& arguments) {
  const std::string& action = arguments["ACTION"];
  const bool has_name = arguments.Has("NAME");
  if (action == "create") return rpc::Snapshot::CREATE;
  if (action == "list" && !has_name) return rpc::Snapshot::LIST;
  if (action == "delete" && has_name) return rpc::Snapshot::DELETE;
  return Fail(Failure::kBadInput,
              "write 'snapshot create VAULT [NAME]', 'snapshot list VAULT' or 'snapshot delete "
              "VAULT NAME'");
}

Status Snapshot(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Snapshot::Action action, ActionOf(arguments));
  rpc::Request request;
  request.mutable_snapshot()->set_action(action);
  if (arguments.Has("NAME")) request.mutable_snapshot()->set_name(arguments["NAME"]);
  const bool lists = action == rpc::Snapshot::LIST;
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, lists ? Access::kRead : Access::kWrite, request));

  const bool json = arguments.Has("--json");
  JsonPage page;
  std::string text;
  for (const rpc::Snapshots::One& snapshot : response.snapshots().all()) {
    const Timestamp time = FromRpc(snapshot.time());
    if (json) {
      text += page.Entry(
          JsonObject().Text("name", snapshot.name()).Integer("time_ms", ToMilliseconds(time)));
      continue;
    }
    if (lists) text.append(FormatExactTime(time)).append("  ");
    text.append(EscapeForTerminal(snapshot.name())).append("\n");
  }
  return Print(json ? text + page.End(std::nullopt) : text);
}

}  // namespace

Command SnapshotCommand() {
  return {.name = "snapshot",
          .summary = "Create, list or delete named states of the vault",
          .parameters = WithPasswordOptions({
              ActionOperand({"create", "list", "delete"}),
              VaultOperand(),
              {"NAME", "", "It shows as .cipherfs/snapshots/NAME (default: the time)"},
              JsonOption(),
          }),
          .run = Snapshot,
          .example = "create ~/Vault before-cleanup"};
}

}  // namespace cipherfs
