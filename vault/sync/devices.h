#pragma once

#include <span>
#include <string>
#include <vector>

#include "storage/stores/store.h"
#include "storage/stores/store_url.h"
#include "vault/members/joining.h"
#include "vault/members/membership.h"
#include "vault/settings/settings.h"

// Bringing devices into a vault. vault/new_vault.h makes their directories.
namespace cipherfs {

class Vault;

// The text of an invitation, which names this device's stores, but not its peers.
StatusOr<std::string> InviteDevice(Vault& vault);
// For admins. The other devices learn of it once this one has synced, and the new one cannot write
// before it has all that this one has now.
StatusOr<Member> ApproveDevice(Vault& vault, const JoinRequest& request, Role role);
// Takes a name or a fingerprint. Its changes that this device has not seen are shut out, unless
// another writer takes them before it learns of this. Roster::Revoke says who may.
StatusOr<Member> RevokeDevice(Vault& vault, std::string_view device,
                              const Identity* recovery = nullptr);
std::vector<Member> ListDevices(Vault& vault);

// For CreateOptions: those of a device that syncs through these stores.
SettingsMap SettingsWithStores(std::span<const StoreUrl> stores);
// For RecoverVault. Nothing in them is to be trusted.
StatusOr<std::vector<std::string>> FetchMemberObjects(Store& store);
// Makes the store if need be and tries all that it must offer. Fails if it holds a vault.
Status PrepareEmptyStore(Store& store, Random& random);

}  // namespace cipherfs
