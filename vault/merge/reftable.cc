#include "vault/merge/reftable.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "storage/base/bytes.h"

namespace cipherfs {
namespace {

constexpr std::string_view kReftableMagic = "REFT";
constexpr size_t kSha1DigestSize = 20;
constexpr size_t kSha256DigestSize = 32;

enum class RefValueType : uint8_t { kDeletion, kDigest, kPeeledDigest, kSymbolic };
constexpr unsigned kRefValueTypeBits = 3;

// After a read past the end, is_valid() is false and reads return nothing.
class ReftableReader {
 public:
  explicit ReftableReader(std::string_view bytes) : rest_(bytes) {}

  bool is_valid() const { return is_valid_; }
  std::string_view rest() const { return rest_; }

  std::string_view ReadBytes(uint64_t size) {
    is_valid_ &= size <= rest_.size();
    const std::string_view bytes = is_valid_ ? rest_.substr(0, size) : std::string_view();
    rest_ = is_valid_ ? rest_.substr(size) : std::string_view();
    return bytes;
  }

  uint64_t ReadInteger(size_t size) {
    uint64_t value = 0;
    for (const char byte : ReadBytes(size)) value = value << 8U | static_cast<uint8_t>(byte);
    return value;
  }

  uint64_t ReadVarint() {
    uint64_t byte = ReadInteger(1);
    uint64_t value = byte & 0x7FU;
    while ((byte & 0x80U) != 0) {
      byte = ReadInteger(1);
      value = (value + 1) << 7U | (byte & 0x7FU);
    }
    return value;
  }

 private:
  std::string_view rest_;
  bool is_valid_ = true;
};

std::string EncodeReftableInteger(uint64_t value, size_t size) {
  std::string bytes(size, '\0');
  for (; size > 0; value >>= 8U) bytes[--size] = static_cast<char>(value);
  return bytes;
}

std::string EncodeReftableVarint(uint64_t value) {
  std::string bytes(1, static_cast<char>(value & 0x7FU));
  while ((value >>= 7U) != 0) bytes.insert(0, 1, static_cast<char>(0x80U | --value));
  return bytes;
}

uint32_t ComputeCrc32(std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

// block = record... | restart offset (3)... | restart count (2)
bool ParseRefBlock(std::string_view block, uint64_t min_update_index, Reftable& stack) {
  constexpr size_t kMaxRefNameBytes = 4096;
  // Prefix compression lets a few bytes stand for a long name.
  constexpr size_t kMaxMemoryBytes = 16 * kMiB;
  constexpr size_t kBytesPerRef = 160;
  if (block.size() < 2) return false;
  const size_t trailer_size =
      2 + (3 * ReftableReader(block.substr(block.size() - 2)).ReadInteger(2));
  if (trailer_size > block.size()) return false;
  ReftableReader reader(block.substr(0, block.size() - trailer_size));
  for (std::string name; !reader.rest().empty();) {
    const uint64_t prefix_size = reader.ReadVarint();
    const uint64_t suffix_size_and_type = reader.ReadVarint();
    if (prefix_size > name.size() || name.size() > kMaxRefNameBytes) return false;
    name.resize(prefix_size);
    name += reader.ReadBytes(suffix_size_and_type >> kRefValueTypeBits);
    ReftableRecord record{.update_index = min_update_index + reader.ReadVarint()};
    const auto type = static_cast<RefValueType>(suffix_size_and_type % (1U << kRefValueTypeBits));
    if (type > RefValueType::kSymbolic) return false;
    record.is_symbolic = type == RefValueType::kSymbolic;
    if (record.is_symbolic) {
      reader.ReadBytes(reader.ReadVarint());
    } else if (type != RefValueType::kDeletion) {
      record.digest = reader.ReadBytes(stack.digest_size);
    }
    if (type == RefValueType::kPeeledDigest) reader.ReadBytes(stack.digest_size);
    if (stack.refs.insert_or_assign(name, std::move(record)).second)
      stack.memory_bytes += name.size() + kBytesPerRef;
    if (stack.memory_bytes > kMaxMemoryBytes) return false;
  }
  return reader.is_valid();
}

}  // namespace

bool ParseReftable(std::string_view bytes, Reftable& stack) {
  ReftableReader reader(bytes);
  if (reader.ReadBytes(kReftableMagic.size()) != kReftableMagic) return false;
  const uint64_t version = reader.ReadInteger(1);
  if (version != 1 && version != 2) return false;
  reader.ReadInteger(3);  // The block size.
  const uint64_t min_update_index = reader.ReadInteger(8);
  stack.max_update_index = std::max(stack.max_update_index, reader.ReadInteger(8));
  const bool is_sha256 = version == 2 && reader.ReadBytes(4) == "s256";
  stack.digest_size = is_sha256 ? kSha256DigestSize : kSha1DigestSize;
  // A block's size includes its type and size, and the first block's also the file's header.
  size_t header_size = bytes.size() - reader.rest().size() + 4;
  while (reader.ReadBytes(1) == "r") {
    const uint64_t block_size = reader.ReadInteger(3);
    const std::string_view block = reader.ReadBytes(block_size - std::exchange(header_size, 4));
    if (!ParseRefBlock(block, min_update_index, stack)) return false;
    reader.ReadBytes(reader.rest().find_first_not_of('\0'));  // Padding.
  }
  return reader.is_valid();
}

// Writes one block without padding, prefix compression or an index.
std::string EncodeReftable(const Reftable& table) {
  constexpr size_t kFooterPositionCount = 5;
  const bool is_sha256 = table.digest_size == kSha256DigestSize;
  const std::string update_index = EncodeReftableInteger(table.max_update_index, 8);
  const std::string header = std::string(kReftableMagic) + (is_sha256 ? '\2' : '\1') +
                             EncodeReftableInteger(0, 3) + update_index + update_index +
                             (is_sha256 ? "s256" : "");
  std::string block;
  for (const auto& [name, record] : table.refs) {
    const uint64_t size_and_type =
        name.size() << kRefValueTypeBits | std::to_underlying(RefValueType::kDigest);
    block += '\0' + EncodeReftableVarint(size_and_type);
    block += name + '\0' + record.digest;
  }
  const size_t first_record_offset = header.size() + 4;
  block += EncodeReftableInteger(first_record_offset, 3) + EncodeReftableInteger(1, 2);
  const std::string footer = header + std::string(kFooterPositionCount * 8, '\0');
  return header + 'r' + EncodeReftableInteger(first_record_offset + block.size(), 3) + block +
         footer + EncodeReftableInteger(ComputeCrc32(footer), 4);
}

}  // namespace cipherfs
