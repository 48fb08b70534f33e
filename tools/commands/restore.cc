#include <cerrno>
#include <string>
#include <vector>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/system/process_setup.h"
#include "vault/text/times.h"

namespace cipherfs {
namespace {

StatusOr<rpc::Request> MakeRequest(const Arguments& arguments) {
  const int moments = (arguments.Has("--at") ? 1 : 0) + (arguments.Has("--snapshot") ? 1 : 0);
  if (moments + (arguments.Has("--version") ? 1 : 0) > 1) {
    return Fail(Failure::kBadInput, "give only one of --version, --at and --snapshot");
  }
  if (arguments.Has("--delete") && moments == 0) {
    return Fail(Failure::kBadInput, "--delete is for a tree, with --at or --snapshot");
  }
  if (arguments.Has("--all") && (moments > 0 || arguments.Has("--version"))) {
    return Fail(Failure::kBadInput, "--all cannot be combined with --version, --at or --snapshot");
  }
  rpc::Request request;
  rpc::Restore& restore = *request.mutable_restore();
  restore.set_key(arguments["KEY"]);
  restore.set_removes_extras(arguments.Has("--delete"));
  restore.set_includes_earlier_deletes(arguments.Has("--all"));
  restore.set_umask(CurrentUmask());
  if (arguments.Has("--to")) restore.set_to(arguments["--to"]);
  if (arguments.Has("--snapshot")) restore.set_snapshot(arguments["--snapshot"]);
  if (const std::optional<std::string> text = arguments.Find("--version")) {
    CFS_ASSIGN_OR_RETURN(const VersionId version, ParseVersionId(*text));
    restore.set_version_id(version.Hex());
  }
  if (const std::optional<std::string> text = arguments.Find("--at")) {
    CFS_ASSIGN_OR_RETURN(const TypedTime typed,
                         ParseTime(*text, SystemClock().Now(), absl::LocalTimeZone()));
    *restore.mutable_at() = ToRpc(typed.time);
  }
  return request;
}

using RestoreKeys = google::protobuf::RepeatedPtrField<std::string>;

std::vector<std::string> CopyKeys(const RestoreKeys& keys) { return {keys.begin(), keys.end()}; }

std::string FormatKeyList(uint64_t count, const RestoreKeys& keys, const std::string& reason,
                          const std::string& action = "Left out") {
  if (count == 0) return {};
  std::string text = action + " " + FormatCount(count, "name") + " " + reason + ":\n";
  for (const std::string& key : keys) text.append("  ").append(EscapeForTerminal(key)).append("\n");
  const uint64_t unlisted_count = count - static_cast<uint64_t>(keys.size());
  if (unlisted_count > 0) text += "  and " + std::to_string(unlisted_count) + " more\n";
  return text;
}

std::string FormatKeyLists(const rpc::Restored& done) {
  return FormatKeyList(done.deleted_earlier(), done.deleted_earlier_keys(),
                       "deleted earlier; restore them by key, or with --all") +
         FormatKeyList(done.temporary(), done.temporary_keys(),
                       "of lock files, outdated database logs or transient files") +
         FormatKeyList(done.superseded(), done.superseded_keys(),
                       "reused by a newer file; see 'history', and use --version") +
         FormatKeyList(done.retired(), done.retired_keys(), "whose versions were retired") +
         FormatKeyList(done.blocked(), done.blocked_keys(), "blocked by a directory") +
         FormatKeyList(done.removed_logs(), done.removed_logs_keys(),
                       "of a replaced SQLite database's logs, which stay in history", "Removed");
}

Status Describe(const rpc::Restored& done, bool removed_extras) {
  CFS_RETURN_IF_ERROR(Print(
      "Restored " + FormatCount(done.restored(), "name") +
      (done.unchanged() > 0 ? "; " + std::to_string(done.unchanged()) + " needed no change" : "") +
      ".\n" + FormatKeyLists(done)));
  if (done.restored() + done.unchanged() + done.retired() + done.blocked() + done.extras() +
          done.deleted_earlier() + done.temporary() + done.superseded() ==
      0) {
    Tell("Nothing there is deleted. --version, --at and --snapshot bring back an earlier state.");
  }
  if (done.extras() > 0) {
    Tell(removed_extras ? "Removed " + FormatCount(done.extras(), "newer name") + "."
                        : "Left " + FormatCount(done.extras(), "newer name") +
                              " in place; --delete would remove them.");
  }
  return Ok();
}

Status RestoreKey(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const rpc::Request request, MakeRequest(arguments));
  CFS_ASSIGN_OR_RETURN(const rpc::Response response,
                       CallVault(arguments, Access::kWrite, request, "names"));
  const rpc::Restored& done = response.restored();
  CFS_RETURN_IF_ERROR(
      arguments.Has("--json")
          ? Print(JsonObject()
                      .Count("restored", done.restored())
                      .Count("unchanged", done.unchanged())
                      .Count("extras", done.extras())
                      .Count("deleted_earlier", done.deleted_earlier())
                      .Count("retired", done.retired())
                      .Count("blocked", done.blocked())
                      .Count("temporary", done.temporary())
                      .Count("superseded", done.superseded())
                      .Count("removed_logs", done.removed_logs())
                      .Texts("superseded_keys", CopyKeys(done.superseded_keys()))
                      .Texts("removed_logs_keys", CopyKeys(done.removed_logs_keys()))
                      .Texts("deleted_earlier_keys", CopyKeys(done.deleted_earlier_keys()))
                      .Texts("temporary_keys", CopyKeys(done.temporary_keys()))
                      .Texts("retired_keys", CopyKeys(done.retired_keys()))
                      .Texts("blocked_keys", CopyKeys(done.blocked_keys()))
                      .ToString() +
                  "\n")
          : Describe(done, arguments.Has("--delete")));
  const RestoreKeys& keys = done.blocked() > 0 ? done.blocked_keys() : done.retired_keys();
  const std::string missed = FormatCount(done.blocked() + done.retired(), "name") +
                             " not restored" + (keys.empty() ? "" : ", such as " + keys[0]);
  if (done.blocked() > 0) {
    return Fail(Failure::kOther,
                missed + ": a directory is in the way; move it, or restore elsewhere with --to");
  }
  return done.retired() > 0 ? PosixError(ENOENT, missed + ": those versions were retired") : Ok();
}

}  // namespace

Command RestoreCommand() {
  return {
      .name = "restore",
      .summary = "Undelete a file or a tree, or bring back an earlier state of it",
      .parameters = WithPasswordOptions({
          VaultOperand(),
          {"KEY", "", "A path inside the vault; '.' for all of it", Parameter::Count::kRequired},
          {"--version", "ID", "This version, as 'history' shows it"},
          {"--at", "TIME", "As it was at 2027-01-02, '2027-01-02 10:30', or 2h ago"},
          {"--snapshot", "NAME", "As it is in this snapshot"},
          {"--to", "KEY", "Put it there instead"},
          {"--delete", "", "Also remove from a tree what it did not have then"},
          {"--all", "", "Also undelete what was deleted in a tree before the tree was"},
          JsonOption(),
      }),
      .run = RestoreKey,
      .example = "~/Vault projects --at 2h --to projects-before",
      .guesses = {"undelete", "undo"}};
}

}  // namespace cipherfs
