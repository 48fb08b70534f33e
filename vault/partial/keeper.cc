#include "vault/partial/keeper.h"

#include <absl/strings/numbers.h>

#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/maintenance/unit_homes.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/partial/content_walk.h"

namespace cipherfs {

uint64_t CacheLimitOf(const Settings& settings) {
  const std::optional<std::string> stored = settings.Get(kCacheSetting).value_or(std::nullopt);
  uint64_t bytes = 0;
  return absl::SimpleAtoi(stored.value_or(std::string(kDefaultCacheBytes)), &bytes) ? bytes : 0;
}

Keeper::Keeper(Engine& engine) : engine_(engine) {
  const MutexLock lock(mutex_);
  ReadMode();
}

void Keeper::ReadMode() {
  is_partial_ =
      engine_.directory().settings().Get(kModeSetting).value_or(std::nullopt) == kPartialMode;
  fresh_at_.reset();
  if (!is_partial_) engine_.inventory().SetPinned(std::nullopt);
}

void Keeper::ReadSettings() {
  const MutexLock lock(mutex_);
  ReadMode();
  engine_.cache().SetLimit(CacheLimitOf(engine_.directory().settings()));
}

Status Keeper::ChangePins(absl::FunctionRef<Status(Pins&)> edit) {
  const MutexLock lock(mutex_);
  Settings& settings = engine_.directory().settings();
  CFS_ASSIGN_OR_RETURN(Pins pins, ReadPins(settings));
  CFS_RETURN_IF_ERROR(edit(pins));
  fresh_at_.reset();
  return WritePins(settings, pins);
}

Status Keeper::Refresh(When when) {
  constexpr int64_t kRestPerWork = 10;
  if (!is_partial_) return Ok();
  const MutexLock lock(mutex_);
  const uint64_t generation = engine_.ledger().catalog().generation();
  const uint64_t changes = engine_.inventory().changes();
  const int64_t start = engine_.clock().MonotonicNanos();
  if (!is_partial_ || (fresh_at_ == generation && blocked_at_.value_or(changes) == changes))
    return Ok();
  if (fresh_at_ && when == When::kOnceRested && start < rests_until_) return Ok();

  bool is_blocked = false;
  CFS_ASSIGN_OR_RETURN(PackInventory::Pinned pinned, FindPinnedPacks(is_blocked));
  blocked_at_ = is_blocked ? std::optional(changes) : std::nullopt;
  engine_.inventory().SetPinned(std::move(pinned));
  fresh_at_ = generation;
  const int64_t end = engine_.clock().MonotonicNanos();
  rests_until_ = end + (kRestPerWork * (end - start));
  return Ok();
}

StatusOr<PackInventory::Pinned> Keeper::FindPinnedPacks(bool& is_blocked) {
  Settings& settings = engine_.directory().settings();
  CFS_ASSIGN_OR_RETURN(const Pins pins, ReadPins(settings));
  PackInventory::Pinned pinned;
  if (pins.empty()) return pinned;
  pinned.as_of = engine_.ledger().catalog().latest_time();

  CFS_ASSIGN_OR_RETURN(const UnitHomes homes, UnitHomes::Of(engine_));
  UnitStore& units = engine_.contents().units();
  Status located;
  UnitWalk walk(units, [&](const Unit& unit) {
    const StatusOr<UnitLocations> locations = units.Locate(unit);
    located.Update(locations.status());
    if (locations.ok() && !locations->empty()) pinned.packs.insert(homes.Choose(*locations));
  });
  Pins seen = pins;
  UnitTags unsaved;
  const auto take_open_file = [&](NodeId node) {
    const std::shared_ptr<OpenFile> file = engine_.files().Find(node);
    if (!file) return;
    const FileContent::Holdings held = file->content().holdings();
    unsaved.insert(held.units.begin(), held.units.end());
    for (const auto& root : held.roots) is_blocked |= !walk.Through(*root).ok();
  };
  for (auto& pin : seen) {
    const auto find = [&](Tree& tree) { return TargetOfPin(tree, pin.first, pin.second); };
    CFS_ASSIGN_OR_RETURN(const std::optional<PinTarget> target, engine_.ledger().Read(find));
    if (!target) continue;
    pin.second = target->node;
    CFS_RETURN_IF_ERROR(
        ForEachContentUnder(engine_, target->node, [&](NodeId node, const pb::Content& content) {
          take_open_file(node);
          is_blocked |= !walk.Through(content).ok();
          return stopping_ ? absl::CancelledError("the vault is being closed") : located;
        }));
  }
  if (!unsaved.empty()) {
    // A large unit is its own pack.
    CFS_RETURN_IF_ERROR(engine_.inventory().ForEach([&](const PackInventory::Pack& pack) {
      if (unsaved.contains(TagOf(pack.id.view()))) pinned.packs.insert(pack.id);
    }));
  }
  if (seen != pins) WritePins(settings, seen).IgnoreError();  // The keys still hold.
  return pinned;
}

}  // namespace cipherfs
