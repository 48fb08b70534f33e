#include "vault/new_vault.h"

#include <array>
#include <optional>
#include <utility>

#include "storage/disk/fresh_directory.h"
#include "vault/keys/key_file_copies.h"
#include "vault/members/founding.h"
#include "vault/members/member_store.h"
#include "vault/members/roster.h"
#include "vault/settings/settings.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

// What a new directory holds besides its member objects.
struct NewDevice {
  SecretKey key;
  KeyFile key_file;
  SettingsMap settings;
};

StatusOr<NewDevice> EquipDevice(const SecretKey& key, const Digest& vault_id,
                                const PublicKeys& recovery, const Password& password,
                                const CreateOptions& options, Random& random) {
  CFS_ASSIGN_OR_RETURN(
      KeyFile key_file,
      KeyFile::Create(vault_id, key, password, options.password_cost, recovery.agreement, random));
  return NewDevice{.key = key, .key_file = std::move(key_file), .settings = options.settings};
}

Status MakeDirectory(std::string_view path, const NewDevice& device,
                     absl::FunctionRef<Status(MemberStore)> store_members,
                     const Environment& environment) {
  // The key file makes the directory a vault, so it is the last to come and the first to go.
  constexpr std::array kSubdirectories = {
      KeyFileCopies::kDirectories[0],    KeyFileCopies::kDirectories[1],
      MemberStore::kKind.directories[0], MemberStore::kKind.directories[1],
      Settings::kCopies[0].directory,    Settings::kCopies[1].directory};
  Random& random = *environment.random;
  const auto fill = [&](const AnchoredDirectory& directory) -> Status {
    CFS_ASSIGN_OR_RETURN(MemberStore store, MemberStore::Open(directory, random));
    CFS_RETURN_IF_ERROR(store_members(std::move(store)));
    Settings settings(directory, LocalKeyOf(device.key), random);
    CFS_RETURN_IF_ERROR(settings.Update([&](SettingsMap& values) {
      values = device.settings;
      return Ok();
    }));
    return KeyFileCopies::Create(directory, device.key_file);
  };
  return FillFreshDirectory(*environment.disk, path, kSubdirectories, fill);
}

StatusOr<Digest> FindVaultOf(const Identity& recovery, const MemberObjects& objects) {
  bool found_another = false;
  for (const auto& [digest, bytes] : objects) {
    const std::optional<FirstRecord> record = OpenFirstRecord(bytes);
    if (record && record->recovery == recovery.public_keys()) return digest;
    found_another = found_another || record.has_value();
  }
  if (found_another) {
    return Fail(Failure::kWrongPassword,
                "wrong recovery key: the store holds another vault; use the key made with it");
  }
  return Fail(Failure::kNotAVault,
              "the store holds no vault that this program can read; check its address");
}

}  // namespace

Status CheckCanCreateVault(std::string_view path, const CreateOptions& options,
                           const Environment& environment) {
  CFS_RETURN_IF_ERROR(CheckDeviceName(options.device_name));
  Status fresh = CheckFreshDirectory(*environment.disk, path);
  if (fresh.ok()) return fresh;
  const Status probed = ProbeVault(path, environment);
  if (!probed.ok() && FailureOf(probed) != Failure::kInUse) return fresh;
  return Fail(Failure::kOther,
              std::string(path) + " is already a vault; mount it, or choose another directory");
}

StatusOr<SecretBytes> CreateVault(std::string_view path, const Password& password,
                                  const CreateOptions& options, const Environment& environment) {
  CFS_RETURN_IF_ERROR(CheckCanCreateVault(path, options, environment));
  Random& random = *environment.random;
  const RecoveryKey recovery_key(random.NewKey());
  const Identity recovery = recovery_key.DeriveIdentity();
  const SecretKey key = random.NewKey();
  CFS_ASSIGN_OR_RETURN(const Founding founding,
                       FoundVault(recovery, Identity(key), options.device_name, random));
  CFS_ASSIGN_OR_RETURN(
      const NewDevice device,
      EquipDevice(key, founding.vault_id, recovery.public_keys(), password, options, random));
  SecretBytes text = recovery_key.Text();
  if (options.save_recovery_key) CFS_RETURN_IF_ERROR(options.save_recovery_key(text.Reveal()));

  const auto store_members = [&](MemberStore store) { return store.PutAll(founding.objects); };
  CFS_RETURN_IF_ERROR(MakeDirectory(path, device, store_members, environment));
  return text;
}

StatusOr<SignedRequest> JoinVault(std::string_view path, const Password& password,
                                  const Invitation& invitation, const CreateOptions& options,
                                  const Environment& environment) {
  CFS_RETURN_IF_ERROR(CheckCanCreateVault(path, options, environment));
  const std::optional<FirstRecord> record = OpenFirstRecord(invitation.first_record);
  if (!record) return Fail(Failure::kBadInput, "the invitation names no vault");
  Random& random = *environment.random;
  const Digest vault_id = invitation.vault_id();
  CFS_ASSIGN_OR_RETURN(NewDevice device, EquipDevice(random.NewKey(), vault_id, record->recovery,
                                                     password, options, random));
  device.settings[std::string(kJoiningSetting)] = options.device_name;

  const auto store_members = [&](MemberStore store) { return store.Put(invitation.first_record); };
  CFS_RETURN_IF_ERROR(MakeDirectory(path, device, store_members, environment));
  const Identity identity(device.key);
  return JoinRequest{vault_id, identity.public_keys(), options.device_name}.Sign(identity.signing);
}

Status RecoverVault(std::string_view path, const Password& password,
                    const RecoveryKey& recovery_key, std::span<const std::string> member_objects,
                    const CreateOptions& options, const Environment& environment) {
  CFS_RETURN_IF_ERROR(CheckCanCreateVault(path, options, environment));
  const Identity recovery = recovery_key.DeriveIdentity();
  MemberObjects objects = ByDigest(member_objects);
  CFS_ASSIGN_OR_RETURN(const Digest vault_id, FindVaultOf(recovery, objects));
  CFS_ASSIGN_OR_RETURN(Membership membership, Membership::Load(vault_id, objects, recovery));
  // A remaining writer may have sealed under a void epoch, which only the recovery key can open.
  for (const Digest& digest : membership.NeedlessObjects(Membership::VoidEpochs::kNeeded))
    objects.erase(digest);
  CFS_ASSIGN_OR_RETURN(membership, Membership::Load(vault_id, std::move(objects), recovery));
  if (membership.own() == nullptr) {
    return Damage("the store lacks the vault's epoch keys; use another, or wait until it is whole");
  }
  Random& random = *environment.random;
  CFS_ASSIGN_OR_RETURN(
      const NewDevice device,
      EquipDevice(random.NewKey(), vault_id, recovery.public_keys(), password, options, random));

  // The recovery key approves the device as any admin would.
  const JoinRequest request{vault_id, Identity(device.key).public_keys(), options.device_name};
  const auto store_members = [&](MemberStore store) -> Status {
    CFS_RETURN_IF_ERROR(store.PutAll(membership.objects()));
    Roster roster(std::move(store), std::move(membership), recovery, random);
    return roster.Approve(request, Role::kAdmin, {}).status();
  };
  return MakeDirectory(path, device, store_members, environment);
}

}  // namespace cipherfs
