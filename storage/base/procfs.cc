#include "storage/base/procfs.h"

#include <charconv>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

namespace cipherfs {

std::string ReadBootId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  std::erase(id, '-');
  return id;
}

std::string ReadThreadStatus(pid_t thread_id) {
  std::ostringstream status;
  status << std::ifstream("/proc/" + std::to_string(thread_id) + "/status").rdbuf();
  return std::move(status).str();
}

std::optional<uint64_t> ParseStatusField(std::string_view status, std::string_view field,
                                         int base) {
  const std::string prefix = "\n" + std::string(field) + ":\t";
  const size_t start = status.find(prefix);
  if (start == std::string_view::npos) return std::nullopt;
  status.remove_prefix(start + prefix.size());
  uint64_t value = 0;
  if (std::from_chars(status.data(), status.data() + status.size(), value, base).ec != std::errc())
    return std::nullopt;
  return value;
}

}  // namespace cipherfs
