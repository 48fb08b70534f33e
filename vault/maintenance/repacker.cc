#include "vault/maintenance/repacker.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "storage/cas/cas.h"
#include "vault/engine.h"
#include "vault/maintenance/condemnation.h"

namespace cipherfs {

namespace {

// A name that came back could be deleted from a store by a device that had seen only its Drop.
constexpr uint32_t kPaddingBytes = 16;

}  // namespace

Status RemovePackFile(Engine& engine, const Digest& pack) {
  const Status removed = engine.packs().Remove({.digest = pack});
  return SystemErrorOf(removed) == ENOENT ? Ok() : removed;
}

Status Repacker::Take(const PackUse& use, const pb::Locator& locator) {
  constexpr size_t kMaxWaitingPacks = 128;
  constexpr size_t kMaxUnitsPerDrop = 8192;  // Each is an index change under the tree's lock.
  const bool is_needed = use.needed_bytes() > 0;
  if (is_needed) {
    const uint64_t together = size_ + use.needed_bytes();
    const UnitKind kind = use.holds_pages ? UnitKind::kMapPage : UnitKind::kContent;
    if (kind != kind_ || (size_ >= kMaxSharedUnitBytes && together > SharedPacks::kMaxPackBytes)) {
      CFS_RETURN_IF_ERROR(Commit());
    }
    kind_ = kind;
    CFS_ASSIGN_OR_RETURN(const bool copied, CopyNeededUnits(use, locator));
    if (!copied) {
      ++summary_.damaged_packs;
      return Ok();
    }
  }
  emptied_.push_back({*use.pack, use.bytes});
  emptied_units_ += use.needed.size();
  // On a full disk each pack must make room for the next.
  CFS_ASSIGN_OR_RETURN(const bool is_tight, IsDiskTight());
  if ((is_needed && is_tight) || emptied_.size() + dropped_.size() >= kMaxWaitingPacks)
    return Finish();
  return emptied_units_ >= kMaxUnitsPerDrop ? Commit() : Ok();
}

StatusOr<bool> Repacker::IsDiskTight() {
  CFS_ASSIGN_OR_RETURN(const DiskSpace space, engine_.space().Space());
  return space.total_bytes > 0 && space.available_bytes < 2 * SharedPacks::kMaxPackBytes;
}

StatusOr<bool> Repacker::CopyNeededUnits(const PackUse& use, const pb::Locator& locator) {
  if (buffer_.capacity() == 0) {
    buffer_ =
        engine_.contents().memory().TakeRegardless(SharedPacks::kMaxPackBytes + kPaddingBytes);
  }

  size_t index = 0;
  bool is_sound = true;
  const auto copy = [&](std::string_view id, uint32_t offset, uint32_t size) -> Status {
    if (!use.needed[index++] || !is_sound) return Ok();
    if (size_ + size > SharedPacks::kMaxPackBytes ||
        units_.size() == SharedPacks::kMaxUnitsPerPack) {
      CFS_RETURN_IF_ERROR(Commit());
    }
    const MutableBytes room(buffer_.data() + size_, size);
    const Status read = engine_.contents().units().ReadPack(*use.pack, offset, room);
    if (SystemErrorOf(read) != EIO && FailureOf(read) != Failure::kDamage)
      CFS_RETURN_IF_ERROR(read);
    is_sound = read.ok() && Sha256::Of(View(room)).view() == id;
    if (!is_sound) return Ok();
    units_.push_back({*Digest::From(id), size});
    size_ += size;
    return Ok();
  };
  CFS_RETURN_IF_ERROR(ForEachUnit(locator, copy));
  return is_sound;
}

StatusOr<std::optional<pb::Locator>> Repacker::WritePack() {
  if (units_.empty()) return std::nullopt;
  CFS_RETURN_IF_ERROR(engine_.space().MakeRoomToFree(size_));
  const uint32_t padding = is_shared_ ? kPaddingBytes : 0;
  if (is_shared_) engine_.directory().environment().random->Fill({buffer_.data() + size_, padding});
  size_ += padding;
  CFS_ASSIGN_OR_RETURN(const Digest pack, engine_.packs().Put({buffer_.data(), size_}));
  written_.insert(pack);
  has_repacked_ = true;
  ++summary_.written_packs;
  summary_.written_bytes += std::exchange(size_, 0);
  pb::Locator locator = LocatorOf(pack, std::exchange(units_, {}), kind_);
  locator.set_padding(padding);
  locator.set_repacked(true);
  return locator;
}

Status Repacker::Condemn(const std::optional<pb::Locator>& written) {
  std::vector<Digest> packs;
  packs.reserve(emptied_.size());
  for (const Emptied& emptied : std::exchange(emptied_, {})) packs.push_back(emptied.pack);
  emptied_units_ = 0;
  if (written) replacements_.push_back(*Digest::From(written->pack()));
  if (!written && packs.empty()) return Ok();
  CFS_RETURN_IF_ERROR(engine_.Write(0, [&](Transaction& transaction) {
    if (written) *transaction.Add().mutable_locator() = *written;
    if (!packs.empty()) AddCondemnation(engine_, transaction, packs, replacements_);
    return transaction.Commit();
  }));
  // The last may hold the first units of the next pack to be emptied.
  if (!packs.empty() && replacements_.size() > 1) replacements_ = {replacements_.back()};
  return Ok();
}

Status Repacker::Commit() {
  CFS_ASSIGN_OR_RETURN(const std::optional<pb::Locator> locator, WritePack());
  if (is_shared_) return Condemn(locator);
  std::vector<Emptied> packs = std::exchange(emptied_, {});
  emptied_units_ = 0;
  for (const Emptied& emptied : packs) {
    ++summary_.removed_packs;
    summary_.removed_bytes += emptied.bytes;
  }
  // The same units in the same order make the same pack again.
  std::erase_if(packs, [&](const Emptied& old) { return written_.contains(old.pack); });
  if (!locator && packs.empty()) return Ok();

  CFS_RETURN_IF_ERROR(engine_.Write(0, [&](Transaction& transaction) {
    if (!packs.empty()) {
      std::string& ids = *transaction.Add().mutable_drop()->mutable_packs();
      for (const Emptied& emptied : packs) ids.append(emptied.pack.view());
    }
    // In this order no unit has two places, which spares the index a read for each.
    if (locator) *transaction.Add().mutable_locator() = *locator;
    return transaction.Commit();
  }));
  for (const Emptied& emptied : packs) dropped_.push_back(emptied.pack);
  return Ok();
}

Status Repacker::Finish() {
  CFS_RETURN_IF_ERROR(Commit());
  if (dropped_.empty()) return Ok();
  // Either also makes durable all that made the units needless. The journal has only one copy, so
  // if there is room, old files' new places are first put into a segment.
  CFS_ASSIGN_OR_RETURN(const bool is_tight, IsDiskTight());
  CFS_RETURN_IF_ERROR(std::exchange(has_repacked_, false) && !is_tight
                          ? engine_.ledger().Checkpoint()
                          : engine_.ledger().Sync());
  for (const Digest& pack : std::exchange(dropped_, {})) {
    if (!written_.contains(pack)) CFS_RETURN_IF_ERROR(RemovePackFile(engine_, pack));
  }
  return Ok();
}

}  // namespace cipherfs
