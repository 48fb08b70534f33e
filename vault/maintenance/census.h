#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "storage/units/unit_pins.h"
#include "vault/tree/records.pb.h"
#include "vault/types.h"

// Which of the stored units are needed.
namespace cipherfs {

class Catalog;
class Engine;

// In sealed bytes.
struct PackUse {
  std::optional<Digest> pack;  // Absent for the units that wait in memory for one.
  uint64_t bytes = 0;
  uint64_t live_bytes = 0;     // Needed by what shows, or is open.
  uint64_t history_bytes = 0;  // Needed only by other roots.
  std::vector<bool> needed;    // For each unit, in order.
  bool holds_pages = false;
  bool is_condemned = false;
  bool is_dropped = false;  // Then it is needed only for units that no other pack holds.
  std::set<Digest>
      replacements;  // Of a dropped pack: the recorded packs with its other live units.

  uint64_t needed_bytes() const { return live_bytes + history_bytes; }
  uint64_t garbage_bytes() const { return bytes - needed_bytes(); }
};

struct CensusOptions {
  // More take several passes over the versions, which bounds the memory.
  uint64_t units_per_pass = 800'000;
  ProgressSink progress = IgnoreProgress;
  std::span<const Digest> dropped = {};  // To be counted as well.
};

struct Census {
  std::vector<PackUse> packs;
  std::vector<NodeId> resurrected_files;  // See Root::is_resurrected.
  // Why a map could not be read. Nothing may then be taken for garbage.
  Status unread;
};

// Of the packs that exist when it starts. It uses no store, and misses what is named anew
// meanwhile.
StatusOr<Census> EstimateCensus(Engine& engine, const CensusOptions& options);

// While it lives, nothing that its census took for garbage can be named again. The caller must hold
// the engine's collection mutex.
class Marking {
 public:
  explicit Marking(Engine& engine);
  ~Marking();
  Marking(const Marking&) = delete;
  Marking& operator=(const Marking&) = delete;

  // Once. It leaves out the units in memory.
  StatusOr<Census> TakeCensus(const CensusOptions& options);

 private:
  Engine& engine_;
};

// Fails with Damage while a segment is lost, since its records may name any unit.
Status RequireEverySegment(Engine& engine);

}  // namespace cipherfs
