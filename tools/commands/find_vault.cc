#include "tools/commands/find_vault.h"

#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <thread>

#include "tools/control/address.h"
#include "tools/output/console.h"
#include "tools/output/progress.h"
#include "tools/service/event_stream.h"
#include "tools/service/local_service.h"
#include "tools/system/interrupt.h"
#include "tools/system/paths.h"
#include "vault/vault.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

using std::chrono::steady_clock;

// For a lock whose holder has no control socket: a command, or a mount that is still unlocking.
constexpr std::chrono::seconds kLockWait{3};
constexpr std::chrono::milliseconds kLockRetry{20};
// For a daemon that is recovering its vault or writing out its buffers.
constexpr std::chrono::minutes kDaemonWait{2};
constexpr std::chrono::seconds kQuietWait{2};

// Waits until the daemon of `vault`, which is `doing` something, speaks or exits.
Status WaitFor(int socket, const std::string& vault, const std::string& doing) {
  CFS_ASSIGN_OR_RETURN(bool ready, WaitReadable(socket, kQuietWait));
  if (ready) return Ok();
  Tell("Waiting for the daemon of " + vault + ", which is " + doing);
  CFS_ASSIGN_OR_RETURN(ready, WaitReadable(socket, kDaemonWait));
  if (ready) return Ok();
  return Fail(Failure::kInUse, vault + " is in use: its daemon is " + doing + "; try again later");
}

// The first daemon with `tag` that `wanted` accepts, or null.
StatusOr<std::unique_ptr<DaemonClient>> Connect(
    const std::string& tag, const std::string& vault,
    const std::function<bool(const DaemonClient&)>& wanted) {
  CFS_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, ConnectToTag(tag));
  for (Descriptor& socket : sockets) {
    CFS_RETURN_IF_ERROR(WaitFor(socket.get(), vault, "starting or stopped"));
    CFS_ASSIGN_OR_RETURN(auto daemon, DaemonClient::Greet(std::move(socket)));
    if (daemon && wanted(*daemon)) return daemon;
  }
  return nullptr;
}

Status ShowsOnlyAPart(const std::string& path, const MountEntry& mount) {
  return Fail(Failure::kNotAVault, path + " is inside a mounted vault; give " +
                                       (mount.shows_top ? mount.directory : mount.source) +
                                       " as VAULT");
}

Status CheckNotInsideMount(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  const std::string resolved = ResolvePath(path).value_or("");
  for (const MountEntry& mount : mounts) {
    if (resolved.starts_with(mount.directory + "/")) return ShowsOnlyAPart(resolved, mount);
  }
  return Ok();
}

StatusOr<std::unique_ptr<DaemonClient>> FindDaemonByDirectory(const std::string& vault) {
  auto deadline = steady_clock::now() + kLockWait;
  while (true) {
    Status probe = ProbeVault(vault);
    if (probe.ok()) return nullptr;
    if (FailureOf(probe) != Failure::kInUse) return probe;

    // The vault resolves ".." by the text of the path, and so must this.
    CFS_ASSIGN_OR_RETURN(const std::string tag,
                         DirectoryTag(std::filesystem::path(vault).lexically_normal()));
    CFS_ASSIGN_OR_RETURN(auto daemon, Connect(tag, vault, [](const auto&) { return true; }));
    if (daemon && daemon->is_mounted()) return daemon;
    if (daemon) {
      CFS_RETURN_IF_ERROR(WaitFor(daemon->descriptor(), vault,
                                  "still closing it, or serving a sandbox, or files that were open "
                                  "when it was unmounted lazily"));
      deadline = steady_clock::now() + kLockWait;
    } else if (steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kLockRetry);
    } else {
      return probe;
    }
    CFS_RETURN_IF_ERROR(CheckInterrupt());
  }
}

}  // namespace

StatusOr<std::unique_ptr<DaemonClient>> FindDaemon(const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> mount, FindMountAt(vault));
  if (!mount) {
    auto daemon = FindDaemonByDirectory(vault);
    if (FailureOf(daemon.status()) == Failure::kNotAVault)
      CFS_RETURN_IF_ERROR(CheckNotInsideMount(vault));
    return daemon;
  }
  // Keys count from the top, and would name other files than those that it shows.
  if (!mount->shows_top) return ShowsOnlyAPart(mount->directory, *mount);
  CFS_ASSIGN_OR_RETURN(auto daemon, FindDaemonOf(*mount));
  if (daemon) return daemon;
  return Fail(Failure::kOther, "the daemon behind " + mount->directory +
                                   " has died; clear the mount with 'cipherfs unmount', then "
                                   "mount " +
                                   mount->source + " again");
}

