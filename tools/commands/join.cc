#include <absl/strings/escaping.h>

#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "vault/members/device_name.h"
#include "vault/new_vault.h"
#include "vault/partial/partial.h"
#include "vault/sync/devices.h"
#include "vault/text/quantities.h"

namespace cipherfs {
namespace {

// A reinstalled machine has the host name of a member, and names must differ.
std::string DefaultDeviceName() {
  std::string suffix(2, '\0');
  SystemRandom().Fill(suffix);
  suffix = "-" + absl::BytesToHexString(suffix);
  return HostName().substr(0, kMaxDeviceNameBytes - suffix.size()) + suffix;
}

Status JoinByInvitation(const Arguments& arguments, const PasswordSource& source,
                        const std::optional<StoreUrl>& chosen, CreateOptions options) {
  const std::string& vault = arguments["VAULT"];
  const std::string& file = arguments["--invite"];
  CFS_ASSIGN_OR_RETURN(const std::string text, ReadArmouredFile(file));
  const StatusOr<Invitation> invitation = Invitation::Parse(text);
  if (!invitation.ok()) return Annotate(invitation.status(), file);

  std::vector<StoreUrl> stores;
  if (chosen) {
    stores.push_back(*chosen);
  } else {
    for (const std::string& address : invitation->stores) {
      CFS_ASSIGN_OR_RETURN(stores.emplace_back(), StoreUrl::FromText(address));
    }
  }
  for (const StoreUrl& store : stores) {
    CFS_RETURN_IF_ERROR(CheckStoreIsApart(store, vault));
    Tell("This device will sync through " + store.ToText());
  }
  if (stores.empty())
    Tell(
        "There is no store; once this device is approved, give it a peer with 'cipherfs peer "
        "add'.");
  options.settings.merge(SettingsWithStores(stores));

  CFS_ASSIGN_OR_RETURN(const Password password, source.ReadNew(vault));
  CFS_ASSIGN_OR_RETURN(const SignedRequest request,
                       JoinVault(vault, password, *invitation, options));
  CFS_RETURN_IF_ERROR(Print(request.text));
  Tell("Give that request to an admin, for 'cipherfs member approve'. Then run 'cipherfs sync'.");
  Tell("The admin must see this fingerprint: " + request.fingerprint);
  return Ok();
}

Status JoinByRecoveryKey(const Arguments& arguments, const PasswordSource& source,
                         const StoreUrl& store, CreateOptions options) {
  const std::string& vault = arguments["VAULT"];
  CFS_RETURN_IF_ERROR(CheckStoreIsApart(store, vault));
  CFS_ASSIGN_OR_RETURN(const RecoveryKey key, ReadRecoveryKey(arguments["--recovery-key-file"]));
  CFS_ASSIGN_OR_RETURN(const auto opened, OpenWithoutVault(store));
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> objects, FetchMemberObjects(*opened));
  options.settings.merge(SettingsWithStores({&store, 1}));
  CFS_ASSIGN_OR_RETURN(const Password password, source.ReadNew(vault));
  CFS_RETURN_IF_ERROR(RecoverVault(vault, password, key, objects, options));
  Tell("Made " + vault + ", as the admin '" + options.device_name +
       "'. Run 'cipherfs sync' to fetch the files.");
  return Ok();
}

Status Join(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const PasswordSource source, PasswordSource::From(arguments));
  CFS_ASSIGN_OR_RETURN(const std::optional<StoreUrl> store, FindStore(arguments, "--store"));
  const bool recovers = arguments.Has("--recovery-key-file");
  if (recovers == arguments.Has("--invite") || (recovers && !store)) {
    return Fail(Failure::kBadInput, "give either --invite, or --recovery-key-file with --store");
  }
  CreateOptions options{.device_name = arguments.Find("--name").value_or(DefaultDeviceName())};
  std::optional<uint64_t> cache_bytes;
  if (const std::optional<std::string> size = arguments.Find("--cache-size")) {
    if (!arguments.Has("--partial"))
      return Fail(Failure::kBadInput, "--cache-size is for a Partial device; add --partial");
    CFS_ASSIGN_OR_RETURN(cache_bytes, ParseSize(*size));
  }
  if (arguments.Has("--partial")) AddPartialSettings(cache_bytes, options.settings);
  CFS_RETURN_IF_ERROR(CheckNewVault(arguments["VAULT"], options));
  return recovers ? JoinByRecoveryKey(arguments, source, *store, options)
                  : JoinByInvitation(arguments, source, store, options);
}

}  // namespace

Command JoinCommand() {
  return {.name = "join",
          .summary = "Make this a device of a vault that exists elsewhere",
          .parameters = WithPasswordOptions(WithS3Options({
              {"VAULT", "", "A new or empty directory", Parameter::Count::kRequired},
              {"--invite", "FILE", "What 'cipherfs member invite' printed; prints a request"},
              {"--recovery-key-file", "FILE", "Join with no other device, as an admin"},
              {"--name", "DEVICE", "This device's name (default: the host name and a suffix)"},
              {"--store", "URL", "Where this device finds the vault (default: the invitation's)"},
              {"--partial", "", "Keep only what is pinned, and a cache; fetch the rest on demand"},
              {"--cache-size", "SIZE", "The most that the cache takes (default: 8GiB)"},
          })),
          .run = Join,
          .example = "~/vault --invite invitation.txt >request.txt"};
}

}  // namespace cipherfs
