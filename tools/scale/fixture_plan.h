#pragma once

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cstdint>
#include <string>

namespace cipherfs::scale {

inline constexpr size_t kPageSize = 256;

// The names and sizes of the million-file fixture, which at full size has exactly 10^12 bytes.
struct FixturePlan {
  static constexpr uint64_t kAllFiles = 1'000'000;
  static constexpr uint64_t kMembers = 10;
  static constexpr uint64_t kFullMembers = 2;
  static constexpr uint64_t kReadCacheBytes = 8'589'934'592;

  static std::string DirectoryOf(uint64_t file) { return absl::StrFormat("d/%03d", file / 1000); }
  static std::string NameOf(uint64_t file) { return absl::StrFormat("f%06d.bin", file); }
  static std::string KeyOf(uint64_t file) { return DirectoryOf(file) + "/" + NameOf(file); }

  // Also the number of its current version.
  static uint64_t OlderVersionsOf(uint64_t file) {
    if (file == 1) return 769;
    return file >= 2 && file <= 99'232 ? 1 : 0;
  }

  uint64_t SizeOf(uint64_t file, uint64_t version) const {
    constexpr uint64_t kShared = 800'000'000'000;
    constexpr uint64_t kSharers = kAllFiles - 1;
    uint64_t bytes = (kShared / kSharers) + (file <= kShared % kSharers ? 1 : 0);
    if (file == 0) bytes = 100'000'000'000;
    if (version < OlderVersionsOf(file)) bytes = 1'000'000;
    return std::max<uint64_t>(bytes / divisor, 1);
  }

  uint64_t CountVersions() const {
    return Sum([](uint64_t, uint64_t) { return 1; });
  }
  uint64_t CountBytes() const {
    return Sum([this](uint64_t file, uint64_t version) { return SizeOf(file, version); });
  }
  bool is_full_size() const { return files == kAllFiles && divisor == 1; }

  uint64_t files = kAllFiles;
  uint64_t divisor = 1;

 private:
  template <class Function>
  uint64_t Sum(Function of) const {
    uint64_t sum = 0;
    for (uint64_t file = 0; file < files; ++file) {
      for (uint64_t version = 0; version <= OlderVersionsOf(file); ++version)
        sum += of(file, version);
    }
    return sum;
  }
};

}  // namespace cipherfs::scale
