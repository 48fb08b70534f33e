#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/crypto/locked_key.h"
#include "storage/disk/anchored_directory.h"
#include "storage/disk/file_copy.h"
#include "storage/disk/finding.h"
#include "vault/settings/settings_file.h"

namespace cipherfs {

// Holds the device's name from JoinVault until it is a member, and so marks the vault as pending.
inline constexpr std::string_view kJoiningSetting = "joining_as";

// This device's stores and peers, one on each line.
inline constexpr std::string_view kStoresSetting = "stores";
// Set, for good, when it first has one or listens.
inline constexpr std::string_view kSharedSetting = "shared";

// Named values that never leave this device, encrypted and kept twice. If both copies are bad,
// reading and changing fail with Damage until a repair. Thread-safe; only the holder of the vault's
// lock may write.
class Settings {
 public:
  static constexpr std::array<FileCopy, 2> kCopies = {
      {{"settings", "values"}, {"settings.copy", "values"}}};

  // Reads both copies and writes nothing. `random` must outlive the result.
  Settings(AnchoredDirectory vault, const SecretKey& local_key, Random& random);

  StatusOr<SettingsMap> All() const CFS_EXCLUDES(mutex_);
  StatusOr<std::optional<std::string>> Get(std::string_view name) const CFS_EXCLUDES(mutex_);

  // Makes all that `edit` does durable, atomically. Nothing changes if `edit` fails; after a
  // failure of the disk the settings are the old or the new ones. `edit` must not use this object.
  Status Update(absl::FunctionRef<Status(SettingsMap&)> edit) CFS_EXCLUDES(mutex_);
  Status Set(std::string_view name, std::string_view value) CFS_EXCLUDES(mutex_);
  Status Remove(std::string_view name) CFS_EXCLUDES(mutex_);

  // Restores a bad or outdated copy from a good one. What it finds is only logged.
  void Heal() CFS_EXCLUDES(mutex_);
  // Reads and verifies both copies. With `repair`, restores a bad one or, if the settings are lost
  // to damage, starts again with none.
  std::vector<Finding> Verify(bool repair) CFS_EXCLUDES(mutex_);

 private:
  using Copies = std::array<StatusOr<SettingsFile>, kCopies.size()>;

  Copies ReadCopies() const;
  StatusOr<SettingsFile> NewestOf(const Copies& copies) const;
  Status Store(SettingsFile file) CFS_REQUIRES(mutex_);
  // Reads the copies again, and lists those that differ from the current settings.
  std::vector<Finding> Compare(bool repair) CFS_REQUIRES(mutex_);

  const AnchoredDirectory vault_;
  const LockedKey local_key_;
  Random& random_;

  mutable Mutex mutex_;  // Held during I/O.
  StatusOr<SettingsFile> current_ CFS_GUARDED_BY(mutex_);
  // After a failed write, when even a change back to `current_` has to be stored.
  bool copies_may_differ_ CFS_GUARDED_BY(mutex_) = false;
};

}  // namespace cipherfs
