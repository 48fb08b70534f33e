#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/argon2id.h"
#include "storage/crypto/secret.h"
#include "vault/environment.h"
#include "vault/keys/password.h"
#include "vault/keys/recovery_key.h"
#include "vault/members/joining.h"
#include "vault/settings/settings_file.h"

// The three ways to make a vault's directory. A failure leaves nothing behind, and a crash leaves a
// whole vault or a directory that is not one.

namespace cipherfs {

struct CreateOptions {
  // 1 to 64 bytes of UTF-8, with no slash or control character: it appears in conflict copies.
  std::string device_name = "device";
  Argon2Cost password_cost = {};
  // Stored before the directory becomes a vault.
  SettingsMap settings = {};
  // For CreateVault only. Gets the recovery key's text after every check and before anything is
  // made. If it fails, so does CreateVault, with nothing changed.
  std::function<Status(std::string_view text)> save_recovery_key = {};
};

// Whether `path` and `options` are fit for any of the three: the path must be absent or an empty
// directory. Changes nothing.
Status CheckCanCreateVault(std::string_view path, const CreateOptions& options = {},
                           const Environment& environment = {});

// Makes a vault with this device as its one member, and returns the text of its recovery key.
StatusOr<SecretBytes> CreateVault(std::string_view path, const Password& password,
                                  const CreateOptions& options = {},
                                  const Environment& environment = {});

// Makes a directory for the vault that `invitation` names. It is pending until it is given the
// member objects of an admin that approved the request.
StatusOr<SignedRequest> JoinVault(std::string_view path, const Password& password,
                                  const Invitation& invitation, const CreateOptions& options = {},
                                  const Environment& environment = {});

// Makes a directory whose device is an admin by grant of the recovery key, from the
// `member_objects` of a store, which need not be trusted. Fails with kWrongPassword if they hold
// only other keys' vaults, kNotAVault if they hold none, and kBadInput if the name is taken.
Status RecoverVault(std::string_view path, const Password& password,
                    const RecoveryKey& recovery_key, std::span<const std::string> member_objects,
                    const CreateOptions& options = {}, const Environment& environment = {});

}  // namespace cipherfs
