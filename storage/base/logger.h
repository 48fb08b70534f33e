#pragma once

#include <spdlog/logger.h>

namespace cipherfs {

// Where LogWarning writes: at first to standard error. It is not spdlog's default logger, which
// belongs to the program, and it is never destroyed. Change its sinks only while there is one
// thread.
spdlog::logger& Logger();

}  // namespace cipherfs
