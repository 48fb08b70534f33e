#include "fuse/watch_detector.h"

#include <sys/sysmacros.h>

#include <cctype>
#include <filesystem>
#include <format>
#include <fstream>
#include <string>
#include <system_error>

namespace cipherfs {
namespace {

// Like std::ranges::any_of over a directory, which may be unreadable or vanish.
template <class Predicate>
bool AnyDirectoryEntry(const std::filesystem::path& directory, Predicate predicate) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (predicate(entry->path())) return true;
  }
  return false;
}

bool FileContains(const std::filesystem::path& path, const std::string& text) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.contains(text)) return true;
  }
  return false;
}

bool ScanForWatches(dev_t device) {
  // fdinfo prints the kernel's internal encoding of the device number.
  const std::string device_field = std::format(" sdev:{:x} ", major(device) << 20U | minor(device));
  return AnyDirectoryEntry("/proc", [&](const std::filesystem::path& process) {
    if (std::isdigit(process.filename().native().front()) == 0) return false;
    return AnyDirectoryEntry(process / "fd", [&](const std::filesystem::path& descriptor) {
      std::error_code ignored;
      return std::filesystem::read_symlink(descriptor, ignored) == "anon_inode:inotify" &&
             FileContains(process / "fdinfo" / descriptor.filename(), device_field);
    });
  });
}

}  // namespace

bool WatchDetector::IsWatched(dev_t device) {
  const auto start = std::chrono::steady_clock::now();
  if (start < expiry_) return is_watched_;
  is_watched_ = ScanForWatches(device);
  const auto end = std::chrono::steady_clock::now();
  expiry_ = end + (20 * (end - start));
  return is_watched_;
}

}  // namespace cipherfs
