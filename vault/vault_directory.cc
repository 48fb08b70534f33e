#include "vault/vault_directory.h"

#include <cerrno>
#include <optional>
#include <utility>

#include "storage/base/log.h"
#include "storage/crypto/locked_key.h"
#include "storage/disk/directory_lock.h"
#include "vault/directory_access.h"
#include "vault/keys/key_file_copies.h"
#include "vault/members/member_store.h"
#include "vault/members/roster.h"
#include "vault/settings/settings.h"

namespace cipherfs {
namespace {

using Opener = absl::FunctionRef<StatusOr<SecretKey>(const KeyFile&)>;

// Fails unless `path` holds a key file that this program can try a password on.
StatusOr<AnchoredDirectory> FindVault(std::string_view path, const Environment& environment) {
  StatusOr<AnchoredDirectory> directory =
      AnchoredDirectory::Open(*environment.disk, path, AnchoredDirectory::IfMissing::kFail);
  const int error = SystemErrorOf(directory.status()).value_or(0);
  if (error == ENOENT || error == ENOTDIR) {
    std::string message = std::string(path) + " is not a cipherfs vault: ";
    message += error == ENOENT
                   ? "it does not exist; check the path, or make a vault with 'cipherfs init'"
                   : MessageOf(directory.status());
    return Fail(Failure::kNotAVault, message);
  }
  if (directory.ok()) CFS_RETURN_IF_ERROR(KeyFileCopies(*directory).CheckUsable());
  return directory;
}

// A key file that opened, with the proof that it belongs in this directory.
struct Admission {
  KeyFileCopies::Opened keys;
  MemberStore member_store;
  Membership membership;
  std::unique_ptr<Settings> settings;
  std::string device_name;
};

// Only a device that is still joining may lack its grant.
StatusOr<std::string> DeviceName(const Membership& membership, const Settings& settings) {
  const Member* own = membership.own();
  if (own != nullptr) return own->name.value_or("");
  CFS_ASSIGN_OR_RETURN(const std::optional<std::string> name, settings.Get(kJoiningSetting));
  if (name) return *name;
  return membership.CheckIntact();
}

StatusOr<Admission> Examine(const AnchoredDirectory& directory, const KeyFileCopies::Opened& keys,
                            Random& random) {
  CFS_ASSIGN_OR_RETURN(MemberStore store, MemberStore::Open(directory, random));
  CFS_ASSIGN_OR_RETURN(MemberObjects objects, store.ReadAll());
  CFS_ASSIGN_OR_RETURN(
      Membership membership,
      Membership::Load(keys.file.vault_id(), std::move(objects), Identity(keys.device_key)));
  auto settings = std::make_unique<Settings>(directory, LocalKeyOf(keys.device_key), random);
  CFS_ASSIGN_OR_RETURN(std::string name, DeviceName(membership, *settings));
  return Admission{keys, std::move(store), std::move(membership), std::move(settings),
                   std::move(name)};
}

// Touches nothing but the key file until `open` has succeeded.
StatusOr<Admission> Admit(const AnchoredDirectory& directory, const KeyFileCopies& copies,
                          Opener open, Random& random) {
  StatusOr<Admission> admission;
  CFS_RETURN_IF_ERROR(copies.Open(open, [&](const KeyFileCopies::Opened& keys) {
    admission = Examine(directory, keys, random);
    return Annotate(admission.status(), "cannot open " + directory.path());
  }));
  return admission;
}

Status SetPassword(std::string_view path, Opener open, const Password& password,
                   const Environment& environment) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory, FindVault(path, environment));
  const KeyFileCopies copies(directory);
  CFS_ASSIGN_OR_RETURN(const Admission admission,
                       Admit(directory, copies, open, *environment.random));
  const auto& [file, device_key] = admission.keys;
  CFS_ASSIGN_OR_RETURN(const KeyFile next,
                       file.WithPassword(device_key, password, *environment.random));
  return copies.Replace(next, device_key);
}

}  // namespace

Status ProbeVault(std::string_view path, const Environment& environment,
                  std::chrono::milliseconds lock_wait) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory, FindVault(path, environment));
  return LockDirectory(directory, lock_wait).status();
}

Status CheckPassword(std::string_view path, const Password& password,
                     const Environment& environment) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory, FindVault(path, environment));
  const auto open = [&](const KeyFile& file) { return file.Open(password); };
  return Admit(directory, KeyFileCopies(directory), open, *environment.random).status();
}

Status ChangePassword(std::string_view path, const Password& old_password,
                      const Password& new_password, const Environment& environment) {
  const auto open = [&](const KeyFile& file) { return file.Open(old_password); };
  return SetPassword(path, open, new_password, environment);
}

Status ResetPassword(std::string_view path, const RecoveryKey& recovery_key,
                     const Password& new_password, const Environment& environment) {
  const Identity recovery = recovery_key.DeriveIdentity();
  const auto open = [&](const KeyFile& file) { return file.Open(recovery.agreement); };
  return SetPassword(path, open, new_password, environment);
}

