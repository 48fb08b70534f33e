#pragma once

#include <absl/container/flat_hash_set.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/sha256.h"
#include "vault/change_listener.h"

namespace cipherfs {

// What one pass over a fetched segment's records finds. The views point into those records.
struct SegmentScan {
  // Each is applied under one hold of the tree's lock. A slice never ends within a transaction, or
  // between a file's creation, its first version and the attributes that are set right after.
  std::vector<std::string_view> slices;
  std::vector<std::string_view> locators;  // One record each.
  std::vector<std::string> new_snapshots;
  std::optional<ChangeListener::Past> hides;
  bool has_unknown_kind = false;
};

// Fails if a record is malformed or, with `scan.has_unknown_kind`, from a later format.
Status ScanSegmentRecords(std::string_view records, SegmentScan& scan);

// Adds the ids of the units in shared packs that the Versions among `records` name directly.
Status CollectSharedUnits(std::string_view records, absl::flat_hash_set<Digest>& units);

}  // namespace cipherfs
