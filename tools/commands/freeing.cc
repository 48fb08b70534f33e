// retire, purge and gc.

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <optional>
#include <string>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "vault/text/quantities.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

StatusOr<uint64_t> CountOf(const Arguments& arguments, const std::string& option) {
  uint64_t count = 0;
  if (absl::SimpleAtoi(arguments[option], &count)) return count;
  return Fail(Failure::kBadInput, option + " is '" + arguments[option] + "'; give a whole number");
}

StatusOr<std::chrono::seconds> ParseKeepWithin(const std::string& text) {
  CFS_ASSIGN_OR_RETURN(const std::chrono::seconds span, ParseDuration(text));
  // Backup programs write months so, and taking them for minutes would cost the whole history.
  const std::string lower = absl::AsciiStrToLower(text);
  const size_t m = lower.find('m');
  if (m == std::string::npos || lower.substr(m).starts_with("mi") || lower.find('h') < m)
    return span;
  return Fail(Failure::kBadInput, "the 'm' in --keep-within " + text +
                                      " could mean minutes or months; write 30min or 180d");
}

StatusOr<rpc::Request> MakeRetireRequest(const Arguments& arguments) {
  rpc::Retention retention;
  retention.set_key(arguments.Find("KEY").value_or(""));
  retention.set_deleted(arguments.Has("--deleted"));
  if (arguments.Has("--keep-last")) {
    CFS_ASSIGN_OR_RETURN(const uint64_t count, CountOf(arguments, "--keep-last"));
    retention.set_keep_last(count);
  }
  if (arguments.Has("--keep-daily")) {
    CFS_ASSIGN_OR_RETURN(const uint64_t count, CountOf(arguments, "--keep-daily"));
    retention.set_keep_daily(count);
  }
  if (const std::optional<std::string> text = arguments.Find("--keep-within")) {
    CFS_ASSIGN_OR_RETURN(const std::chrono::seconds span, ParseKeepWithin(*text));
    retention.set_keep_within_seconds(span.count());
  }
  const bool has_rule = !AsOptions(retention).empty();
  if (!has_rule && arguments.Has("KEY")) {
    return Fail(Failure::kBadInput,
                "say what to retire with --keep-last, --keep-within, --keep-daily or --deleted");
  }
  rpc::Request request;
  rpc::Retire& retire = *request.mutable_retire();
  retire.set_save(arguments.Has("--save"));
  retire.set_dry_run(arguments.Has("--dry-run"));
  if (has_rule || retire.save()) *retire.mutable_retention() = retention;
  return request;
}

Status RetireVersions(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Request request, MakeRetireRequest(arguments));
  const rpc::Retire& retire = request.retire();
  const bool json = arguments.Has("--json");
  JsonPage page;
  const auto show = [&](const rpc::Event& event) {
    const rpc::Retired& path = event.retired();
    if (json) {
      return Print(page.Entry(JsonObject()
                                  .Text("key", path.key())
                                  .Count("versions", path.versions())
                                  .Count("bytes", path.bytes())));
    }
    return Print(absl::StrFormat("%14s  %10s  %s\n", FormatCount(path.versions(), "version"),
                                 FormatSize(path.bytes()), EscapeForTerminal(path.key())));
  };
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, retire.dry_run() ? Access::kRead : Access::kWrite,
                                 request, "paths", show));

  const rpc::Retired& total = response.retired();
  if (retire.save() && !retire.dry_run()) {
    const std::string options = AsOptions(retire.retention());
    Tell(options.empty() ? "There is no standing policy now: everything is kept."
                         : "A mount will keep retiring by '" + options + "', and free the space.");
  }
  if (json) {
    return Print(
        page.End(std::nullopt,
                 JsonObject().Count("versions", total.versions()).Count("bytes", total.bytes())));
  }
  const std::string amount =
      FormatCount(total.versions(), "version") + " of " + FormatSize(total.bytes());
  if (retire.dry_run()) return Print("Would retire " + amount + ".\n");
  return Print("Retired " + amount +
               (total.versions() > 0 ? "; 'cipherfs gc' frees the space.\n" : ".\n"));
}

Status RequireNoDamage(const rpc::Collected& collected) {
  if (collected.damaged_packs() == 0) return Ok();
  return Damage(FormatCount(collected.damaged_packs(), "damaged pack") +
                " could not be rewritten; 'cipherfs check --read-data' names the files");
}

std::string AsSentence(const rpc::Pending& pending) {
  return pending.devices().empty() ? "" : EscapeForTerminal(DescribePending(pending)) + ".\n";
}

