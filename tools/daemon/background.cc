#include "tools/daemon/background.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "storage/base/log.h"
#include "storage/crypto/locked_key.h"
#include "tools/control/channel.h"
#include "tools/daemon/stop_watcher.h"
#include "tools/system/interrupt.h"
#include "tools/system/logging.h"
#include "tools/system/process_setup.h"

namespace cipherfs {
namespace {

// The index, the open packs and the control socket together need more than the usual 1024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

[[noreturn]] void BecomeDaemon(const Job& job, Channel parent) {
  RelockKeysAfterFork();
  LogToSyslog();
  bool was_ready = false;
  const Status status = RunInForeground(job, [&] {
    was_ready = true;
    // Not sooner: during an automount, only the first process group may reach the mount point.
    setsid();
    ReleaseTerminalAndDirectory();
    parent.Send(FrameKind::kReply, EncodeReply(Ok())).IgnoreError();
  });
  if (!was_ready) {
    parent.Send(FrameKind::kReply, EncodeReply(status)).IgnoreError();
  } else if (!status.ok()) {
    LogWarning(MessageOf(status));
  }
  _exit(status.ok() ? EXIT_SUCCESS : EXIT_FAILURE);
}

Status AwaitReady(pid_t daemon, Channel channel) {
  const StatusOr<std::string> reply = channel.Receive(FrameKind::kReply);
  Status status = reply.ok() ? ParseReply(*reply).status() : reply.status();
  if (status.ok()) return status;
  if (!reply.ok()) kill(daemon, SIGTERM);
  while (waitpid(daemon, nullptr, 0) < 0 && errno == EINTR) {
  }
  if (!IsHangUp(reply.status())) return status;
  return Fail(Failure::kOther, "the daemon died as it started; add --foreground to see why");
}

}  // namespace

Status RunInForeground(const Job& job, const std::function<void()>& ready) {
  BlockStopSignals();
  CFS_RETURN_IF_ERROR(CheckInterrupt());
  RaiseDescriptorLimit();
  return job(ready);
}

Status RunInBackground(const Job& job, const std::vector<int>& inherited) {
  constexpr std::string_view kAction = "cannot start the daemon";
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError(errno, kAction);
  }
  Descriptor parent_end(ends[0]);
  Descriptor daemon_end(ends[1]);
  const pid_t daemon = fork();
  if (daemon < 0) return SystemError(errno, kAction);
  if (daemon == 0) {
    parent_end = Descriptor();
    for (const int descriptor : inherited) close(descriptor);
    BecomeDaemon(job, Channel(std::move(daemon_end)));
  }
  daemon_end = Descriptor();
  return AwaitReady(daemon, Channel(std::move(parent_end)));
}

}  // namespace cipherfs
