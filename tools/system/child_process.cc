#include "tools/system/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tools/system/descriptor.h"
#include "tools/system/interrupt.h"

namespace cipherfs {
namespace {

StatusOr<pid_t> Spawn(std::vector<std::string>& arguments, int captured, int pipe) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, pipe, captured);
  if (isatty(STDIN_FILENO) == 0) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }

  // What this process blocks or ignores is no business of the child's.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0].c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "cannot run " + arguments[0]);
  return child;
}

}  // namespace

int ShellExitCode(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

StatusOr<int> RunProgram(std::vector<std::string> arguments, int captured,
                         const std::function<Status(int pipe)>& consume) {
  CFS_ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
  CFS_ASSIGN_OR_RETURN(const pid_t child, Spawn(arguments, captured, pipe.writer.get()));
  pipe.writer = Descriptor();

  Status status = consume(pipe.reader.get());
  int result = 0;
  if (status.ok() && RetryUnlessInterrupted([&] { return waitpid(child, &result, 0); }) < 0) {
    status = SystemError(errno, "cannot wait for " + arguments[0]);
  }
  if (!status.ok()) {
    kill(child, SIGTERM);
    return status;
  }
  return ShellExitCode(result);
}

}  // namespace cipherfs
