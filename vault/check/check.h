#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "storage/base/status.h"
#include "vault/sync/sync.h"
#include "vault/types.h"

namespace cipherfs {

class Vault;

struct Problem {
  std::string description;
  std::optional<std::string> key = {};  // Of the file that it touches, if it is about one.
  bool repaired = false;
};

struct CheckOptions {
  // Hashes every pack. Otherwise packs are only checked to be there, at their right size.
  bool read_data = false;
  // Restores bad copies, rebuilds the index, and gives orphans names in lost+found. Replaces what
  // is damaged here from the stores, and what they lack from here; with `read_data`, also what is
  // damaged in them.
  bool repair = false;
  // Both are called on the checking thread. A failure of either ends the check.
  std::function<Status(const Problem&)> report;
  ProgressSink progress = IgnoreProgress;  // In bytes.

  // With `repair`: lost segments are no longer reported or waited for, so that collection can run.
  bool give_up_lost = false;
  NewCredentials credentials = {};
};

struct CheckSummary {
  uint64_t packs = 0;
  uint64_t absent_packs = 0;  // In a shared vault, those that other devices or the stores hold.
  uint64_t versions = 0;
  uint64_t problems = 0;
  uint64_t repaired = 0;
};

// Verifies keys, segments, the index, packs and every version that is kept, in bounded memory.
// The vault stays usable meanwhile. Finding problems is not a failure.
StatusOr<CheckSummary> CheckVault(Vault& vault, const CheckOptions& options);

}  // namespace cipherfs
