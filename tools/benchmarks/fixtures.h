#pragma once

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

#include "storage/base/bytes.h"
#include "storage/crypto/random.h"

// What the micro-benchmarks work on.

namespace cipherfs {

// A new directory under $TMPDIR, removed with all that it holds.
class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::canonical(std::filesystem::temp_directory_path()) /
                      "cipherfs-benchmark-XXXXXX";
};

// Page-aligned, as packs are.
class RandomObject {
 public:
  static constexpr size_t kPageBytes = 4 * kKiB;

  explicit RandomObject(size_t size)
      : data_(static_cast<char*>(std::aligned_alloc(kPageBytes, RoundUp(size, kPageBytes))),
              std::free),
        size_(size) {
    SystemRandom().Fill(bytes());
  }

  MutableBytes bytes() { return {data_.get(), size_}; }
  std::string_view view() const { return {data_.get(), size_}; }

 private:
  std::unique_ptr<char, void (*)(void*)> data_;
  size_t size_;
};

}  // namespace cipherfs
