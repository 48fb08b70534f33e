#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "storage/base/status.h"
#include "storage/units/frames.h"
#include "storage/units/pack.h"

namespace cipherfs {

// Remembers which pack holds each unit, and the fingerprints of their plaintext. Thread-safe.
class PackCatalog {
 public:
  virtual ~PackCatalog() = default;
  virtual Status RecordPack(const Digest& pack, const std::vector<PackedUnit>& units,
                            UnitKind kind) = 0;
  // Of a shared unit.
  virtual StatusOr<UnitLocations> Locate(const Digest& unit) = 0;

  // A hint that may be forgotten. What it finds is a shared unit, or a pack that is recorded, and
  // has not been condemned.
  virtual void NoteFingerprint(uint64_t fingerprint, const Unit& unit) = 0;
  virtual std::optional<Unit> FindFingerprint(uint64_t fingerprint) = 0;
};

}  // namespace cipherfs
