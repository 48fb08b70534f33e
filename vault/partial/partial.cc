#include "vault/partial/partial.h"

#include <algorithm>

#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/partial/content_walk.h"
#include "vault/partial/keeper.h"
#include "vault/paths/key.h"
#include "vault/sync/synchronizer.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

bool IsAtOrBeneath(std::string_view key, std::string_view top) {
  return top.empty() ||
         (key.starts_with(top) && (key.size() == top.size() || key[top.size()] == '/'));
}

StatusOr<std::string> KeyOfPin(Engine& engine, const std::string& key, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const auto target, engine.ledger().Read([&](Tree& tree) {
    return TargetOfPin(tree, key, node);
  }));
  return target ? target->key : key;
}

Status PinnedAbove(const std::string& key, const std::string& pin) {
  return Fail(Failure::kOther, key + " is kept by the pin on " +
                                   (pin.empty() ? "the whole vault" : pin) + "; unpin that first");
}

// The part of a pack that an extent is read from.
struct Place {
  Digest pack;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// None for a unit that is in no pack.
StatusOr<std::vector<Place>> PlacesOf(Engine& engine, const Extent& extent) {
  const Unit& unit = *extent.slice.unit;
  CFS_ASSIGN_OR_RETURN(const UnitLocations locations, engine.contents().units().Locate(unit));
  const SealedSpan span = unit.FramesOf(extent.slice.offset, extent.end - extent.begin);
  std::vector<Place> places;
  places.reserve(locations.size());
  for (const UnitLocation& location : locations)
    places.push_back({location.pack, location.offset + span.offset, span.size});
  return places;
}

StatusOr<bool> IsHere(Engine& engine, const Extent& extent) {
  if (engine.contents().units().shared().Find(extent.slice.unit->id)) return true;
  CFS_ASSIGN_OR_RETURN(const std::vector<Place> places, PlacesOf(engine, extent));
  for (const Place& place : places) {
    CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(place.pack));
    if ((pack && pack->is_held) || engine.cache().Contains(place.pack, place.offset, place.size))
      return true;
  }
  return false;
}

// A pack that is cached whole is a copy, and may be the last intact one. Unless a store returns
// those bytes, it leaves the cache only to become held again.
Status ProtectCachedCopy(Engine& engine, const Digest& id, UnitTags& checked_packs) {
  if (!checked_packs.insert(TagOf(id.view())).second) return Ok();
  CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(id));
  if (!pack || pack->is_held || !engine.cache().Contains(id, 0, pack->bytes)) return Ok();
  return engine.synchronizer().VerifyOrKeepCachedPack(*pack);
}

Status EvictExtent(Engine& engine, const Extent& extent, UnitTags& checked_packs,
                   Evicted& evicted) {
  CFS_ASSIGN_OR_RETURN(const std::vector<Place> places, PlacesOf(engine, extent));
  uint64_t* stays = places.empty() ? &evicted.unpublished_bytes : nullptr;
  for (const Place& place : places) {
    CFS_RETURN_IF_ERROR(ProtectCachedCopy(engine, place.pack, checked_packs));
    evicted.freed_bytes += engine.cache().Forget(place.pack, place.offset, place.size);
    CFS_ASSIGN_OR_RETURN(const auto pack, engine.inventory().Find(place.pack));
    if (pack && pack->is_held)
      stays = pack->is_wanted ? &evicted.pinned_bytes : &evicted.unpublished_bytes;
  }
  if (stays != nullptr) *stays += extent.end - extent.begin;
  return Ok();
}

}  // namespace

void AddPartialSettings(std::optional<uint64_t> cache_bytes, SettingsMap& settings) {
  settings[std::string(kModeSetting)] = kPartialMode;
  if (cache_bytes) settings[std::string(kCacheSetting)] = std::to_string(*cache_bytes);
}

Status Pin(Vault& vault, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const Attributes found, FindKey(vault, names));
  CFS_RETURN_IF_ERROR(vault.engine().keeper().ChangePins([&](Pins& pins) {
    pins[JoinKey(names)] = found.node;
    return Ok();
  }));
  vault.engine().synchronizer().NoteActivity();
  return Ok();
}

StatusOr<size_t> Unpin(Vault& vault, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  const std::string top = JoinKey(names);
  size_t removed = 0;
  CFS_RETURN_IF_ERROR(vault.engine().keeper().ChangePins([&](Pins& pins) -> Status {
    std::optional<std::string> above;
    for (const auto& [stored, node] : Pins(pins)) {
      CFS_ASSIGN_OR_RETURN(const std::string now, KeyOfPin(vault.engine(), stored, node));
      if (IsAtOrBeneath(now, top) || stored == top) {
        removed += pins.erase(stored);
      } else if (IsAtOrBeneath(top, now)) {
        above = now;
      }
    }
    return above && removed == 0 ? PinnedAbove(top, *above) : Ok();
  }));
  if (removed == 0) CFS_RETURN_IF_ERROR(FindKey(vault, names).status());
  vault.engine().synchronizer().NoteActivity();
  return removed;
}

StatusOr<std::vector<std::string>> ListPins(Vault& vault) {
  CFS_ASSIGN_OR_RETURN(const Pins pins, ReadPins(vault.engine().directory().settings()));
  std::vector<std::string> keys;
  for (const auto& [key, node] : pins) {
    CFS_ASSIGN_OR_RETURN(keys.emplace_back(), KeyOfPin(vault.engine(), key, node));
  }
  std::ranges::sort(keys);
  return keys;
}

StatusOr<Evicted> Evict(Vault& vault, std::string_view key) {
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const Attributes found, FindKey(vault, names));
  if (!engine.keeper().is_partial()) {
    return Fail(
        Failure::kOther,
        "this device keeps everything; 'cipherfs config VAULT device_mode partial' changes that");
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> pins, ListPins(vault));
  for (const std::string& pin : pins) {
    if (IsAtOrBeneath(JoinKey(names), pin)) return PinnedAbove(JoinKey(names), pin);
  }
  CFS_RETURN_IF_ERROR(engine.keeper().Refresh(Keeper::When::kNow));
  Evicted evicted;
  UnitTags checked_packs;
  CFS_RETURN_IF_ERROR(
      ForEachContentUnder(engine, found.node, [&](NodeId, const pb::Content& content) {
        const Status status = ForEachExtent(engine, content, [&](const Extent& extent) {
          return EvictExtent(engine, extent, checked_packs, evicted);
        });
        return FailureOf(status) == Failure::kUnreachable ? Ok() : status;
      }));
  return evicted;
}

StatusOr<bool> IsLocal(Vault& vault, NodeId file, const Moment& at) {
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(const pb::Content content, engine.Read(at, [&](TreeView& tree) {
    return GetCurrentContent(tree, file);
  }));
  if (!engine.is_shared()) return true;
  const Status status = ForEachExtent(engine, content, [&](const Extent& extent) -> Status {
    CFS_ASSIGN_OR_RETURN(const bool is_here, IsHere(engine, extent));
    return is_here ? Ok() : Fail(Failure::kUnreachable, {});
  });
  if (FailureOf(status) != Failure::kUnreachable) CFS_RETURN_IF_ERROR(status);
  return status.ok();
}

}  // namespace cipherfs
