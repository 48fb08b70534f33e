#include "storage/base/log.h"

#include <absl/strings/escaping.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "storage/base/logger.h"
#include "storage/base/status.h"

namespace cipherfs {

spdlog::logger& Logger() {
  static auto* const logger =
      new spdlog::logger("cipherfs", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  return *logger;
}

void LogWarning(std::string_view message) {
  Logger().log(spdlog::level::warn, absl::CHexEscape(ToAbsl(message)));
}

}  // namespace cipherfs
