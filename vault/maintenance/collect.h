#pragma once

#include <cstdint>

#include "storage/base/status.h"
#include "vault/maintenance/condemnation.h"
#include "vault/sync/sync.h"
#include "vault/types.h"

// Garbage collection. Both calls run beside any other use of the vault, in bounded memory.
namespace cipherfs {

class Engine;
class Vault;

struct CollectOptions {
  // Rewrites a pack for any garbage in it, and not only for a sixteenth or more. Also condemns the
  // packs in stores that no record names.
  bool thorough = false;
  // Stops waiting for other copies of a vault directory; see ForgetAwaitedCopies.
  bool forgets_copies = false;
  uint64_t units_per_pass = 800'000;  // Takes about 20 bytes of memory for each.
  ProgressSink progress = IgnoreProgress;
  NewCredentials credentials = {};
};

struct CollectSummary {
  uint64_t removed_packs = 0;
  uint64_t removed_bytes = 0;
  uint64_t written_packs = 0;
  uint64_t written_bytes = 0;
  uint64_t damaged_packs = 0;  // Left as they are, garbage and all.
  PendingCollection pending = {};
};

// Frees the content that no unretired version, snapshot, draft or open file needs, and merges small
// packs. Works on a full disk. Frees nothing, and fails with Damage, while a segment is lost or a
// needed map cannot be read, since either may name any unit. Collections take turns.
//
// A shared vault needs an admin, and frees nothing before a sync and its other writers' answers;
// see condemnation.h. The first form also syncs before and after, and fails in the end if it could
// not.
StatusOr<CollectSummary> Collect(Vault& vault, const CollectOptions& options = {});
StatusOr<CollectSummary> Collect(Engine& engine, const CollectOptions& options);

// In bytes on the disk.
struct SpaceUse {
  uint64_t history_bytes = 0;      // Needed, but not by what shows or is open.
  uint64_t reclaimable_bytes = 0;  // What a collection would free.
};

// Reads every version's map.
StatusOr<SpaceUse> MeasureSpace(Vault& vault, const ProgressSink& progress = IgnoreProgress);

}  // namespace cipherfs
