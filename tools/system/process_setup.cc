#include "tools/system/process_setup.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <tuple>

#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

bool IsOpen(int descriptor) { return fcntl(descriptor, F_GETFD) >= 0; }

}  // namespace

void PrepareProcess() {
  // Neither is enough alone: the limit does not bind a core_pattern pipe, and suid_dumpable can
  // override the flag.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  prctl(PR_SET_DUMPABLE, 0);

  // Otherwise a file of the vault could take the number, and be sent plaintext. Each is opened the
  // wrong way round, so that using it still fails.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (!IsOpen(stream)) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }

  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, waitpid would report nothing.
}

void FindHome() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  if (const passwd* const user = getpwuid(geteuid())) setenv("HOME", user->pw_dir, 0);
}

mode_t CurrentUmask() {
  const mode_t mask = umask(0);
  umask(mask);
  return mask;
}

std::vector<int> OpenDescriptors() {
  std::vector<int> descriptors;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored)) {
    descriptors.push_back(std::stoi(entry.path().filename()));
  }
  // The listing included its own descriptor.
  std::erase_if(descriptors, [](int number) { return number <= STDERR_FILENO || !IsOpen(number); });
  return descriptors;
}

void ReleaseTerminalAndDirectory() {
  const Descriptor null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
  std::ignore = chdir("/");
}

}  // namespace cipherfs
