// ls and history.

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/system/interrupt.h"
#include "vault/paths/listing.h"

namespace cipherfs {
namespace {

std::string_view TypeOf(const rpc::Entry& entry) {
  switch (entry.mode() & S_IFMT) {
    case S_IFREG:
      return "file";
    case S_IFDIR:
      return "directory";
    case S_IFLNK:
      return "symlink";
    default:
      return "special";
  }
}

std::string AsJson(const rpc::Entry& entry, JsonPage& page) {
  JsonObject object;
  object.Text("key", entry.key())
      .Text("type", TypeOf(entry))
      .Count("size", entry.size())
      .Integer("mtime_ms", ToMilliseconds(FromRpc(entry.mtime())));
  if (S_ISREG(entry.mode())) {
    object.Text("file_id", entry.file_id()).Text("version_id", UnlessEmpty(entry.version_id()));
  }
  if (entry.has_is_local()) object.Boolean("local", entry.is_local());
  if (entry.has_deleted()) object.Integer("deleted_ms", ToMilliseconds(FromRpc(entry.deleted())));
  if (entry.has_saved()) {
    object.Integer("saved_ms", ToMilliseconds(FromRpc(entry.saved())))
        .Texts("parents", {entry.parents().begin(), entry.parents().end()})
        .Boolean("is_head", entry.is_head());
  }
  return page.Entry(object);
}

std::string AsLine(const rpc::Entry& entry) {
  if (entry.has_saved()) {
    return absl::StrFormat("%s  %s  %10s%s\n", entry.version_id(),
                           FormatExactTime(FromRpc(entry.saved())), FormatSize(entry.size()),
                           entry.is_head() ? "  current" : "");
  }
  const bool is_directory = S_ISDIR(entry.mode());
  return absl::StrFormat("%10s  %s  %s%s\n", is_directory ? "-" : FormatSize(entry.size()),
                         FormatTime(FromRpc(entry.has_deleted() ? entry.deleted() : entry.mtime())),
                         EscapeForTerminal(entry.key()), is_directory ? "/" : "");
}

// `paged` is the part of `request` that has a limit and a token.
template <class Paged>
Status PrintPages(const Arguments& arguments, const rpc::Request& request, Paged& paged) {
  uint32_t limit = kMaxPageEntries;
  if (const std::optional<std::string> text = arguments.Find("--limit");
      text && (!absl::SimpleAtoi(*text, &limit) || limit == 0 || limit > kMaxPageEntries)) {
    return Fail(Failure::kBadInput,
                absl::StrFormat("--limit is '%s'; give 1 to %d, or leave it out to list everything",
                                *text, kMaxPageEntries));
  }
  paged.set_limit(limit);
  paged.set_after(arguments.Find("--after").value_or(""));

  const bool json = arguments.Has("--json");
  return WithService(arguments, Access::kRead, [&](Service& service) {
    JsonPage json_page;
    std::optional<std::string> next;
    do {
      CFS_RETURN_IF_ERROR(CheckInterrupt());
      CFS_ASSIGN_OR_RETURN(const rpc::Response response, service.Call(request, {}));
      std::string text;
      for (const rpc::Entry& entry : response.page().entries()) {
        text += json ? AsJson(entry, json_page) : AsLine(entry);
      }
      CFS_RETURN_IF_ERROR(Print(text));
      next = UnlessEmpty(response.page().next());
      paged.set_after(response.page().next());
    } while (next && !arguments.Has("--limit"));

    if (json) return Print(json_page.End(next));
    if (next) Tell("There is more; continue with --after " + *next);
    return Ok();
  });
}

Status Ls(const Arguments& arguments) {
  rpc::Request request;
  rpc::List& list = *request.mutable_list();
  if (!arguments.Has("--prefix")) {
    list.set_key(arguments.Find("KEY").value_or(""));
  } else if (arguments.Has("KEY")) {
    return Fail(Failure::kBadInput, "give KEY or --prefix, not both");
  } else {
    list.set_prefix(arguments["--prefix"]);
  }
  list.set_deleted(arguments.Has("--deleted"));
  list.set_tells_if_local(arguments.Has("--json"));
  return PrintPages(arguments, request, list);
}

Status History(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_history()->set_key(arguments["KEY"]);
  return PrintPages(arguments, request, *request.mutable_history());
}

Parameter LimitOption() { return {"--limit", "N", "Stop after N entries, at most 1024"}; }
Parameter AfterOption() { return {"--after", "TOKEN", "Continue where a page ended"}; }

}  // namespace

Command HistoryCommand() {
  return {.name = "history",
          .summary = "List the saved versions of a path, newest first",
          .parameters = WithPasswordOptions(
              {VaultOperand(), KeyOperand(), LimitOption(), AfterOption(), JsonOption()}),
          .run = History,
          .example = "~/Vault notes/todo.txt --limit 10"};
}

Command LsCommand() {
  return {.name = "ls",
          .summary = "List a directory, or all keys with a prefix",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"KEY", "", "The directory or file to list (default: the top)"},
              {"--prefix", "TEXT", "List every key that starts with TEXT, depth first"},
              {"--deleted", "", "List what can be undeleted there, at any depth, and when it went"},
              LimitOption(),
              AfterOption(),
              JsonOption(),
          }),
          .run = Ls,
          .example = "~/vault --prefix taxes/ --limit 100 --json"};
}

}  // namespace cipherfs
