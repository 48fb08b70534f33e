#pragma once

#include <deque>
#include <map>
#include <set>

#include "tests/vault/simulation/device.h"

namespace cipherfs {

// Watches every disk and the store. After each step of a simulation, for each unit of each version
// that is not retired:
//
//   an intact copy exists, on a device or in the store;
//   a Full device that held a copy before the step still has one.
class DeletionInvariant {
 public:
  DeletionInvariant(std::deque<Device>& devices, const SimulatedNetwork& network,
                    const Writes& writes)
      : devices_(devices), network_(network), writes_(writes) {}

  // Only `changed` has run since the last call. With `was_replaced`, its directory is another.
  Status Check(Device& changed, bool was_replaced = false);
  size_t retired_count() const { return retired_.size(); }

 private:
  using Units = std::set<Digest>;

  Status ReadRecords(Device& device);
  StatusOr<Units> ListHeldUnits(Device& device);
  // Those that are held, or in a pack that is cached whole.
  StatusOr<Units> ListLocalUnits(Device& device);
  void AddUnitsOfPack(const Digest& pack, Units& units) const;
  // Whether any device has the version's record, and none has revoked its author.
  bool IsKnown(VersionId version, const Write& write);

  std::deque<Device>& devices_;
  const SimulatedNetwork& network_;
  const Writes& writes_;
  std::map<Digest, pb::Locator> locators_;
  std::map<VersionId, Units> units_by_version_;
  std::set<VersionId> retired_;
  std::map<const Device*, Units> local_units_;
  std::map<const Device*, Units> held_units_;
};

}  // namespace cipherfs
