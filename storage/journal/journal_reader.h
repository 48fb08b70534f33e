#pragma once

#include <absl/functional/function_ref.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/secret.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// Where a journal goes on: the number of its next file, and the length of the one before.
struct JournalEnd {
  uint64_t next_file = 0;
  uint64_t previous_length = 0;
};

// The first `length` bytes of journal file `file`, and all earlier files.
struct JournalPosition {
  uint64_t file = 0;
  uint64_t length = 0;

  friend auto operator<=>(const JournalPosition&, const JournalPosition&) = default;
};

struct JournalEntry {
  uint64_t file = 0;
  std::string_view secret;
  std::string_view clear;
};

struct JournalReplay {
  JournalEnd end;
  // Entries or files that were durable and are now lost. A torn tail is not damage.
  std::vector<std::string> damage;
};

// Writes the newest file again. If its last flush failed, Linux goes on serving bytes that the disk
// lacks and lets later flushes succeed, so nothing else makes what is read there durable.
Status RewriteNewestJournalFile(const AnchoredDirectory& directory);

// Visits the authentic entries of the files from `first_file` on, in order, and makes each file
// durable first, since a killed process can leave entries that only the page cache holds. Whatever
// is unreadable before `synced` is damage.
StatusOr<JournalReplay> ReplayJournal(const AnchoredDirectory& directory, const SecretKey& key,
                                      uint64_t first_file,
                                      absl::FunctionRef<Status(const JournalEntry&)> visit,
                                      JournalPosition synced = {});

}  // namespace cipherfs
