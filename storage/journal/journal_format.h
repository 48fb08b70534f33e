#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/crypto/aead.h"
#include "storage/crypto/kdf.h"

// A journal file, named by its number in 16 hex digits:
//
//   header = magic (8) | salt (32) | length of the previous file (8)
//   entry  = its offset (8) | length already synced (8) | clear size (4) | secret size (4)
//            | clear bytes | encrypted secret bytes | tag (16)
//
// The file's key is derived from its header and number, and an entry's nonce is its offset, so an
// entry is valid in one place only. The tag covers the whole entry. Zeros may follow the last one.

namespace cipherfs::journal {

inline constexpr std::string_view kMagic = "CFSJRNL1";
inline constexpr size_t kFileHeaderBytes = kMagic.size() + kSaltBytes + sizeof(uint64_t);
inline constexpr size_t kMaxEntryBytes = 64 * kMiB;

struct EntryHeader {
  static constexpr size_t kBytes = 24;

  uint64_t offset = 0;
  uint64_t synced = 0;
  uint32_t clear_size = 0;
  uint32_t secret_size = 0;

  static EntryHeader Load(const char* in) {
    return {.offset = LoadBigEndian<uint64_t>(in),
            .synced = LoadBigEndian<uint64_t>(in + 8),
            .clear_size = LoadBigEndian<uint32_t>(in + 16),
            .secret_size = LoadBigEndian<uint32_t>(in + 20)};
  }
  void AppendTo(std::string& out) const {
    AppendBigEndian(offset, out);
    AppendBigEndian(synced, out);
    AppendBigEndian(clear_size, out);
    AppendBigEndian(secret_size, out);
  }
  size_t entry_bytes() const { return kBytes + clear_size + secret_size + Aead::kTagBytes; }
};

inline std::string FileName(uint64_t number) {
  std::string bytes;
  AppendBigEndian(number, bytes);
  return ToHex(bytes);
}

inline std::optional<uint64_t> FileNumber(std::string_view name) {
  const std::optional<std::string> bytes = FromHex(name);
  if (!bytes || bytes->size() != sizeof(uint64_t)) return std::nullopt;
  return LoadBigEndian<uint64_t>(bytes->data());
}

inline SecretKey FileKey(const SecretKey& key, std::string_view header, uint64_t number) {
  return DeriveKey(key, header, "cipherfs journal " + FileName(number));
}

}  // namespace cipherfs::journal
