#pragma once

#include <sys/types.h>

#include <string_view>

// The kernel sends INTERRUPT for every signal, and does not say which. These tell whether the
// signal will terminate the caller.

namespace cipherfs {

// `status` is the text of a thread's status file in procfs.
bool ListsFatalSignal(std::string_view status);

// False also if procfs does not show `thread_id`.
bool HasFatalSignal(pid_t thread_id);

}  // namespace cipherfs
