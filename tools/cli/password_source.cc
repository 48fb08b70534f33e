#include "tools/cli/password_source.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "tools/output/text.h"
#include "tools/system/child_process.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

// Far more than a password, as a password manager may print notes after it.
constexpr size_t kMaxSecretBytes = 64 * kKiB;

enum class Until : uint8_t { kEndOfLine, kEnd };

// A byte at a time, which leaves the rest of a pipe or a terminal's input for the next reader.
StatusOr<SecretBytes> ReadSecret(int descriptor, Until until, const std::string& name) {
  SecretBytes text;
  char byte = 0;
  while (until == Until::kEnd || byte != '\n') {
    CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(descriptor, {&byte, 1}, name));
    if (count == 0) break;
    if (text.size() == kMaxSecretBytes) {
      return Fail(Failure::kBadInput, name + " is too long to be a password or a key");
    }
    text.Append({&byte, 1});
  }
  return text;
}

StatusOr<SecretBytes> ReadSecretFile(const std::string& path, Until until) {
  if (NamesStandardInput(path)) return ReadSecret(STDIN_FILENO, until, "standard input");
  CFS_ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(path, O_RDONLY));
  return ReadSecret(file.get(), until, path);
}

template <class Secret>
StatusOr<Secret> Parse(const SecretBytes& text, const std::string& origin) {
  StatusOr<Secret> secret = Secret::Parse(text.Reveal());
  if (!secret.ok()) return Annotate(secret.status(), origin);
  return secret;
}

StatusOr<Password> RunPasswordCommand(const std::string& command) {
  const std::string name = "the password command's output";
  SecretBytes text;
  const auto keep_output = [&](int pipe) {
    CFS_ASSIGN_OR_RETURN(text, ReadSecret(pipe, Until::kEnd, name));
    return Ok();
  };
  CFS_ASSIGN_OR_RETURN(const int code,
                       RunProgram({"/bin/sh", "-c", command}, STDOUT_FILENO, keep_output));
  if (code != 0) {
    // The command is not quoted back: it may hold the password.
    return Fail(Failure::kOther, "the password command failed with exit code " +
                                     std::to_string(code) + "; run it by itself to see why");
  }
  return Parse<Password>(text, name);
}

StatusOr<Password> Prompt(const std::string& question) {
  const StatusOr<Descriptor> terminal = Descriptor::Open("/dev/tty", O_RDWR);
  termios saved{};
  if (!terminal.ok() || tcgetattr(terminal->get(), &saved) != 0) {
    return Fail(Failure::kBadInput,
                "there is no terminal on which to ask for the password; name a file that holds "
                "it with an option (see --help)");
  }
  const int tty = terminal->get();
  termios silent = saved;
  silent.c_lflag = (silent.c_lflag & ~(ECHO | ECHONL)) | ICANON;
  silent.c_cc[VSUSP] = _POSIX_VDISABLE;  // The shell would resume the prompt with echo on.
  if (tcsetattr(tty, TCSANOW, &silent) != 0) return SystemError(errno, "cannot turn off echo");
  const absl::Cleanup restore = [&] {
    tcsetattr(tty, TCSANOW, &saved);
    WriteAll(tty, "\n", "the terminal").IgnoreError();
  };
  CFS_RETURN_IF_ERROR(WriteAll(tty, EscapeForTerminal(question) + ": ", "the terminal"));
  CFS_ASSIGN_OR_RETURN(const SecretBytes text, ReadSecret(tty, Until::kEndOfLine, "the terminal"));
  return Password::Parse(text.Reveal());
}

std::string Variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): no thread calls setenv.
  return value == nullptr ? "" : value;
}

}  // namespace

std::vector<Parameter> WithPasswordOptions(std::vector<Parameter> parameters) {
  parameters.push_back(
      {"--password-file", "FILE", "Read the password from the first line of FILE"});
  parameters.push_back({"--password-command", "COMMAND", "Read it from a shell command's output"});
  return parameters;
}

bool NamesStandardInput(const std::string& path) {
  return path == "-" || path == "/dev/stdin" || path == "/dev/fd/0";
}

StatusOr<PasswordSource> PasswordSource::From(const Arguments& arguments) {
  PasswordSource source;
  if (arguments.Has("--password-file") || arguments.Has("--password-command")) {
    source.file_ = arguments.Find("--password-file").value_or("");
    source.command_ = arguments.Find("--password-command").value_or("");
    if (source.file_.empty() == source.command_.empty()) {
      return Fail(Failure::kBadInput,
                  "give a value to exactly one of --password-file and --password-command");
    }
    return source;
  }
  source.file_ = Variable("CIPHERFS_PASSWORD_FILE");
  source.command_ = Variable("CIPHERFS_PASSWORD_COMMAND");
  if (!source.file_.empty() && !source.command_.empty()) {
    return Fail(Failure::kBadInput,
                "CIPHERFS_PASSWORD_FILE and CIPHERFS_PASSWORD_COMMAND are both set; unset one");
  }
  return source;
}

PasswordSource PasswordSource::FileOrTerminal(std::string path) {
  PasswordSource source;
  source.file_ = std::move(path);
  return source;
}

StatusOr<Password> PasswordSource::Read(const std::string& vault) const {
  if (!command_.empty()) return RunPasswordCommand(command_);
  if (file_.empty()) return Prompt("Password for " + vault);
  CFS_ASSIGN_OR_RETURN(const SecretBytes text, ReadSecretFile(file_, Until::kEndOfLine));
  return Parse<Password>(text, file_);
}

StatusOr<Password> PasswordSource::ReadNew(const std::string& vault) const {
  if (!command_.empty() || !file_.empty()) return Read(vault);
  CFS_ASSIGN_OR_RETURN(Password first, Prompt("New password for " + vault));
  CFS_ASSIGN_OR_RETURN(const Password second, Prompt("Repeat it"));
  if (first.Reveal() != second.Reveal()) {
    return Fail(Failure::kOther, "the two passwords differ, so nothing was changed; try again");
  }
  return first;
}

StatusOr<RecoveryKey> ReadRecoveryKey(const std::string& path) {
  // A file may have it on several lines, but nobody would think of ending typed input with Ctrl-D.
  const bool typed = NamesStandardInput(path) && isatty(STDIN_FILENO) != 0;
  CFS_ASSIGN_OR_RETURN(const SecretBytes text,
                       ReadSecretFile(path, typed ? Until::kEndOfLine : Until::kEnd));
  return Parse<RecoveryKey>(text, path);
}

}  // namespace cipherfs
