#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "storage/base/bytes.h"

namespace cipherfs {

// Zeroes memory in a way that the compiler cannot drop.
void Wipe(MutableBytes bytes);

// 256 secret bits. Unprintable, and wiped when it dies.
class SecretKey {
 public:
  static constexpr size_t kSize = 32;

  SecretKey() = default;
  SecretKey(const SecretKey&) = default;
  SecretKey& operator=(const SecretKey&) = default;
  ~SecretKey();

  // Empty if `bytes` has another length.
  static std::optional<SecretKey> From(std::string_view bytes);

  // Takes the same time wherever the two differ.
  bool Matches(std::string_view bytes) const;

  std::string_view Reveal() const { return {bytes_.data(), kSize}; }
  MutableBytes Writable() { return bytes_; }

 private:
  std::array<char, kSize> bytes_{};
};

// A secret of any length, such as a password as it is typed. Unprintable, and leaves no copy behind
// when it grows or dies.
class SecretBytes {
 public:
  SecretBytes() = default;
  explicit SecretBytes(std::string_view bytes) { Append(bytes); }
  SecretBytes(SecretBytes&& other) noexcept = default;
  SecretBytes& operator=(SecretBytes&& other) noexcept;
  ~SecretBytes() { Wipe(bytes_); }

  // `bytes` must not be part of this secret.
  void Append(std::string_view bytes);
  // New bytes are zero.
  void Resize(size_t size);

  size_t size() const { return bytes_.size(); }
  std::string_view Reveal() const { return {bytes_.data(), bytes_.size()}; }
  MutableBytes Writable() { return bytes_; }

 private:
  std::vector<char> bytes_;
};

}  // namespace cipherfs
