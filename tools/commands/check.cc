#include <absl/strings/str_format.h>

#include <optional>
#include <string>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

Status ShowProblem(const rpc::Problem& problem, std::optional<JsonPage>& json) {
  const auto key =
      problem.has_key() ? std::optional<std::string_view>(problem.key()) : std::nullopt;
  if (json) {
    return Print(json->Entry(JsonObject()
                                 .Text("key", key)
                                 .Text("problem", problem.description())
                                 .Boolean("repaired", problem.repaired())));
  }
  return Print(EscapeForTerminal((key ? problem.key() + ": " : "") + problem.description()) + "\n");
}

Status Check(const Arguments& arguments) {
  const bool repair = arguments.Has("--repair");
  if (arguments.Has("--give-up-lost") && !repair) {
    return Fail(Failure::kBadInput, "--give-up-lost is part of a repair; add --repair");
  }
  rpc::Request request;
  request.mutable_check()->set_read_data(arguments.Has("--read-data"));
  request.mutable_check()->set_repair(repair);
  AddCredentials(*request.mutable_check());
  request.mutable_check()->set_give_up_lost(arguments.Has("--give-up-lost"));
  std::optional<JsonPage> json;
  if (arguments.Has("--json")) json.emplace();
  CFS_ASSIGN_OR_RETURN(
      const rpc::Response response,
      CallVault(arguments, repair ? Access::kWrite : Access::kRead, request, {},
                [&](const rpc::Event& event) { return ShowProblem(event.problem(), json); }));

  const rpc::CheckSummary& summary = response.check_summary();
  CFS_RETURN_IF_ERROR(
      Print(json ? json->End(std::nullopt)
                 : absl::StrFormat("Checked %d packs and %d versions: %d problems, %d repaired.\n",
                                   summary.packs(), summary.versions(), summary.problems(),
                                   summary.repaired())));
  if (summary.absent_packs() > 0) {
    Tell("Not on this device, and so not checked: " + FormatCount(summary.absent_packs(), "pack") +
         ".");
  }
  if (summary.problems() == summary.repaired()) return Ok();
  return Damage(repair ? "some damage cannot be repaired here; copy the files of the vault's "
                         "directory that are named above back from a backup"
                       : "the vault is damaged; 'cipherfs check --repair' mends what it can");
}

}  // namespace

Command CheckCommand() {
  return {
      .name = "check",
      .summary = "Verify a vault, and name each damaged file",
      .parameters = WithPasswordOptions({
          VaultOperand(),
          {"--read-data", "", "Also read and hash all content"},
          {"--repair", "", "Mend this device and its stores from each other; rebuild the index"},
          {"--give-up-lost", "", "With --repair: stop waiting for segments lost in both copies"},
          JsonOption(),
      }),
      .run = Check,
      .example = "~/Vault --read-data"};
}

}  // namespace cipherfs
