#include "tests/vault/simulation/deletion_invariant.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/partial/keeper.h"
#include "vault/sync/store_layout.h"
#include "vault/tree/packs.h"
#include "vault/tree/versions.h"

namespace cipherfs {

Status DeletionInvariant::ReadRecords(Device& device) {
  Engine& engine = device.vault().engine();
  CFS_RETURN_IF_ERROR(ForEachPack(engine.ledger().catalog(), [&](const pb::Record& record) {
    locators_.try_emplace(*Digest::From(record.locator().pack()), record.locator());
    return Ok();
  }));
  for (const auto& [version, write] : writes_) {
    if (retired_.contains(version)) continue;
    CFS_ASSIGN_OR_RETURN(const pb::Retirement retirement, engine.ledger().Read([&](Tree& tree) {
      return RetirementOf(tree, write.file, version);
    }));
    if (retirement != pb::KEPT) retired_.insert(version);
    if (units_by_version_.contains(version)) continue;
    const StatusOr<pb::Content> content =
        engine.ledger().Read([&](Tree& tree) { return ContentOf(tree, write.file, version); });
    Units units;
    UnitWalk walk(engine.contents().units(), [&](const Unit& unit) { units.insert(unit.id); });
    // Otherwise the first device that has its record and its pages supplies them.
    if (content.ok() && walk.Through(*content).ok()) units_by_version_[version] = std::move(units);
  }
  return Ok();
}

void DeletionInvariant::AddUnitsOfPack(const Digest& pack, Units& units) const {
  units.insert(pack);  // A large unit is its own pack.
  if (const auto found = locators_.find(pack); found != locators_.end())
    units.insert_range(SplitDigests(found->second.units()));
}

StatusOr<DeletionInvariant::Units> DeletionInvariant::ListLocalUnits(Device& device) {
  Engine& engine = device.vault().engine();
  CFS_ASSIGN_OR_RETURN(Units units, ListHeldUnits(device));
  for (const auto& [pack, locator] : locators_) {
    const uint64_t size =
        std::ranges::fold_left(locator.sealed_sizes(), uint64_t{locator.padding()}, std::plus());
    if (engine.cache().Contains(pack, 0, size)) AddUnitsOfPack(pack, units);
  }
  return units;
}

StatusOr<DeletionInvariant::Units> DeletionInvariant::ListHeldUnits(Device& device) {
  Engine& engine = device.vault().engine();
  Units units;
  CFS_RETURN_IF_ERROR(engine.packs().ForEach([&](const LeafName& name) {
    AddUnitsOfPack(name.digest, units);
    return Ok();
  }));
  for (const PackedUnit& unit : engine.contents().units().shared().PendingUnits())
    units.insert(unit.id);
  return units;
}

bool DeletionInvariant::IsKnown(VersionId version, const Write& write) {
  bool is_known = false;
  for (Device& device : devices_) {
    Engine& engine = device.vault().engine();
    for (const Member& member : engine.directory().membership()->Members()) {
      if (member.is_revoked && member.keys.signing == write.author) return false;
    }
    is_known |=
        engine.ledger().Read([&](Tree& tree) { return ContentOf(tree, write.file, version).ok(); });
  }
  return is_known;
}

Status DeletionInvariant::Check(Device& changed, bool was_replaced) {
  CFS_RETURN_IF_ERROR(ReadRecords(changed));
  CFS_ASSIGN_OR_RETURN(local_units_[&changed], ListLocalUnits(changed));
  CFS_ASSIGN_OR_RETURN(Units now_held, ListHeldUnits(changed));
  const Units was_held = std::exchange(held_units_[&changed], std::move(now_held));
  const bool must_keep = !was_replaced && !changed.vault().engine().keeper().is_partial();
  Units stored;
  for (const std::string& key : network_.ListIntact(kPacksPrefix))
    AddUnitsOfPack(*ParsePackKey(key), stored);

  for (const auto& [version, units] : units_by_version_) {
    if (retired_.contains(version)) continue;
    const Write& write = writes_.at(version);
    for (const Digest& unit : units) {
      if (local_units_[&changed].contains(unit)) continue;
      const auto fail = [&](const std::string& what) {
        return Fail(Failure::kOther,
                    absl::StrCat("unit ", unit.Hex(), " of version ", version.Hex(), " ", what));
      };
      if (must_keep && was_held.contains(unit) &&
          changed.vault().engine().ledger().Read(
              [&](Tree& tree) { return ContentOf(tree, write.file, version).ok(); })) {
        return fail("was deleted from the Full device " + changed.name());
      }
      // A peer's disk can gain packs in another device's step, so the lists are read again first.
      const auto has_copy = [&](Device& device) {
        return ListLocalUnits(device).value_or(Units()).contains(unit);
      };
      const auto had_copy = [&](const auto& entry) { return entry.second.contains(unit); };
      if (stored.contains(unit) || std::ranges::any_of(local_units_, had_copy)) continue;
      if (IsKnown(version, write) && std::ranges::none_of(devices_, has_copy))
        return fail("has no intact copy anywhere");
    }
  }
  return Ok();
}

}  // namespace cipherfs
