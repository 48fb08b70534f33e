#include "fuse/caller_signals.h"

#include <csignal>
#include <cstdint>

#include "storage/base/procfs.h"

namespace cipherfs {
namespace {

constexpr uint64_t GetSignalBit(int signal) { return uint64_t{1} << (signal - 1); }

// The default action of these is to ignore them or to stop the process.
constexpr uint64_t kNonFatalSignals =
    GetSignalBit(SIGCHLD) | GetSignalBit(SIGCONT) | GetSignalBit(SIGURG) | GetSignalBit(SIGWINCH) |
    GetSignalBit(SIGSTOP) | GetSignalBit(SIGTSTP) | GetSignalBit(SIGTTIN) | GetSignalBit(SIGTTOU);

uint64_t ParseSignalMask(std::string_view status, std::string_view field) {
  return ParseStatusField(status, field, 16).value_or(0);
}

}  // namespace

bool ListsFatalSignal(std::string_view status) {
  // The kernel turns most fatal signals into SIGKILL, but not those that dump core.
  const uint64_t pending = ParseSignalMask(status, "SigPnd") | ParseSignalMask(status, "ShdPnd");
  const uint64_t non_fatal = ParseSignalMask(status, "SigBlk") | ParseSignalMask(status, "SigIgn") |
                             ParseSignalMask(status, "SigCgt") | kNonFatalSignals;
  return (pending & ~non_fatal) != 0;
}

bool HasFatalSignal(pid_t thread_id) { return ListsFatalSignal(ReadThreadStatus(thread_id)); }

}  // namespace cipherfs
