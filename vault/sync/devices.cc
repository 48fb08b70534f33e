#include "vault/sync/devices.h"

#include <cerrno>
#include <utility>

#include "storage/stores/probe.h"
#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/members/roster.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {

StatusOr<std::string> InviteDevice(Vault& vault) {
  std::vector<std::string> stores;
  for (const StoreState& store : vault.engine().synchronizer().Stores()) {
    if (store.url.kind != StoreUrl::Kind::kPeer) stores.push_back(store.url.ToText());
  }
  return vault.engine().directory().roster().Invite(std::move(stores));
}

StatusOr<Member> ApproveDevice(Vault& vault, const JoinRequest& request, Role role) {
  Engine& engine = vault.engine();
  Roster& roster = engine.directory().roster();
  CFS_RETURN_IF_ERROR(roster.CheckCanApprove(request, role));
  CFS_RETURN_IF_ERROR(engine.Admit(0));
  // A collection that is under way may count on there being no other device.
  const MutexLock no_collection(engine.collection_mutex());
  CFS_RETURN_IF_ERROR(engine.directory().settings().Set(kSharedSetting, "yes"));
  CFS_ASSIGN_OR_RETURN(Ledger::Sealed sealed, engine.ledger().SealEverything());
  return roster.Approve(request, role, std::move(sealed.tips));
}

StatusOr<Member> RevokeDevice(Vault& vault, std::string_view device, const Identity* recovery) {
  const auto digits = [](std::string text) {
    std::erase(text, ' ');
    return text;
  };
  std::optional<Member> found;
  for (const Member& member : ListDevices(vault)) {
    if (member.name != device && digits(member.fingerprint) != digits(std::string(device)))
      continue;
    if (found && !found->is_revoked && !member.is_revoked && found->keys != member.keys) {
      return Fail(
          Failure::kBadInput,
          "several devices have that name; give the fingerprint that 'cipherfs member list' shows");
    }
    if (!found || found->is_revoked) found = member;
  }
  if (!found) {
    return Fail(Failure::kBadInput, "no device is named '" + std::string(device) +
                                        "'; 'cipherfs member list' shows them");
  }
  Engine& engine = vault.engine();
  if (engine.is_read_only()) return PosixError(EROFS);
  CFS_RETURN_IF_ERROR(engine.directory().roster().Revoke(
      found->keys, engine.ledger().parts().segments.Frontier(), recovery));
  engine.synchronizer().NoteActivity();
  found->is_revoked = true;
  return *std::move(found);
}

std::vector<Member> ListDevices(Vault& vault) {
  return vault.engine().directory().membership()->Members();
}

SettingsMap SettingsWithStores(std::span<const StoreUrl> stores) {
  return {{std::string(kStoresSetting), StoresAsSetting(stores)}};
}

StatusOr<std::vector<std::string>> FetchMemberObjects(Store& store) {
  CFS_ASSIGN_OR_RETURN(const auto label, ReadLabel(store, {}));
  if (!label) return HoldsNoVault(store);
  CFS_ASSIGN_OR_RETURN(const auto names, ListMemberObjects(store, {}));
  std::vector<std::string> objects;
  for (const auto& [name, size] : names) {
    CFS_ASSIGN_OR_RETURN(auto bytes,
                         ReadObject(store, MemberKey(name), name, MemberObject::kMaxBytes, {}));
    if (bytes) objects.push_back(*std::move(bytes));
  }
  return objects;
}

Status PrepareEmptyStore(Store& store, Random& random) {
  CFS_RETURN_IF_ERROR(store.Create());
  CFS_ASSIGN_OR_RETURN(const auto label, ReadLabel(store, {}));
  return label ? HoldsAnotherVault(store) : ProbeStore(store, random);
}

}  // namespace cipherfs
