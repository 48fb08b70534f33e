// mount and unmount.

#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "fuse/mount.h"
#include "storage/stores/store_url.h"
#include "tools/cli/mount_options.h"
#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/daemon/background.h"
#include "tools/daemon/daemon.h"
#include "tools/output/console.h"
#include "tools/system/paths.h"
#include "tools/system/process_setup.h"
#include "tools/system/utab.h"
#include "vault/text/quantities.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

StatusOr<DaemonOptions> ParseOptions(const Arguments& arguments) {
  DaemonOptions options;
  options.mount.read_only = arguments.Has("--read-only");
  if (const std::optional<std::string> idle = arguments.Find("--idle")) {
    CFS_ASSIGN_OR_RETURN(options.idle, ParseDuration(*idle));
  }
  if (const std::optional<std::string> address = arguments.Find("--listen")) {
    CFS_ASSIGN_OR_RETURN(const StoreUrl url, StoreUrl::FromPeerAddress(*address));
    options.listens_on = url.endpoint;
  }
  for (const std::string& list : arguments.All("-o")) {
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> split, SplitMountOptions(list));
    for (const std::string& option : split) {
      if (option.starts_with("fsname=") || option.starts_with("subtype=")) {
        return Fail(
            Failure::kBadInput,
            "-o " + option + " would hide the mount from cipherfs's commands; leave it out");
      }
      if (option == "ro") {
        options.mount.read_only = true;
      } else if (option != "rw") {
        options.mount.fuse_options.push_back(option);
      }
    }
  }
  return options;
}

// Another daemon may have mounted `directory` by now.
void RemoveUnusedUtabEntry(const std::string& directory) {
  const StatusOr<std::vector<MountEntry>> mounts = ReadMountTable();
  if (mounts.ok() && !std::ranges::contains(*mounts, directory, &MountEntry::directory))
    SetUtabEntry(directory, false).IgnoreError();
}

Status ClearDeadMount(const MountEntry& mount) {
  CFS_RETURN_IF_ERROR(Unmount(mount, IfBusy::kDetach));
  RemoveUnusedUtabEntry(mount.directory);
  Tell("Cleared the mount at " + mount.directory + ", whose daemon had died.");
  return Ok();
}

Status CheckNotMounted(const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const auto daemon, FindDaemon(vault));
  if (!daemon) return Ok();
  return Fail(Failure::kInUse, vault + " is already mounted at " +
                                   daemon->greeting().mount_directory() +
                                   "; use it there, or run 'cipherfs unmount' on that first");
}

Status MakeRoomAt(const std::string& directory) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> mount, FindMountAt(directory));
  if (!mount) return Ok();
  if (IsDead(*mount)) return ClearDeadMount(*mount);
  return Fail(Failure::kInUse, mount->source + " is mounted at " + directory +
                                   "; unmount it first, or choose another directory");
}

Status MountVault(const Arguments& arguments) {
  const std::vector<int> inherited = OpenDescriptors();
  const std::string& vault = arguments["VAULT"];
  CFS_ASSIGN_OR_RETURN(DaemonOptions options, ParseOptions(arguments));
  CFS_ASSIGN_OR_RETURN(const PasswordSource password, PasswordSource::From(arguments));
  CFS_RETURN_IF_ERROR(CheckNotMounted(vault));
  CFS_RETURN_IF_ERROR(MakeRoomAt(arguments["DIR"]));
  CFS_ASSIGN_OR_RETURN(MountPoint mount_point, MountPoint::Check(arguments["DIR"], vault));
  options.mount.directory = mount_point.path();
  options.mount.source = vault;
  CFS_RETURN_IF_ERROR(Mount::CheckAvailable(options.mount));

  CFS_ASSIGN_OR_RETURN(auto unlocked, Unlock(vault, password));
  options.mount.source = unlocked->directory().path();
  const Job serve = [&](const std::function<void()>& ready) {
    // Fails for users other than root, whose umount finds the helper without an entry.
    SetUtabEntry(options.mount.directory, true).IgnoreError();
    Status status = ServeVault(std::move(unlocked), std::move(mount_point), options, ready);
    RemoveUnusedUtabEntry(options.mount.directory);
    return status;
  };
  if (!arguments.Has("--foreground")) return RunInBackground(serve, inherited);
  return RunInForeground(serve, [&] {
    Tell("Mounted " + options.mount.source + " at " + options.mount.directory +
         (isatty(STDERR_FILENO) != 0 ? "; Ctrl-C unmounts it." : "."));
    sd_notify(0, "READY=1");
  });
}

