#include "vault/sync/pack_inventory.h"

#include <algorithm>
#include <cerrno>

#include "storage/cas/cas.h"
#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/tree/packs.h"

namespace cipherfs {

void PackInventory::Forget() {
  const MutexLock lock(mutex_);
  is_loaded_ = false;
}

StatusOr<bool> PackInventory::IsOnDisk(const Digest& id) const {
  // In this order, as a pack leaves memory only once it is on the disk.
  if (engine_.contents().units().large().Find(id)) return true;
  const Status status = engine_.packs().Inspect({.digest = id}, false).status();
  if (SystemErrorOf(status) == ENOENT) return false;
  CFS_RETURN_IF_ERROR(status);
  return true;
}

Status PackInventory::Load() {
  Catalog& catalog = engine_.ledger().catalog();
  // The first call starts the recording.
  drops_ +=
      static_cast<uint64_t>(std::ranges::count(catalog.TakePackChanges(), 0U, &PackSummary::units));
  dropped_.clear();
  packs_.clear();
  holds_all_packs_.reset();
  CFS_RETURN_IF_ERROR(ForEachPack(catalog, [&](const pb::Record& record) CFS_REQUIRES(mutex_) {
    const PackSummary summary = PackSummary::Of(record);
    packs_.emplace(summary.id, Pack{summary});
    return Ok();
  }));
  CFS_RETURN_IF_ERROR(engine_.contents().units().large().WaitDurable());
  return engine_.packs().ForEach([&](const LeafName& name) CFS_REQUIRES(mutex_) -> Status {
    if (!name.suffix.empty()) return Ok();
    if (const auto found = packs_.find(name.digest); found != packs_.end()) {
      found->second.is_held = true;
      return Ok();
    }
    CFS_ASSIGN_OR_RETURN(const bool dropped,
                         catalog.Read([&](Tree& tree) { return IsDropped(tree, name.digest); }));
    if (dropped) dropped_.insert(name.digest);
    return Ok();
  });
}

Status PackInventory::CatchUp() {
  // A failure leaves it to be loaded anew.
  if (!std::exchange(is_loaded_, false)) {
    engine_.ledger().HealIndex();
    CFS_RETURN_IF_ERROR(Load());
  }
  for (const PackSummary& change : engine_.ledger().catalog().TakePackChanges()) {
    CFS_ASSIGN_OR_RETURN(const bool is_held, IsOnDisk(change.id));
    holds_all_packs_.reset();
    if (change.units > 0) {
      packs_[change.id] = {change, is_held};
      dropped_.erase(change.id);
    } else {
      packs_.erase(change.id);
      if (is_held) dropped_.insert(change.id);
      ++drops_;
    }
  }
  for (const Digest& id : engine_.cache().TakeReturnedPacks()) {
    CFS_ASSIGN_OR_RETURN(const bool is_held, IsOnDisk(id));
    expired_.insert(id);
    CFS_RETURN_IF_ERROR(UpdateHeld(id, is_held));
  }
  is_loaded_ = true;
  return Ok();
}

StatusOr<bool> PackInventory::HoldsAllPacks() {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CatchUp());
  if (!holds_all_packs_)
    holds_all_packs_ =
        std::ranges::all_of(packs_, [](const auto& entry) { return entry.second.is_held; });
  return *holds_all_packs_;
}

Status PackInventory::ForEach(absl::FunctionRef<void(const Pack&)> visit) {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CatchUp());
  for (const auto& [id, pack] : packs_) visit(WithWish(pack));
  return Ok();
}

StatusOr<std::vector<PackInventory::Pack>> PackInventory::Select(Filter wanted) {
  std::vector<Pack> selected;
  CFS_RETURN_IF_ERROR(ForEach([&](const Pack& pack) {
    if (wanted(pack)) selected.push_back(pack);
  }));
  std::ranges::sort(selected, std::greater(),
                    [](const Pack& pack) { return std::pair(pack.recorded, pack.id); });
  return selected;
}

StatusOr<std::optional<PackInventory::Pack>> PackInventory::Find(const Digest& id) {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CatchUp());
  const auto found = packs_.find(id);
  return found == packs_.end() ? std::nullopt : std::optional(WithWish(found->second));
}

void PackInventory::SetHeld(const Digest& id, bool is_held) {
  const MutexLock lock(mutex_);
  if (!UpdateHeld(id, is_held).ok()) is_loaded_ = false;
}

Status PackInventory::UpdateHeld(const Digest& id, bool is_held) {
  ++changes_;
  holds_all_packs_.reset();
  if (!is_held) {
    dropped_.erase(id);
    expired_.erase(id);
  }
  if (const auto found = packs_.find(id); found != packs_.end()) {
    found->second.is_held = is_held;
  } else if (is_held) {
    CFS_ASSIGN_OR_RETURN(const bool is_dropped, engine_.ledger().catalog().Read([&](Tree& tree) {
      return IsDropped(tree, id);
    }));
    if (is_dropped) dropped_.insert(id);
  }
  return Ok();
}

PackInventory::Pack PackInventory::WithWish(Pack pack) const {
  pack.is_wanted = !pinned_ || pack.holds_pages || pinned_->packs.contains(pack.id) ||
                   (pack.is_held && pack.recorded > pinned_->as_of);
  pack.is_expired = expired_.contains(pack.id);
  return pack;
}

void PackInventory::SetPinned(std::optional<Pinned> pinned) {
  const MutexLock lock(mutex_);
  if (pinned == pinned_) return;
  pinned_ = std::move(pinned);
  ++wishes_;
}

StatusOr<std::vector<Digest>> PackInventory::Dropped() {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CatchUp());
  return std::vector(dropped_.begin(), dropped_.end());
}

StatusOr<uint64_t> PackInventory::CountDrops() {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CatchUp());
  return drops_;
}

}  // namespace cipherfs