StatusOr<std::unique_ptr<DaemonClient>> FindDaemonOf(const MountEntry& mount) {
  if (mount.owner != getuid()) {
    return Fail(Failure::kNotPermitted, mount.directory + " was mounted by user " +
                                            std::to_string(mount.owner) +
                                            "; run the command as that user");
  }
  const auto serves_it = [&](const DaemonClient& daemon) {
    return daemon.is_mounted() && daemon.greeting().mount_device() == mount.device;
  };
  CFS_ASSIGN_OR_RETURN(auto daemon, Connect(MountTag(mount.source), mount.source, serves_it));
  if (daemon || IsDead(mount)) return daemon;
  return Fail(Failure::kOther, "cannot reach the daemon behind " + mount.directory +
                                   "; run the command in the network namespace that mounted it");
}

StatusOr<std::string> VaultDirectoryOf(const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> mount, FindMountAt(vault));
  return mount ? mount->source : vault;
}

Status CheckOutsideVault(const std::string& path, const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const std::string directory, VaultDirectoryOf(vault));
  if (!IsWithin(path, directory)) return Ok();
  return Fail(Failure::kOther, path + " is inside the vault's directory " + directory +
                                   ", which is for ciphertext only; choose a place outside it");
}

StatusOr<std::unique_ptr<UnlockedVault>> Unlock(const std::string& vault,
                                                const PasswordSource& password) {
  CFS_ASSIGN_OR_RETURN(const Password secret, password.Read(vault));
  CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(vault, secret, {}, kLockWait));
  CFS_RETURN_IF_ERROR(CheckInterrupt());
  return unlocked;
}

Status WithService(const Arguments& arguments, Access access,
                   const std::function<Status(Service&)>& work) {
  const std::string& path = arguments["VAULT"];
  CFS_ASSIGN_OR_RETURN(const PasswordSource password, PasswordSource::From(arguments));
  CFS_ASSIGN_OR_RETURN(const auto daemon, FindDaemon(path));
  if (daemon && access == Access::kPrivileged) {
    CFS_ASSIGN_OR_RETURN(const std::string directory, VaultDirectoryOf(path));
    CFS_ASSIGN_OR_RETURN(const Password secret, password.Read(directory));
    CFS_RETURN_IF_ERROR(CheckPassword(directory, secret));
  }
  if (daemon) {
    // Another version might ignore a field that it does not know, and do something else.
    if (daemon->greeting().version() == CIPHERFS_VERSION) return work(*daemon);
    return Fail(Failure::kOther, path + " was mounted by cipherfs " + daemon->greeting().version() +
                                     "; unmount it and mount it again");
  }

  CFS_ASSIGN_OR_RETURN(auto unlocked, Unlock(path, password));
  CFS_ASSIGN_OR_RETURN(const auto vault,
                       Vault::Open(std::move(unlocked), {.read_only = access == Access::kRead}));
  LocalService service(*vault);
  Status status = work(service);
  status.Update(vault->Close());
  return status;
}

StatusOr<rpc::Response> CallWithProgress(Service& service, const rpc::Request& request,
                                         std::string_view noun, const FindingSink& show_finding) {
  Progress progress(-1);
  const ByteSink events = ReceiveEvents([&](const rpc::Event& event) -> Status {
    CFS_RETURN_IF_ERROR(CheckInterrupt());
    if (event.finding_case() == rpc::Event::FINDING_NOT_SET) {
      progress.Show(event.done(), event.total(), noun);
      return Ok();
    }
    progress.Erase();
    return show_finding ? show_finding(event) : Ok();
  });
  return service.Call(request, {.output = events});
}

StatusOr<rpc::Response> CallVault(const Arguments& arguments, Access access,
                                  const rpc::Request& request, std::string_view noun,
                                  const FindingSink& show_finding) {
  rpc::Response response;
  CFS_RETURN_IF_ERROR(WithService(arguments, access, [&](Service& service) -> Status {
    CFS_ASSIGN_OR_RETURN(response, CallWithProgress(service, request, noun, show_finding));
    return Ok();
  }));
  return response;
}

}  // namespace cipherfs