// DIR may also be the directory of a mounted vault.
StatusOr<MountEntry> FindMount(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> mount, FindMountAt(path));
  if (mount) return *mount;
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  const StatusOr<std::string> resolved = ResolvePath(path);
  for (const MountEntry& other : mounts) {
    if (!resolved.ok() || other.source != *resolved) continue;
    CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> top, FindMountAt(other.directory));
    if (top && top->id == other.id) return other;
  }
  return Fail(Failure::kOther, "no vault is mounted at " + path +
                                   "; 'findmnt -t fuse.cipherfs' lists those that are");
}

// A copy of the mount in another namespace, as a sandbox or a container has, keeps the daemon
// serving. It is asked to close on `spare`, since that may cut the connection off.
Status AwaitClosing(DaemonClient& daemon, DaemonClient* spare, const std::string& vault) {
  CFS_ASSIGN_OR_RETURN(const bool has_closed,
                       WaitReadable(daemon.descriptor(), std::chrono::seconds(2)));
  if (has_closed) return daemon.AwaitExit();
  rpc::Request request;
  request.mutable_close();
  const StatusOr<rpc::Response> answer =
      spare != nullptr ? spare->Call(request, {}) : rpc::Response();
  // Any other failure means that it is closing already.
  if (FailureOf(answer.status()) == Failure::kInUse) return answer.status();
  Tell("Waiting for the daemon to close " + vault +
       (answer.ok() && answer->is_in_use() ? "; a container or sandbox is using it" : ""));
  return daemon.AwaitExit();
}

Status UnmountVault(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const MountEntry mount, FindMount(arguments["DIR"]));
  CFS_ASSIGN_OR_RETURN(const auto daemon, FindDaemonOf(mount));
  const bool publishes = arguments.Has("--sync");
  if (!daemon) {
    CFS_RETURN_IF_ERROR(ClearDeadMount(mount));
    if (!publishes) return Ok();
    return Fail(Failure::kOther, "nothing was published; run 'cipherfs sync' on " + mount.source);
  }
  if (publishes) {
    rpc::Request request = SyncRequest(rpc::Sync::PUBLISHING);
    request.mutable_sync()->set_publishes_at_unmount(true);
    CFS_RETURN_IF_ERROR(
        Annotate(CallWithProgress(*daemon, request).status(), mount.directory + " stays mounted"));
  }
  CFS_ASSIGN_OR_RETURN(const auto spare, FindDaemonOf(mount));
  CFS_RETURN_IF_ERROR(UnmountOnceQuiet(mount));

  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> left, ReadMountTable());
  for (const MountEntry& other : left) {
    if (other.device != mount.device || other.source != mount.source) continue;
    return Fail(Failure::kInUse, "the vault stays open, as it is also mounted at " +
                                     other.directory + "; unmount that too");
  }
  return AwaitClosing(*daemon, spare.get(), mount.source);
}

}  // namespace

Command MountCommand() {
  return {
      .name = "mount",
      .summary = "Show a vault as an ordinary directory",
      .parameters = WithPasswordOptions({
          {"VAULT", "", "The vault's directory", Parameter::Count::kRequired},
          {"DIR", "", "An empty directory to mount it on", Parameter::Count::kRequired},
          {"--foreground", "", "Stay attached, and log to standard error"},
          {"--read-only", "", "Refuse every change"},
          {"--idle", "DURATION", "Unmount after this long without use, such as 30m"},
          {"--listen", "ADDR:PORT", "Serve the vault's other devices there, such as 0.0.0.0:7420"},
          {"-o", "OPTIONS", "FUSE options, such as allow_other", Parameter::Count::kRepeated},
      }),
      .run = MountVault,
      .example = "~/vault ~/Vault --idle 30m",
      .guesses = {"open", "unlock"}};
}

Command UnmountCommand() {
  return {.name = "unmount",
          .summary = "Unmount a vault, and wait until everything is saved",
          .parameters = {{"DIR", "", "The mount point, or the vault's directory",
                          Parameter::Count::kRequired},
                         {"--sync", "", "Also wait until the stores have everything"}},
          .run = UnmountVault,
          .example = "~/Vault",
          .guesses = {"umount", "lock", "close"}};
}

}  // namespace cipherfs
