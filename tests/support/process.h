#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace cipherfs {

// How long anything that should take a moment may take. Generous, for sanitizers on a busy machine.
inline constexpr std::chrono::seconds kPatience{60};

// Polls `condition` until it holds; false if kPatience ran out first.
bool Eventually(const std::function<bool()>& condition);

struct ProcessOptions {
  // Set on top of this process's, less its CIPHERFS_ variables and XDG_RUNTIME_DIR.
  std::map<std::string, std::string> environment = {};
  std::string directory = {};  // The working directory, if not this process's.
  // A controlling terminal, which also serves as standard error. Without it there is none.
  bool terminal = false;
};

struct Outcome {
  int code = -1;  // 128 plus the signal, if one ended it.
  std::string out;
  std::string err;

  friend std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
    return stream << "exit code " << outcome.code << ", standard error: " << outcome.err;
  }
};

// A program with a pipe for its input and its output captured. It gets SIGTERM if the thread that
// started it dies, and SIGKILL from the destructor. For one thread at a time, but for Signal.
class Process {
 public:
  // The first argument is looked up on PATH.
  explicit Process(std::vector<std::string> arguments, const ProcessOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const { return pid_; }

  // False if the program closed its input or stopped reading.
  bool Feed(std::string_view bytes) const;
  void Type(std::string_view keys) const;
  void Signal(int signal) const;

  // False if the program ended, or kPatience ran out, without `text` on its standard error.
  bool WaitForError(std::string_view text);
  bool HasEnded(std::chrono::milliseconds within = {}) const;
  // Whether the terminal shows what is typed.
  bool Echoes() const;

  // Leaves the input open. Fails the test, and kills the program, if it does not end in time.
  Outcome Wait(std::chrono::seconds timeout = kPatience);
  // Ends the input, and waits.
  Outcome Finish(std::chrono::seconds timeout = kPatience);

 private:
  const std::string& ErrorSoFar();

  std::string name_;
  pid_t pid_ = -1;
  int pidfd_ = -1;  // Signals go through it, so that they cannot reach a later owner of the pid.
  int input_ = -1;
  int output_ = -1;
  int error_ = -1;
  int terminal_ = -1;
  std::string error_text_;
  std::optional<int> code_;
};

// A descriptor for a process, and a signal through it. Debian 12's glibc has neither for C++.
int OpenPidfd(pid_t pid);
void SignalPidfd(int pidfd, int signal);

}  // namespace cipherfs
