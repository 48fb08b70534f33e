#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/aead.h"
#include "storage/crypto/random.h"
#include "storage/disk/anchored_directory.h"
#include "storage/journal/journal_reader.h"

namespace cipherfs {

// Appends to a journal, in files that it starts itself and never reopens. Not thread-safe. After
// any failure but Reserve's or Sync's, the writer must not be used again.
class JournalWriter {
 public:
  // What an entry takes beside its content.
  static constexpr size_t kEntryOverheadBytes = 40;

  // `key` must outlive the writer.
  JournalWriter(AnchoredDirectory directory, const SecretKey& key, Random& random, JournalEnd end)
      : directory_(std::move(directory)), key_(key), random_(random), end_(end) {}

  // Finds disk space for the next `bytes` of entries, and must precede them. Can be retried.
  Status Reserve(size_t bytes);
  // `clear` is authenticated but not encrypted: it is for units, which already are.
  Status Append(std::string_view secret, std::string_view clear);
  // Can be retried: it writes the unsynced entries again or, if it no longer has them, fails again.
  Status Sync();
  // As of the last Sync that succeeded.
  JournalPosition synced_position() const { return synced_position_; }

  // The file that the next entry goes to, and how much it holds.
  uint64_t file_number() const { return end_.next_file; }
  uint64_t file_bytes() const { return open_ ? open_->written + buffer_.size() : 0; }
  // Sends later entries to a new file. All so far must be synced.
  void EndFile();

  // Removes the files before `number`. May run beside the other calls.
  Status RemoveFilesBefore(uint64_t number) const;

 private:
  struct OpenFile {
    File file;
    Aead aead;
    uint64_t written = 0;
    uint64_t synced = 0;
    uint64_t reserved = 0;
    uint64_t syncs = 0;
    bool is_allocated = false;  // The file system did set the reserved space aside.
  };
  void DropWrittenBuffer(OpenFile& open);

  const AnchoredDirectory directory_;
  const SecretKey& key_;
  Random& random_;
  JournalEnd end_;
  std::optional<OpenFile> open_;
  std::string buffer_;
  JournalPosition synced_position_;
  Status permanent_failure_;
};

}  // namespace cipherfs
