#include <string>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

Status Config(const Arguments& arguments) {
  rpc::Request request;
  rpc::Config& config = *request.mutable_config();
  if (arguments.Has("NAME")) config.set_name(arguments["NAME"]);
  if (arguments.Has("VALUE")) config.set_value(arguments["VALUE"]);
  CFS_ASSIGN_OR_RETURN(
      const rpc::Response response,
      CallVault(arguments, config.has_value() ? Access::kWrite : Access::kRead, request));

  JsonObject object;
  std::string text;
  for (const rpc::Settings::One& setting : response.settings().all()) {
    object.Text(setting.name(), setting.value());
    if (!config.has_name())
      text.append("# ").append(setting.meaning()).append("\n").append(setting.name()).append(" = ");
    text.append(EscapeForTerminal(setting.value())).append("\n");
  }
  if (arguments.Has("--json")) return Print(object.ToString() + "\n");
  return config.has_value() ? Ok() : Print(text);
}

}  // namespace

Command ConfigCommand() {
  return {.name = "config",
          .summary = "Show or change settings",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"NAME", "", "The setting (default: list them all)"},
              {"VALUE", "", "Its new value, or 'default'"},
              JsonOption(),
          }),
          .run = Config,
          .example = "~/Vault transient_names '*.tmp,.*.swp'"};
}

}  // namespace cipherfs
