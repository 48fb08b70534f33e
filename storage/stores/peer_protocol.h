#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"

namespace cipherfs {

// What two devices say over TLS. The client sends a request and awaits its reply. Numbers are
// big-endian.
//
//   request = operation (1) | key length (1) | offset (4) | size (4) | key | for kPut, size bytes
//   reply   = verdict (1) | keeps everything (1) | size (4) | size bytes
//   listed  = key length (1) | size (4) | key
namespace peer {

enum class Operation : char { kPut = 'P', kGet = 'G', kGetRange = 'R', kList = 'L', kRemove = 'D' };

enum class Verdict : char {
  kDone = 'K',
  kAbsent = 'A',
  kListed = 'L',  // Its bytes are listed objects, and another reply follows.
  kDamage = 'D',  // This and the next carry a message.
  kFailed = 'F',
};

inline constexpr size_t kMaxMessageBytes = 64 * kKiB;  // Also of one reply's listed objects.
inline constexpr size_t kListedHeadBytes = 5;

struct Request {
  using Head = std::array<char, 10>;

  static Request From(const Head& head) {
    return {static_cast<Operation>(head[0]), std::string(static_cast<uint8_t>(head[1]), '\0'),
            LoadBigEndian<uint32_t>(&head[2]), LoadBigEndian<uint32_t>(&head[6])};
  }
  std::string Encode() const {
    std::string bytes = {static_cast<char>(operation), static_cast<char>(key.size())};
    AppendBigEndian(offset, bytes);
    AppendBigEndian(size, bytes);
    return bytes + key;
  }

  Operation operation = Operation::kGet;
  std::string key;
  uint32_t offset = 0;
  uint32_t size = 0;  // Of the object to put, or the most to get.
};

struct Reply {
  using Head = std::array<char, 6>;

  static Reply From(const Head& head) {
    return {static_cast<Verdict>(head[0]), head[1] != 0, LoadBigEndian<uint32_t>(&head[2])};
  }
  std::string Encode() const {
    std::string bytes = {static_cast<char>(verdict), static_cast<char>(keeps_everything)};
    AppendBigEndian(size, bytes);
    return bytes;
  }

  Verdict verdict = Verdict::kDone;
  bool keeps_everything = false;
  uint32_t size = 0;
};

}  // namespace peer

}  // namespace cipherfs
