#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "storage/base/memory_budget.h"
#include "storage/units/pack.h"
#include "vault/maintenance/census.h"
#include "vault/maintenance/collect.h"

namespace cipherfs {

// Takes packs away, after copying their needed units into new ones. The order is: the new pack,
// then the records, then the old files, each durable before the next. In a shared vault it only
// condemns them.
class Repacker {
 public:
  Repacker(Engine& engine, CollectSummary& summary, bool is_shared)
      : engine_(engine), summary_(summary), is_shared_(is_shared) {}

  // A pack whose needed units are damaged stays, and is counted.
  Status Take(const PackUse& use, const pb::Locator& locator);
  // Completes what Take began.
  Status Finish();

 private:
  // False if they are damaged.
  StatusOr<bool> CopyNeededUnits(const PackUse& use, const pb::Locator& locator);
  StatusOr<std::optional<pb::Locator>> WritePack();
  Status Commit();
  Status Condemn(const std::optional<pb::Locator>& written);
  StatusOr<bool> IsDiskTight();

  struct Emptied {
    Digest pack;
    uint64_t bytes = 0;
  };

  Engine& engine_;
  CollectSummary& summary_;
  const bool is_shared_;
  Buffer buffer_;
  UnitKind kind_ = UnitKind::kContent;
  size_t size_ = 0;
  std::vector<PackedUnit> units_;
  std::vector<Emptied> emptied_;  // Needless once the buffer is written.
  size_t emptied_units_ = 0;
  std::vector<Digest> dropped_;  // Their files are still there.
  bool has_repacked_ = false;    // Since files were last removed.
  absl::flat_hash_set<Digest> written_;
  std::vector<Digest> replacements_;  // Those that may hold units of the emptied.
};

// Durable when it returns. A file that is gone already is no failure.
Status RemovePackFile(Engine& engine, const Digest& pack);

}  // namespace cipherfs
