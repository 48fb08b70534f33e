#pragma once

#include <zstd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "storage/crypto/sha256.h"

namespace cipherfs::scale {

// The content of one version of a file: SHA-256(seed || counter) for counter = 0, 1, ...
class Generator {
 public:
  static constexpr size_t kBufferBytes = 64 * kKiB;

  static std::string SeedOf(uint64_t file, uint64_t version);

  // Gives the bytes from `begin` up to `end`.
  Generator(uint64_t file, uint64_t version, uint64_t end, uint64_t begin = 0);

  // Fills up to kBufferBytes of `out`, and returns how many; 0 at the end.
  size_t Read(MutableBytes out);
  // Of all the bytes, read or not. Ends the use of this object.
  Digest Finish();

 private:
  std::string input_;
  uint64_t offset_;
  const uint64_t end_;
  Sha256 hash_;
};

// Tells how small zstd makes a stream.
class CompressedSize {
 public:
  CompressedSize();
  void Add(std::string_view bytes);
  uint64_t Finish();

 private:
  void Compress(std::string_view bytes, bool is_last);

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_;
  std::string discarded_;
  uint64_t bytes_ = 0;
};

}  // namespace cipherfs::scale