Status Gc(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_collect()->set_thorough(arguments.Has("--thorough"));
  request.mutable_collect()->set_forgets_copies(arguments.Has("--forget-copies"));
  AddCredentials(*request.mutable_collect());
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, Access::kWrite, request, "steps"));
  const rpc::Collected& done = response.collected();
  CFS_RETURN_IF_ERROR(Print(
      arguments.Has("--json")
          ? AddPending(done.pending(), JsonObject().Count("freed_bytes", done.freed_bytes()))
                    .Count("removed_packs", done.removed_packs())
                    .Count("written_packs", done.written_packs())
                    .ToString() +
                "\n"
          : absl::StrFormat("Freed %s: removed %s and wrote %d.\n", FormatSize(done.freed_bytes()),
                            FormatCount(done.removed_packs(), "pack"), done.written_packs()) +
                AsSentence(done.pending())));
  if (!arguments.Has("--json") && done.freed_bytes() + done.pending().bytes() == 0)
    Tell("Deleted and overwritten files keep their space until you run 'cipherfs retire'.");
  return RequireNoDamage(done);
}

Status PurgeKey(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_purge()->set_key(arguments["KEY"]);
  AddCredentials(*request.mutable_purge());
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, Access::kPrivileged, request, "steps"));
  const rpc::Purged& done = response.purged();
  const uint64_t freed = done.collected().freed_bytes();
  if (arguments.Has("--json")) {
    CFS_RETURN_IF_ERROR(Print(
        AddPending(done.collected().pending(), JsonObject().Count("versions", done.versions()))
            .Count("freed_bytes", freed)
            .Count("remaining_bytes", done.remaining_bytes())
            .Texts("shared_with", {done.sharers().begin(), done.sharers().end()})
            .Texts("lost_history", {done.lost_history().begin(), done.lost_history().end()})
            .Boolean("is_open", done.is_open())
            .ToString() +
        "\n"));
    return RequireNoDamage(done.collected());
  }
  std::string text = "Purged " + FormatCount(done.versions(), "version") + " and freed " +
                     FormatSize(freed) +
                     ". Names, sizes and attributes stay in the encrypted log.\n";
  text += AsSentence(done.collected().pending());
  if (!done.lost_history().empty())
    text += "These files once had that name, and have lost earlier versions:\n";
  for (const std::string& key : done.lost_history())
    text.append("  ").append(EscapeForTerminal(key)).append("\n");
  if (!done.sharers().empty())
    text +=
        "Some content remains in these files, which once had a name there or have equal data:\n";
  for (const std::string& key : done.sharers())
    text.append("  ").append(EscapeForTerminal(key)).append("\n");
  if (done.is_open()) text += "Some of it was in use and remains; close it, then purge again.\n";
  CFS_RETURN_IF_ERROR(Print(text));
  return RequireNoDamage(done.collected());
}

}  // namespace

Command RetireCommand() {
  return {
      .name = "retire",
      .summary = "Take old versions out of history, so that gc can free them",
      .parameters = WithPasswordOptions({
          VaultOperand(),
          {"KEY", "", "Only this file or tree"},
          {"--keep-last", "N", "Keep the newest N versions of each path"},
          {"--keep-within", "DURATION", "Keep all that were current this recently, such as 30d"},
          {"--keep-daily", "N", "Keep each path's last version of its latest N days"},
          {"--deleted", "", "Also retire deleted files, but for what --keep-within keeps"},
          {"--save", "", "Make this the standing policy; with no rule, end that"},
          {"--dry-run", "", "List what would be retired, and change nothing"},
          JsonOption(),
      }),
      .run = RetireVersions,
      .example = "~/Vault --keep-within 30d --keep-daily 90 --deleted --save",
      .guesses = {"forget"}};
}

Command GcCommand() {
  return {.name = "gc",
          .summary = "Free the space of retired versions",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"--thorough", "", "Rewrite a pack however little that frees"},
              {"--forget-copies", "", "Stop waiting for copies of a vault directory that are gone"},
              JsonOption(),
          }),
          .run = Gc,
          .example = "~/Vault",
          .guesses = {"prune"}};
}

Command PurgeCommand() {
  return {.name = "purge",
          .summary = "Erase a file or tree for good, from history and snapshots too",
          .parameters = WithPasswordOptions({VaultOperand(), KeyOperand(), JsonOption()}),
          .run = PurgeKey,
          .example = "~/Vault keys/leaked.pem"};
}

}  // namespace cipherfs
