#include "tools/system/logging.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include <memory>
#include <utility>

#include "storage/base/logger.h"

namespace cipherfs {
namespace {

void LogTo(spdlog::sink_ptr sink) {
  sink->set_pattern("%n: %l: %v");
  Logger().sinks() = {std::move(sink)};
}

}  // namespace

void LogToStandardError() { LogTo(std::make_shared<spdlog::sinks::stderr_sink_mt>()); }

void LogToSyslog() {
  LogTo(std::make_shared<spdlog::sinks::syslog_sink_mt>("cipherfs", LOG_PID, LOG_USER,
                                                        /*enable_formatting=*/false));
}

}  // namespace cipherfs
