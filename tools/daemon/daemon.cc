#include "tools/daemon/daemon.h"

#include <algorithm>

#include "storage/base/log.h"
#include "storage/base/ticker.h"
#include "tools/control/address.h"
#include "tools/control/server.h"
#include "tools/daemon/stop_watcher.h"
#include "tools/output/console.h"
#include "tools/service/local_service.h"
#include "tools/system/mount_table.h"
#include "vault/sync/sync.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

// This daemon's line in the mount table, which moves if a directory above it is renamed.
class OwnMount {
 public:
  explicit OwnMount(const std::string& directory)
      : first_seen_(FindMountAt(directory).value_or(std::nullopt)) {}

  // Empty once it is unmounted.
  std::optional<MountEntry> Find() const {
    if (!first_seen_) return std::nullopt;
    const StatusOr<std::vector<MountEntry>> mounts = ReadMountTable();
    if (!mounts.ok()) return first_seen_;
    const auto found = std::ranges::find_if(*mounts, [&](const MountEntry& mount) {
      return mount.device == first_seen_->device && mount.source == first_seen_->source;
    });
    return found == mounts->end() ? std::nullopt : std::optional(*found);
  }

  bool is_unmounted() const { return first_seen_ && !Find(); }

  rpc::Greeting Describe() const {
    rpc::Greeting greeting;
    greeting.set_version(CIPHERFS_VERSION);
    if (const std::optional<MountEntry> mount = Find()) {
      greeting.set_mount_directory(mount->directory);
      greeting.set_mount_device(mount->device);
    }
    return greeting;
  }

  // Leaves it to the kernel to say whether it is busy, so that no file can be opened in between.
  void UnmountUnlessBusy() const {
    const std::optional<MountEntry> mount = Find();
    if (!mount) return;
    const auto top = FindMountAt(mount->directory).value_or(std::nullopt);
    if (!top || top->id != mount->id) return;  // Something else is mounted over it.
    const Status status = Unmount(*mount, IfBusy::kFail);
    if (!status.ok() && FailureOf(status) != Failure::kInUse) LogWarning(MessageOf(status));
  }

 private:
  const std::optional<MountEntry> first_seen_;
};

// Lets go of the mount point: while it is open, an automounter takes the mount for busy.
StatusOr<std::unique_ptr<Mount>> MountAndSeal(Vault& vault, MountPoint mount_point,
                                              const MountOptions& options) {
  mount_point.Unseal();
  StatusOr<std::unique_ptr<Mount>> mount = Mount::Start(vault, options);
  if (!mount.ok()) {
    mount_point.Restore();
  } else if (const Status sealed = mount_point.Seal(); !sealed.ok()) {
    Tell(MessageOf(sealed));
  }
  return mount;
}

// Stops serving once nothing uses the mount any more. Unmounting does not end it while another
// namespace, such as a container's, has a copy.
class Closer {
 public:
  Closer(Mount& mount, const OwnMount& own) : mount_(mount), own_(own) {}

  Status Start() {
    return ticker_.Start(std::chrono::milliseconds(250), [this] {
      if (IsInUse()) return true;
      mount_.Stop();
      return false;
    });
  }

  // Fails if it is still mounted here. Returns whether closing has to wait for its users.
  StatusOr<bool> Begin() {
    if (!own_.is_unmounted()) {
      return Fail(
          Failure::kInUse,
          "the vault stays open, as it is mounted in its daemon's namespace; unmount it there");
    }
    ticker_.Arm();
    return IsInUse();
  }
  void Cancel() { ticker_.Stop(); }

 private:
  // A program such as tar often has no file open.
  bool IsInUse() const { return mount_.IdleTime() < std::chrono::seconds(1); }

  Mount& mount_;
  const OwnMount& own_;
  Ticker ticker_;
};

Status WaitForUnmount(Mount& mount, const OwnMount& own, Closer& closer,
                      const ControlServer& server, std::optional<std::chrono::seconds> idle,
                      const std::function<void()>& ready) {
  StopWatcher::Actions actions{.on_signal = [&] { mount.Stop(); }};
  if (idle) {
    actions.on_timer = [&]() -> std::chrono::nanoseconds {
      const auto unused = std::min(mount.IdleTime(), server.IdleTime());
      if (unused < *idle) return *idle - unused;
      own.UnmountUnlessBusy();
      closer.Begin().IgnoreError();  // It was busy.
      return *idle;
    };
  }
  const StatusOr<std::unique_ptr<StopWatcher>> watcher = StopWatcher::Start(std::move(actions));
  if (watcher.ok()) {
    ready();
  } else {
    mount.Stop();
  }
  Status status = watcher.status();
  status.Update(mount.Wait());
  return status;
}

}  // namespace

Status ServeVault(std::unique_ptr<UnlockedVault> unlocked, MountPoint mount_point,
                  DaemonOptions options, const std::function<void()>& ready) {
  if (unlocked->is_read_only() && !std::exchange(options.mount.read_only, true))
    Tell(options.mount.source + " cannot be written, so it is mounted read-only.");
  // Listens first, so that a command that comes during a long recovery waits for it.
  CFS_ASSIGN_OR_RETURN(const std::string tag, DirectoryTag(unlocked->directory().path()));
  CFS_ASSIGN_OR_RETURN(Descriptor listener, Listen(tag, MountTag(options.mount.source)));
  CFS_ASSIGN_OR_RETURN(const auto vault,
                       Vault::Open(std::move(unlocked), {.read_only = options.mount.read_only,
                                                         .applies_retention = true,
                                                         .syncs = true,
                                                         .listens_on = options.listens_on}));
  StatusOr<std::unique_ptr<Mount>> mount =
      MountAndSeal(*vault, std::move(mount_point), options.mount);
  if (!mount.ok()) {
    vault->Close().IgnoreError();
    return mount.status();
  }

  const OwnMount own(options.mount.directory);
  Closer closer(**mount, own);
  LocalService service(*vault, options.mount.directory, [&] { return closer.Begin(); });
  ControlServer server(std::move(listener), service, [&] { return own.Describe(); });
  Status started = closer.Start();
  if (started.ok()) started = server.Start();
  if (!started.ok()) return started;  // The destructors unmount and close the vault.
  Status status = WaitForUnmount(**mount, own, closer, server, options.idle, ready);

  server.StopServing();
  closer.Cancel();
  mount->reset();
  Status published;
  if (service.publishes_at_unmount()) {
    published = SyncVault(*vault, {.scope = SyncScope::kPublishing}).status();
  }
  status.Update(vault->Close());
  status = Annotate(status, options.mount.directory +
                                " is unmounted, but its latest changes may not have been saved");
  status.Update(Annotate(
      published, options.mount.directory + " is unmounted and saved, but not all published"));
  server.SayFarewell(status);
  return status;
}

}  // namespace cipherfs
