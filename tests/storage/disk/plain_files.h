#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "storage/base/status.h"
#include "tests/support/files.h"
#include "tests/support/status_checks.h"

// For looking at and disturbing real files behind the back of the code under test.

namespace cipherfs {

// Makes a new inode, so that the change shows even within one tick of the file system's clock.
inline void WritePlainFile(const std::string& path, const std::string& bytes) {
  WriteWholeFile(path + ".new", bytes);
  std::filesystem::rename(path + ".new", path);
}

// The sorted relative paths of the regular files at any depth. Follows no link.
inline std::vector<std::string> FilesUnder(const std::string& directory) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (std::filesystem::is_regular_file(entry.symlink_status())) {
      files.push_back(entry.path().lexically_relative(directory));
    }
  }
  std::ranges::sort(files);
  return files;
}

// 0 for anything but a SystemError.
template <class Result>
int ErrnoOf(const Result& result) {
  return SystemErrorOf(StatusOf(result)).value_or(0);
}

template <class Result>
bool IsDamage(const Result& result) {
  return FailureOf(StatusOf(result)) == Failure::kDamage;
}

}  // namespace cipherfs
