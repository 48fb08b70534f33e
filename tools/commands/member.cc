#include <absl/strings/str_format.h>

#include "tools/cli/confirm.h"
#include "tools/cli/password_source.h"
#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "vault/keys/recovery_key.h"
#include "vault/members/joining.h"
#include "vault/members/member_object.h"

namespace cipherfs {
namespace {

Status Invite(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_invite();
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, CallVault(arguments, Access::kRead, request));
  CFS_RETURN_IF_ERROR(Print(response.invitation()));
  Tell("On the new device, run 'cipherfs join VAULT --invite FILE'. This text holds no secret.");
  return Ok();
}

Status ChangeAndPublish(const Arguments& arguments, const rpc::Request& change,
                        const std::string& if_unpublished) {
  return WithService(arguments, Access::kPrivileged, [&](Service& service) -> Status {
    CFS_RETURN_IF_ERROR(service.Call(change, {}).status());
    rpc::Request list;
    list.mutable_change_stores();
    CFS_ASSIGN_OR_RETURN(const rpc::Response listed, service.Call(list, {}));
    if (listed.stores().all().empty()) return Ok();  // The others come to this device.
    return Annotate(CallWithProgress(service, SyncRequest(rpc::Sync::PUBLISHING)).status(),
                    if_unpublished + " until 'cipherfs sync' works here");
  });
}

Status Approve(const Arguments& arguments) {
  const std::string& file = arguments["SUBJECT"];
  CFS_ASSIGN_OR_RETURN(const Role role, ParseRole(arguments.Find("--role").value_or("writer")));
  const std::string role_name(NameOf(role));
  CFS_ASSIGN_OR_RETURN(const std::string text, ReadArmouredFile(file));
  const StatusOr<JoinRequest> joiner = JoinRequest::Parse(text);
  if (!joiner.ok()) return Annotate(joiner.status(), file);
  Tell("'" + joiner->name + "' will be able to read all of the vault and its history, as " +
       role_name + ". Its fingerprint is " + joiner->Fingerprint());
  if (!arguments.Has("--yes")) CFS_RETURN_IF_ERROR(Confirm("Does that device show the same?"));

  rpc::Request request;
  request.mutable_approve()->set_request(text);
  request.mutable_approve()->set_role(role_name);
  CFS_RETURN_IF_ERROR(
      ChangeAndPublish(arguments, request, "the device is approved, but cannot learn that"));
  Tell("Approved. Run 'cipherfs sync' on that device.");
  return Ok();
}

Status Revoke(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_revoke()->set_device(arguments["SUBJECT"]);
  if (const std::optional<std::string> file = arguments.Find("--recovery-key-file")) {
    CFS_ASSIGN_OR_RETURN(const RecoveryKey key, ReadRecoveryKey(*file));
    request.mutable_revoke()->set_recovery_key(std::string(key.Text().Reveal()));
  }
  CFS_RETURN_IF_ERROR(ChangeAndPublish(arguments, request,
                                       "the device is revoked, but the others cannot learn that"));
  Tell(
      "Revoked. It keeps what it has read, and can read nothing that a device writes once it has "
      "synced.");
  Tell("Also take away its access to the stores, where it could still delete objects.");
  return Ok();
}

Status List(const Arguments& arguments) {
  rpc::Request request;
  request.mutable_list_members();
  CFS_ASSIGN_OR_RETURN(const rpc::Response response, CallVault(arguments, Access::kRead, request));
  const bool json = arguments.Has("--json");
  JsonPage page;
  std::string text;
  for (const rpc::Members::One& member : response.members().all()) {
    if (json) {
      text += page.Entry(JsonObject()
                             .Text("name", UnlessEmpty(member.name()))
                             .Text("role", member.role())
                             .Text("fingerprint", member.fingerprint())
                             .Boolean("is_this_device", member.is_this_device())
                             .Boolean("revoked", member.is_revoked()));
    } else {
      absl::StrAppendFormat(&text, "%-7s  %s  %s%s\n",
                            member.is_revoked() ? "revoked" : member.role(), member.fingerprint(),
                            EscapeForTerminal(member.name()),
                            member.is_this_device() ? " (this device)" : "");
    }
  }
  return Print(json ? text + page.End(std::nullopt) : text);
}

Status Members(const Arguments& arguments) {
  const std::string& action = arguments["ACTION"];
  const bool has_subject = arguments.Has("SUBJECT");
  const bool has_key = arguments.Has("--recovery-key-file");
  if (action == "approve" && has_subject && !has_key) return Approve(arguments);
  if (action == "revoke" && has_subject && !arguments.Has("--role")) return Revoke(arguments);
  if (!has_subject && !has_key && !arguments.Has("--role")) {
    if (action == "invite") return Invite(arguments);
    if (action == "list") return List(arguments);
  }
  return Fail(Failure::kBadInput,
              "write 'member invite VAULT', 'member approve VAULT REQUEST_FILE [--role ROLE]', "
              "'member revoke VAULT DEVICE' or 'member list VAULT'");
}

}  // namespace

Command MemberCommand() {
  return {.name = "member",
          .summary = "Invite, approve, revoke or list the vault's devices",
          .parameters = WithPasswordOptions({
              ActionOperand({"invite", "approve", "revoke", "list"}),
              VaultOperand(),
              {"SUBJECT", "", "The file with the request to approve, or the device to revoke"},
              {"--role",
               "ROLE",
               "admin, writer or reader (default: writer)",
               Parameter::Count::kOptional,
               {"admin", "writer", "reader"}},
              {"--yes", "", "Approve without asking whether the fingerprints match"},
              {"--recovery-key-file", "FILE", "Lets any device be revoked, an admin too"},
              JsonOption(),
          }),
          .run = Members,
          .example = "approve ~/Vault request.txt --role reader",
          .guesses = {"invite", "approve", "revoke"}};
}

}  // namespace cipherfs
