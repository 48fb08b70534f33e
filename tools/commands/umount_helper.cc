#include "tools/commands/umount_helper.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "tools/commands/find_vault.h"
#include "tools/output/console.h"
#include "tools/system/child_process.h"
#include "tools/system/descriptor.h"
#include "tools/system/mount_table.h"

namespace cipherfs {
namespace {

constexpr int kUmountExitUsage = 1;
constexpr int kUmountExitFailure = 32;

struct UmountRequest {
  std::string directory;
  std::vector<std::string> options;  // For `umount --internal-only`.
  // False with -l and -f, which must work when the daemon is stuck, and with -N.
  bool waits_for_daemon = true;
};

std::optional<UmountRequest> ParseUmountArguments(std::span<const std::string> arguments) {
  if (arguments.empty() || arguments.front().starts_with('-')) return std::nullopt;
  UmountRequest request{.directory = arguments.front(), .options = {}};
  for (size_t index = 1; index < arguments.size(); ++index) {
    const std::string& option = arguments[index];
    if (option == "-t" || option == "-N") {
      if (++index == arguments.size()) return std::nullopt;
      if (option == "-t") continue;
      request.options.insert(request.options.end(), {option, arguments[index]});
    } else if (option.size() > 1 && option.starts_with('-') &&
               option.find_first_not_of("nlfvr", 1) == std::string::npos) {
      request.options.push_back(option);
    } else {
      return std::nullopt;
    }
    if (option.find_first_of("lfN") != std::string::npos) request.waits_for_daemon = false;
  }
  return request;
}

// Gives root the ids of a mount's owner, since the daemon and its mount admit only that user.
class OwnerCredentials {
 public:
  explicit OwnerCredentials(const MountEntry& mount) {
    if (getuid() != 0 || mount.owner == 0) return;
    is_switched_ = setresuid(mount.owner, mount.owner, 0) == 0;
  }
  ~OwnerCredentials() {
    if (is_switched_ && setresuid(0, 0, 0) != 0) _exit(kUmountExitFailure);
  }
  OwnerCredentials(const OwnerCredentials&) = delete;
  OwnerCredentials& operator=(const OwnerCredentials&) = delete;

 private:
  bool is_switched_ = false;
};

// Null if the daemon is dead or out of reach, which must not prevent unmounting.
std::unique_ptr<DaemonClient> ConnectAsOwner(const MountEntry& mount) {
  const OwnerCredentials credentials(mount);
  return FindDaemonOf(mount).value_or(nullptr);
}

// Makes all closed files durable, for a daemon that goes on serving another mount of the vault.
Status SyncClosedFiles(const MountEntry& mount) {
  const StatusOr<Descriptor> root = Descriptor::Open(mount.directory, O_RDONLY | O_DIRECTORY);
  if (!root.ok() || fsync(root->get()) == 0) return Ok();
  return SystemError(errno, "the latest changes in " + mount.directory + " may not be saved");
}

// Leaves the options, the permission checks and the messages to umount(8).
StatusOr<int> RunUmountWithoutHelper(const UmountRequest& request) {
  std::vector<std::string> command = {"umount", "--internal-only"};
  command.append_range(request.options);
  command.insert(command.end(), {"--", request.directory});
  return RunProgram(command, STDOUT_FILENO,
                    [](int pipe) { return ReadInPieces(pipe, "the output of umount", Print); });
}

// Returns the daemon's result once it has exited, or nothing if it still serves a bind mount or
// another namespace. `probe` is a second connection, as a failed call ends its connection.
std::optional<Status> WaitForDaemonExit(const MountEntry& mount, DaemonClient& daemon,
                                        DaemonClient& probe) {
  const auto is_same_vault = [&](const MountEntry& other) {
    return other.device == mount.device && other.source == mount.source;
  };
  if (std::ranges::any_of(ReadMountTable().value_or(std::vector<MountEntry>()), is_same_vault))
    return std::nullopt;
  if (!WaitReadable(daemon.descriptor(), std::chrono::seconds(2)).value_or(true)) {
    rpc::Request request;
    request.mutable_get_status();
    if (probe.Call(request, {}).ok()) return std::nullopt;  // A closing daemon takes no calls.
  }
  return daemon.AwaitExit();
}

StatusOr<int> UnmountAndWait(const UmountRequest& request) {
  if (!request.waits_for_daemon) return RunUmountWithoutHelper(request);
  const std::optional<MountEntry> mount = FindMountAt(request.directory).value_or(std::nullopt);
  const std::unique_ptr<DaemonClient> daemon = mount ? ConnectAsOwner(*mount) : nullptr;
  const std::unique_ptr<DaemonClient> probe = daemon ? ConnectAsOwner(*mount) : nullptr;
  if (!probe) return RunUmountWithoutHelper(request);

  const Status synced = SyncClosedFiles(*mount);
  if (!UnmountOnceQuiet(*mount).ok()) {
    CFS_ASSIGN_OR_RETURN(const int exit_code, RunUmountWithoutHelper(request));
    if (exit_code != 0) return exit_code;
  }
  CFS_RETURN_IF_ERROR(WaitForDaemonExit(*mount, *daemon, *probe).value_or(synced));
  return 0;
}

}  // namespace

bool IsUmountHelper(std::string_view program) {
  return program.substr(program.rfind('/') + 1).starts_with("umount.");
}

int RunUmountHelper(std::span<const std::string> arguments) {
  const std::optional<UmountRequest> request = ParseUmountArguments(arguments);
  if (!request) {
    Tell("cipherfs: this is for umount(8): umount DIR");
    return kUmountExitUsage;
  }
  // umount passes on its caller's environment, which may have no PATH.
  setenv("PATH", "/usr/bin:/bin:/usr/sbin:/sbin", 0);  // NOLINT(concurrency-mt-unsafe): one thread.
  const StatusOr<int> exit_code = UnmountAndWait(*request);
  if (!exit_code.ok()) Tell("cipherfs: " + std::string(MessageOf(exit_code.status())));
  return exit_code.value_or(kUmountExitFailure);
}

}  // namespace cipherfs
