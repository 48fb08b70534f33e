#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/crypto/secret.h"
#include "storage/disk/anchored_directory.h"
#include "storage/journal/journal_reader.h"

namespace cipherfs {

// The file "journal.synced", which says how far the journal was durable. Without it, corruption or
// loss of the journal's last flush could not be told from a write that a crash tore. It has two
// slots, 4 KiB apart and written in turn, so that a torn update leaves the earlier one:
//
//   slot = file number (8) | length (8) | tag (16)
//
// Thread-safe.
class JournalSyncMark {
 public:
  // `directory` is not the journal's own, so that losing that is detected too. Zero if there is no
  // authentic slot.
  static JournalPosition Read(const AnchoredDirectory& directory, const SecretKey& key);

  // `key` must outlive this object.
  JournalSyncMark(AnchoredDirectory directory, const SecretKey& key)
      : directory_(std::move(directory)), key_(key), stored_(Read(directory_, key)) {}

  // Durably. Does nothing unless `synced` is past the mark. May be repeated after a failure.
  Status Advance(JournalPosition synced) CFS_EXCLUDES(mutex_);
  // Removes the mark, and ignores later positions, if they are in files before `file_number`.
  void DiscardBefore(uint64_t file_number) CFS_EXCLUDES(mutex_);

 private:
  const AnchoredDirectory directory_;
  const SecretKey& key_;
  Mutex mutex_;
  JournalPosition stored_ CFS_GUARDED_BY(mutex_);
  std::optional<File> file_ CFS_GUARDED_BY(mutex_);
  uint64_t next_slot_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