struct UnlockedVault::State {
  State(const Environment& surroundings, File held_lock, DirectoryAccess acquired_access,
        Admission admission)
      : environment(surroundings),
        lock(std::move(held_lock)),
        access(std::move(acquired_access)),
        key_file(std::move(admission.keys.file)),
        device_key(admission.keys.device_key),
        local_key(LocalKeyOf(device_key.get())),
        identity(device_key.get()),
        vault_id(key_file.vault_id()),
        device_name(std::move(admission.device_name)),
        settings(std::move(admission.settings)),
        roster(std::move(admission.member_store), std::move(admission.membership), identity,
               *environment.random, [this] { return EndJoining(); }) {}

  // From then on, a missing grant is damage.
  Status EndJoining() const { return settings->Remove(kJoiningSetting); }

  Environment environment;
  File lock;
  DirectoryAccess access;
  KeyFile key_file;
  LockedKey device_key;
  LockedKey local_key;
  Identity identity;
  Digest vault_id;
  std::string device_name;
  std::unique_ptr<Settings> settings;
  Roster roster;
};

StatusOr<std::unique_ptr<UnlockedVault>> UnlockedVault::Unlock(
    std::string_view path, const Password& password, const Environment& environment,
    std::chrono::milliseconds lock_wait) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory directory, FindVault(path, environment));
  CFS_ASSIGN_OR_RETURN(File lock, LockDirectory(directory, lock_wait));
  const KeyFileCopies copies(directory);
  // The lease is a change, so it follows the password's check.
  std::optional<DirectoryAccess> access;
  StatusOr<Admission> examined;
  const auto open = [&](const KeyFile& file) { return file.Open(password); };
  CFS_RETURN_IF_ERROR(copies.Open(open, [&](const KeyFileCopies::Opened& keys) -> Status {
    if (!access) {
      CFS_ASSIGN_OR_RETURN(DirectoryAccess acquired,
                           DirectoryAccess::Acquire(directory, environment));
      access.emplace(std::move(acquired));
    }
    examined = Examine(access->persistent_directory(), keys, *environment.random);
    return Annotate(examined.status(), "cannot open " + directory.path());
  }));
  Admission& admission = *examined;
  const auto& [key_file, device_key] = admission.keys;

  for (const Finding& finding : copies.Verify(key_file, device_key, /*repair=*/true)) {
    LogWarning(finding.description);
  }
  admission.member_store.Heal(admission.membership);
  admission.settings->Heal();
  auto state = std::make_unique<State>(environment, std::move(lock), *std::move(access),
                                       std::move(admission));
  // A crash may have come just after the grant was stored. The next opening tries again.
  if (state->roster.membership()->own() != nullptr) state->EndJoining().IgnoreError();
  return std::unique_ptr<UnlockedVault>(new UnlockedVault(std::move(state)));
}

UnlockedVault::UnlockedVault(std::unique_ptr<State> state) : state_(std::move(state)) {}
UnlockedVault::~UnlockedVault() = default;

const Environment& UnlockedVault::environment() const { return state_->environment; }
const AnchoredDirectory& UnlockedVault::directory() const {
  return state_->access.working_directory();
}
bool UnlockedVault::is_read_only() const { return state_->access.is_read_only(); }
Status UnlockedVault::RenewLease() const { return state_->access.RenewLease(); }
const SecretKey& UnlockedVault::local_key() const { return state_->local_key.get(); }
const std::string& UnlockedVault::device_name() const { return state_->device_name; }
const Digest& UnlockedVault::vault_id() const { return state_->vault_id; }
const Identity& UnlockedVault::identity() const { return state_->identity; }
std::shared_ptr<const Membership> UnlockedVault::membership() const {
  return roster().membership();
}
Roster& UnlockedVault::roster() const { return state_->roster; }
Settings& UnlockedVault::settings() const { return *state_->settings; }
bool UnlockedVault::pending() const { return membership()->own() == nullptr; }

bool UnlockedVault::is_shared() const {
  const auto stores = settings().Get(kStoresSetting);
  const auto shared = settings().Get(kSharedSetting);
  return !stores.ok() || !shared.ok() || !stores->value_or("").empty() || shared->has_value() ||
         membership()->Members().size() != 1;
}

SignedRequest UnlockedVault::Request() const {
  return JoinRequest{vault_id(), identity().public_keys(), device_name()}.Sign(identity().signing);
}

StatusOr<std::vector<Finding>> UnlockedVault::Verify(bool repair) const {
  std::vector<Finding> findings = KeyFileCopies(state_->access.persistent_directory())
                                      .Verify(state_->key_file, state_->device_key.get(), repair);
  CFS_ASSIGN_OR_RETURN(const std::vector<Finding> about_members, roster().Verify(repair));
  findings.append_range(about_members);
  const std::vector<Finding> about_settings = settings().Verify(repair);
  findings.append_range(about_settings);
  return findings;
}

}  // namespace cipherfs
