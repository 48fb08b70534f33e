#pragma once

#include <functional>
#include <string>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

// The exit code, or 128 plus the signal that ended the process.
int ShellExitCode(int wait_status);

// Runs a program found on PATH, hands `consume` a pipe from its `captured` stream (1 or 2), and
// returns its ShellExitCode. The program gets standard input only if that is a terminal, as
// anything else is data meant for this process.
StatusOr<int> RunProgram(std::vector<std::string> arguments, int captured,
                         const std::function<Status(int pipe)>& consume);

}  // namespace cipherfs
