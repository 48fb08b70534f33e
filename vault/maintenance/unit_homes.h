#pragma once

#include "storage/base/status.h"
#include "storage/units/pack.h"
#include "storage/units/unit_pins.h"
#include "vault/maintenance/condemnation.h"

namespace cipherfs {

class Engine;

// Decides which of the packs that hold a unit is to stay its home, by how things stood when it was
// made, so that its answers agree with each other.
class UnitHomes {
 public:
  static StatusOr<UnitHomes> Of(Engine& engine);

  bool IsCondemned(const Digest& pack) const { return condemned_.contains(pack); }
  // One that is not condemned, if possible; then one that is held; then one that a store lists.
  // There must be some.
  const Digest& Choose(const UnitLocations& locations) const;
  // If all are condemned, all are needed: another device may have let any of them go. So they are
  // if the chosen one may exist nowhere.
  bool Needs(const Digest& pack, const UnitLocations& locations) const;

 private:
  CondemnedPacks condemned_;
  UnitTags absent_;
  // Among the absent.
  UnitTags wanted_;
  UnitTags unlisted_;
};

}  // namespace cipherfs
