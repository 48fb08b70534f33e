#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "tools/scale/findings.h"

namespace cipherfs::scale {

using Path = std::filesystem::path;

// The sizes of the files beneath a directory, by relative path, but for hidden ones.
std::map<std::string, uint64_t> ListFiles(const Path& directory);
uint64_t CountBytes(const Path& directory);
// A vault's directory, part by part.
Json DescribeVault(const Path& vault);

// Adds up the hidden files and the journals beneath a directory that is changing, a part at a time.
class TemporaryBytes {
 public:
  explicit TemporaryBytes(Path directory) : directory_(std::move(directory)) {}

  // Looks at up to `entries` more, and returns the sum so far. After the last it starts over.
  uint64_t Count(size_t entries = SIZE_MAX);

 private:
  Path directory_;
  std::filesystem::recursive_directory_iterator next_;
  uint64_t bytes_ = 0;
};

// Refuses unless the disk has 1.2 times `bytes`.
Status RequireSpace(const Path& directory, uint64_t bytes);
Status SyncDisk(const Path& directory);
// Drops the content of the files beneath a directory from the page cache. That needs no root.
Status EmptyPageCache(const Path& directory);
// Bytes a second, to write and sync a file of this size.
StatusOr<double> MeasureDisk(const Path& directory, uint64_t bytes);

}  // namespace cipherfs::scale
