#include "tests/support/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "tests/support/system_call.h"

namespace cipherfs {
namespace {

bool Ready(int descriptor, int16_t events, std::chrono::milliseconds within) {
  pollfd wanted{.fd = descriptor, .events = events};
  return TEMP_FAILURE_RETRY(poll(&wanted, 1, static_cast<int>(within.count()))) > 0;
}

std::vector<std::string> MakeEnvironment(const std::map<std::string, std::string>& extra) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string name(text.substr(0, text.find('=')));
    if (!name.starts_with("CIPHERFS_") && name != "XDG_RUNTIME_DIR" && !extra.contains(name)) {
      entries.emplace_back(text);
    }
  }
  for (const auto& [name, value] : extra) entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

// Appends what `read_more`, which is read or pread, has to give now.
void Drain(std::string& text, const std::function<ssize_t(char*, size_t)>& read_more) {
  std::array<char, 65536> chunk;
  for (ssize_t count = 0; (count = read_more(chunk.data(), chunk.size())) > 0;) {
    text.append(chunk.data(), count);
  }
}

void DrainFile(int file, std::string& text) {
  Drain(text, [&](char* out, size_t size) { return pread(file, out, size, text.size()); });
}

}  // namespace

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

int OpenPidfd(pid_t pid) { return ThrowOnError(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))); }

void SignalPidfd(int pidfd, int signal) {
  syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0);
}

Process::Process(std::vector<std::string> arguments, const ProcessOptions& options)
    : name_(testing::PrintToString(arguments)),
      output_(ThrowOnError(memfd_create("out", MFD_CLOEXEC))) {
  std::signal(SIGPIPE, SIG_IGN);
  std::array<int, 2> pipe{};
  ThrowOnError(pipe2(pipe.data(), O_CLOEXEC));
  input_ = pipe[1];
  fcntl(input_, F_SETFL, O_NONBLOCK);
  if (options.terminal) {
    ThrowOnError(openpty(&terminal_, &error_, nullptr, nullptr, nullptr));
    fcntl(terminal_, F_SETFL, O_NONBLOCK);
  } else {
    error_ = ThrowOnError(memfd_create("err", MFD_CLOEXEC));
  }
  std::vector<std::string> environment = MakeEnvironment(options.environment);
  const std::vector<char*> argv = Pointers(arguments);
  const std::vector<char*> envp = Pointers(environment);

  pid_ = ThrowOnError(fork());
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (const int signal : {SIGPIPE, SIGINT, SIGHUP}) std::signal(signal, SIG_DFL);
    setsid();
    if (options.terminal) ioctl(error_, TIOCSCTTY, 0);
    dup2(pipe[0], STDIN_FILENO);
    dup2(output_, STDOUT_FILENO);
    dup2(error_, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
      execvpe(argv[0], argv.data(), envp.data());
    }
    _exit(127);
  }
  close(pipe[0]);
  pidfd_ = OpenPidfd(pid_);
}

Process::~Process() {
  if (!code_) {
    Signal(SIGKILL);
    if (HasEnded(kPatience)) waitpid(pid_, nullptr, 0);
  }
  for (const int descriptor : {pidfd_, input_, output_, error_, terminal_}) {
    if (descriptor >= 0) close(descriptor);
  }
}

bool Process::Feed(std::string_view bytes) const {
  while (!bytes.empty() && Ready(input_, POLLOUT, kPatience)) {
    const ssize_t count = write(input_, bytes.data(), bytes.size());
    if (count < 0) break;
    bytes.remove_prefix(count);
  }
  return bytes.empty();
}

void Process::Type(std::string_view keys) const {
  EXPECT_EQ(write(terminal_, keys.data(), keys.size()), std::ssize(keys));
}

void Process::Signal(int signal) const { SignalPidfd(pidfd_, signal); }

bool Process::WaitForError(std::string_view text) {
  const auto seen = [&] { return ErrorSoFar().contains(text); };
  Eventually([&] { return seen() || HasEnded(); });
  return seen();
}

bool Process::HasEnded(std::chrono::milliseconds within) const {
  return Ready(pidfd_, POLLIN, within);
}

bool Process::Echoes() const {
  termios settings{};
  ThrowOnError(tcgetattr(terminal_, &settings));
  return (settings.c_lflag & ECHO) != 0;
}

Outcome Process::Wait(std::chrono::seconds timeout) {
  if (!code_) {
    if (!HasEnded(timeout)) {
      ADD_FAILURE() << name_ << " did not end in time: " << ErrorSoFar();
      Signal(SIGKILL);
    }
    int status = 0;
    if (!HasEnded(kPatience) || waitpid(pid_, &status, 0) < 0) return {};
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  Outcome outcome{.code = *code_, .err = ErrorSoFar()};
  DrainFile(output_, outcome.out);
  return outcome;
}

Outcome Process::Finish(std::chrono::seconds timeout) {
  if (input_ >= 0) close(std::exchange(input_, -1));
  return Wait(timeout);
}

const std::string& Process::ErrorSoFar() {
  if (terminal_ < 0) {
    DrainFile(error_, error_text_);
  } else {
    Drain(error_text_, [&](char* out, size_t size) { return read(terminal_, out, size); });
  }
  return error_text_;
}

}  // namespace cipherfs
