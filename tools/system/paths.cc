#include "tools/system/paths.h"

#include <filesystem>

namespace cipherfs {

namespace fs = std::filesystem;

StatusOr<std::string> ResolvePath(const std::string& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  if (!error) resolved = fs::weakly_canonical(resolved, error);
  if (error) return SystemError(error.value(), "cannot look up " + path);
  return (resolved.has_filename() ? resolved : resolved.parent_path()).string();
}

bool IsWithin(const std::string& path, const std::string& directory) {
  const StatusOr<std::string> resolved = ResolvePath(path);
  if (!resolved.ok()) return false;
  std::error_code ignored;
  for (fs::path step = *resolved;; step = step.parent_path()) {
    if (fs::equivalent(step, directory, ignored)) return true;
    if (!step.has_relative_path()) return false;
  }
}

}  // namespace cipherfs
