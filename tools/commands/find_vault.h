#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "tools/cli/command.h"
#include "tools/cli/password_source.h"
#include "tools/commands/parts.h"
#include "tools/control/client.h"
#include "tools/system/mount_table.h"

// From a VAULT operand, which is a vault's directory or its mount point, to something that serves
// it.

namespace cipherfs {

class UnlockedVault;

// The daemon that has the vault mounted, or null if the vault is free to be unlocked. Waits for a
// daemon that is starting or closing, and briefly for another command. Asks for no password.
StatusOr<std::unique_ptr<DaemonClient>> FindDaemon(const std::string& vault);

// Null if the daemon has died.
StatusOr<std::unique_ptr<DaemonClient>> FindDaemonOf(const MountEntry& mount);

StatusOr<std::string> VaultDirectoryOf(const std::string& vault);

// Refuses a `path` in the vault's directory, where it would be plaintext, or replace a key file.
Status CheckOutsideVault(const std::string& path, const std::string& vault);

StatusOr<std::unique_ptr<UnlockedVault>> Unlock(const std::string& vault,
                                                const PasswordSource& password);

// The last takes the password even while the vault is mounted.
enum class Access : uint8_t { kRead, kWrite, kPrivileged };

// Runs `work` through the daemon if the vault is mounted. Otherwise opens it here, with the
// password, for that long.
Status WithService(const Arguments& arguments, Access access,
                   const std::function<Status(Service&)>& work);

// Shows the progress of a long call, counted in `noun` or else in bytes, and passes its other
// events to `show_finding`.
using FindingSink = std::function<Status(const rpc::Event&)>;
StatusOr<rpc::Response> CallWithProgress(Service& service, const rpc::Request& request,
                                         std::string_view noun = {},
                                         const FindingSink& show_finding = {});

// WithService, for one such call.
StatusOr<rpc::Response> CallVault(const Arguments& arguments, Access access,
                                  const rpc::Request& request, std::string_view noun = {},
                                  const FindingSink& show_finding = {});

}  // namespace cipherfs
