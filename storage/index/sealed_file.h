#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/aead.h"
#include "storage/crypto/random.h"
#include "storage/crypto/secret.h"
#include "storage/disk/file.h"

// How the index's files are encrypted. Each starts with a fresh 32-byte salt and has its own key,
// DeriveKey(index key, salt, "cipherfs index file " + label), so it opens under no other label.
// AES-256-GCM frames follow, with their number as the nonce's counter, in one of two layouts:
//
//   table   (4096 bytes of ciphertext, tag)*, then a last frame of 0 to 4095 bytes and its tag.
//           The nonce's domain is 0, or 1 for the last frame, so a cut is noticed.
//   stream  (4-byte big-endian length, that much ciphertext, tag)*, with domain 2. A frame ends at
//           each sync or after 1 MiB, so bytes that are durable are never sealed or written again.

namespace cipherfs {

enum class SealedLayout : uint8_t { kTable, kStream };

// Not thread-safe. After a failure every call fails, so nothing follows a doubtful write.
class SealedWriter {
 public:
  SealedWriter(File file, SealedLayout layout, const SecretKey& index_key, std::string_view label,
               Random& random);

  Status Append(std::string_view plaintext);
  // These two write out everything appended, which completes a table.
  Status Drain();
  Status Sync();

  uint64_t plaintext_size() const { return plaintext_size_; }

 private:
  void SealPending(uint32_t domain);
  Status WriteSealed();

  const File file_;
  const SealedLayout layout_;
  std::string sealed_;  // Not yet written. Starts out as the salt.
  Aead aead_;
  std::string pending_;  // Plaintext short of a frame.
  uint64_t next_frame_ = 0;
  uint64_t plaintext_size_ = 0;
  uint64_t written_bytes_ = 0;
  bool complete_ = false;
  Status status_;
};

// Random access to a table. Thread-safe.
class SealedTable {
 public:
  static StatusOr<SealedTable> Open(File file, const SecretKey& index_key, std::string_view label);
  // Damage if no table is that long.
  static StatusOr<uint64_t> PlaintextSize(uint64_t file_size, std::string_view path);

  // Returns less than out.size() only at the end of the table.
  StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const;

 private:
  SealedTable(File file, const SecretKey& key, uint64_t size);

  File file_;
  SecretKey key_;
  uint64_t size_;
};

// The plaintext of a stream. It ends before a frame that a power cut may have torn: one that fails
// and has no good frame after it. Any other failing frame is damage.
StatusOr<std::string> ReadSealedStream(const File& file, const SecretKey& index_key,
                                       std::string_view label);

}  // namespace cipherfs
