#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/status_text.h"
#include "tools/output/console.h"
#include "tools/output/json.h"

namespace cipherfs {
namespace {

std::string AsJson(const rpc::Report& report) {
  const auto if_measured = [&](uint64_t bytes) {
    return report.has_history_bytes() ? std::optional(bytes) : std::nullopt;
  };
  std::vector<std::string> stores;
  std::vector<std::string> problems;
  for (const rpc::Stores::One& store : report.stores().all()) {
    stores.push_back(store.url());
    if (!store.problem().empty()) problems.push_back(store.problem());
  }
  return AddPending(report.pending(), JsonObject().Text("vault_id", report.vault_id()))
             .Text("device", report.device_name())
             .Text("mounted_at", UnlessEmpty(report.mounted_at()))
             .Count("files", report.files())
             .Count("directories", report.directories())
             .Count("live_bytes", report.live_bytes())
             .Count("history_bytes", if_measured(report.history_bytes()))
             .Count("reclaimable_bytes", if_measured(report.reclaimable_bytes()))
             .Count("stored_bytes", report.stored_bytes())
             .Count("available_bytes", report.available_bytes())
             .Text("mode", report.is_partial() ? "partial" : "full")
             .Count("local_bytes", report.local_bytes())
             .Count("cache_bytes", report.cache_bytes())
             .Count("pinned_bytes", report.pinned_bytes())
             .Texts("pins", {report.pins().begin(), report.pins().end()})
             .Count("unpublished_bytes", report.unpublished_bytes())
             .Count("missing_units", report.missing_units())
             .Count("missing_bytes", report.missing_bytes())
             .Count("awaited_segments", report.awaited_segments())
             .Texts("stores", stores)
             .Texts("store_problems", problems)
             .Count("devices", report.devices())
             .Text("role", UnlessEmpty(report.role()))
             .Boolean("revoked", report.is_revoked())
             .Count("late_records", report.late_records())
             .Texts("late_keys", {report.late_keys().begin(), report.late_keys().end()})
             .Boolean("safe_to_remove", report.safe_to_remove())
             .Count("snapshots", report.snapshots())
             .Text("retention", UnlessEmpty(AsOptions(report.retention())))
             .Count("conflicts", report.conflicts())
             .Texts("frontier", {report.frontier().begin(), report.frontier().end()})
             .Texts("damage", {report.damage().begin(), report.damage().end()})
             .Text("write_failure", UnlessEmpty(report.write_failure()))
             .Text("clock_warning", UnlessEmpty(report.clock_warning()))
             .Count("anchoring_failures", report.anchoring_failures())
             .Count("converged_writers", report.converged_writers())
             .Count("cache_invalidations", report.cache_invalidations())
             .ToString() +
         "\n";
}

Status ShowStatus(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_get_status()->set_measure(arguments.Has("--measure"));
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, Access::kRead, request, "versions"));
  return Print(arguments.Has("--json") ? AsJson(response.report())
                                       : DescribeVault(response.report()));
}

}  // namespace

Command StatusCommand() {
  return {.name = "status",
          .summary = "Show a vault's size and health",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"--measure", "", "Measure the history's space even if that takes long"},
              JsonOption(),
          }),
          .run = ShowStatus,
          .example = "~/Vault",
          .guesses = {"info"}};
}

}  // namespace cipherfs
