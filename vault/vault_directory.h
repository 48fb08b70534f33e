#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/secret.h"
#include "storage/crypto/sha256.h"
#include "storage/disk/anchored_directory.h"
#include "storage/disk/finding.h"
#include "vault/environment.h"
#include "vault/keys/password.h"
#include "vault/keys/recovery_key.h"

namespace cipherfs {

class Membership;
class Roster;
class Settings;
struct SignedRequest;

// Fails as Unlock would for any password, and changes nothing: with kNotAVault, with kDamage if
// both copies of the key file are bad, with advice to upgrade for a newer format and, only if all
// else is well, with kInUse once the lock has stayed taken for `lock_wait`.
Status ProbeVault(std::string_view path, const Environment& environment = {},
                  std::chrono::milliseconds lock_wait = {});

// kWrongPassword unless it is this device's. Works while the vault is in use.
Status CheckPassword(std::string_view path, const Password& password,
                     const Environment& environment = {});

// Replaces this device's password in both copies of the key file, whether or not the vault is in
// use. After a crash exactly one of the two passwords works. A wrong password or recovery key is
// kWrongPassword.
Status ChangePassword(std::string_view path, const Password& old_password,
                      const Password& new_password, const Environment& environment = {});
Status ResetPassword(std::string_view path, const RecoveryKey& recovery_key,
                     const Password& new_password, const Environment& environment = {});

// A vault's directory, locked against other processes and hosts, with the keys that its password
// opened. Unlocking leaves no thread, so a daemon can fork after it. The child keeps the lock when
// its parent exits, and should call RelockKeysAfterFork. Thread-safe.
class UnlockedVault {
 public:
  // Fails as ProbeVault does, or with kWrongPassword, having changed nothing. On success, restores
  // a bad copy of the key file, the settings or a member object if the disk allows.
  static StatusOr<std::unique_ptr<UnlockedVault>> Unlock(std::string_view path,
                                                         const Password& password,
                                                         const Environment& environment = {},
                                                         std::chrono::milliseconds lock_wait = {});
  ~UnlockedVault();
  UnlockedVault(const UnlockedVault&) = delete;
  UnlockedVault& operator=(const UnlockedVault&) = delete;

  const Environment& environment() const;
  // If is_read_only(), what is written here lasts only as long as this object.
  const AnchoredDirectory& directory() const;
  // Whether the disk or its permissions refuse writes. Settings and members then cannot be changed.
  bool is_read_only() const;
  // Call it before accepting a change. Fails once another host has taken the directory over.
  Status RenewLease() const;
  // Protects what never leaves this device: the journal, the index and the settings.
  const SecretKey& local_key() const;
  const std::string& device_name() const;
  const Digest& vault_id() const;

  const Identity& identity() const;
  // A snapshot of who belongs, and what changes that.
  std::shared_ptr<const Membership> membership() const;
  Roster& roster() const;
  Settings& settings() const;

  // Whether this device has asked to join, and has yet to be given its grant and an epoch key.
  bool pending() const;
  // Whether another device may have any of the vault's records.
  bool is_shared() const;
  // What JoinVault returned.
  SignedRequest Request() const;

  // Reads and verifies both copies of the key file, the settings and every member object. With
  // `repair`, restores a bad copy from a good one.
  StatusOr<std::vector<Finding>> Verify(bool repair) const;

 private:
  struct State;
  explicit UnlockedVault(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace cipherfs
