#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// Binary data travels as std::string and std::string_view, which is what Protocol Buffers, RocksDB
// and libfuse take.

namespace cipherfs {

using MutableBytes = std::span<char>;

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kGiB = 1024 * kMiB;

inline std::string_view View(MutableBytes bytes) { return {bytes.data(), bytes.size()}; }

template <std::unsigned_integral T>
void StoreBigEndian(T value, char* out) {
  if constexpr (std::endian::native == std::endian::little) value = std::byteswap(value);
  std::memcpy(out, &value, sizeof(T));
}

template <std::unsigned_integral T>
T LoadBigEndian(const char* in) {
  T value = 0;
  std::memcpy(&value, in, sizeof(T));
  return std::endian::native == std::endian::little ? std::byteswap(value) : value;
}

template <std::unsigned_integral T>
void AppendBigEndian(T value, std::string& out) {
  out.resize(out.size() + sizeof(T));
  StoreBigEndian(value, &out[out.size() - sizeof(T)]);
}

constexpr uint64_t CeilDiv(uint64_t value, uint64_t step) { return (value + step - 1) / step; }
constexpr uint64_t RoundUp(uint64_t value, uint64_t step) { return CeilDiv(value, step) * step; }

std::string ToHex(std::string_view bytes);
// Accepts lower-case digits only, so that each value has one spelling.
std::optional<std::string> FromHex(std::string_view hex);

// N public bytes. `Tag` keeps a digest from being passed where a public key is meant.
template <class Tag, size_t N>
struct FixedBytes {
  static constexpr size_t kSize = N;
  std::array<char, N> bytes{};

  // Empty if `view` has another length.
  static std::optional<FixedBytes> From(std::string_view view) {
    if (view.size() != N) return std::nullopt;
    FixedBytes result;
    std::memcpy(result.bytes.data(), view.data(), N);
    return result;
  }
  std::string_view view() const { return {bytes.data(), N}; }
  std::string Hex() const { return ToHex(view()); }

  friend bool operator==(const FixedBytes&, const FixedBytes&) = default;
  friend auto operator<=>(const FixedBytes& a, const FixedBytes& b) {
    return a.view() <=> b.view();
  }
  template <class H>
  friend H AbslHashValue(H state, const FixedBytes& value) {
    return H::combine_contiguous(std::move(state), value.bytes.data(), N);
  }
};

}  // namespace cipherfs
