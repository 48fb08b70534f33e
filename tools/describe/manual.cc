#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "tools/describe/describe.h"

namespace cipherfs {
namespace {

constexpr const char* kOpening = R"(.TH CIPHERFS 1 "" "cipherfs )" CIPHERFS_VERSION R"("
.nh
.ad l
.SH NAME
cipherfs \- an encrypted directory that keeps every saved version of every file
.SH SYNOPSIS
.B cipherfs
.I COMMAND
.RI [ OPTIONS "] ..."
.SH DESCRIPTION
A vault is a directory of ciphertext. Mounted, it is an ordinary directory whose past is under
.IR .cipherfs .
Several devices can write to one vault, also offline, and sync through a directory, an S3 bucket or each other.
.PP
Every command works whether or not the vault is mounted. On a mounted vault, only
.BR passwd ,
.B purge
and changes of members need the password.
.SH COMMANDS
)";

constexpr const char* kClosing = R"(.SH ENVIRONMENT
.TP
.BR CIPHERFS_PASSWORD_FILE ", " CIPHERFS_PASSWORD_COMMAND
Stand in for the options of those names. With neither, the password is asked for on the terminal.
.TP
.BR AWS_ACCESS_KEY_ID ", " AWS_SECRET_ACCESS_KEY ", " AWS_SESSION_TOKEN
The credentials for S3. Without them,
.I \(ti/.aws/credentials
is read.
.SH EXIT STATUS
0 done, 1 failed, 2 a mistake in the arguments, 3 damage found, 4 no such key or version,
5 a store is unreachable, 6 not permitted, 10 not a vault, 11 in use, 12 wrong password, 130 interrupted.
.SH SEE ALSO
.BR fusermount3 (1),
.BR fstab (5).
The full manual is in
.IR share/doc/cipherfs ,
under the prefix of the installation.
)";

// One line that roff prints as it is, and that can be pasted into a shell.
std::string Line(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"~", "\\(ti"}}) +
         "\n";
}

std::string Synopsis(const Command& command) {
  std::string text = "cipherfs " + command.name;
  for (const Parameter& parameter : command.parameters) {
    if (parameter.is_option()) continue;
    const bool is_required = parameter.count == Parameter::Count::kRequired;
    absl::StrAppend(&text, is_required ? " " : " [", parameter.name, is_required ? "" : "]");
  }
  return text;
}

}  // namespace

std::string ManualPage(std::span<const Command> commands) {
  std::string page = kOpening;
  for (const Command& command : commands) {
    absl::StrAppend(&page, ".SS ", Line(Synopsis(command)), Line(command.summary + "."));
    for (const Parameter& parameter : command.parameters) {
      absl::StrAppend(&page, ".TP\n.B ", Line(parameter.name + " " + parameter.value),
                      Line(parameter.help));
    }
    absl::StrAppend(&page, ".TP\nExample:\n",
                    Line("cipherfs " + command.name + " " + command.example));
  }
  return page + kClosing;
}

}  // namespace cipherfs
