#include "vault/sync/content_risks.h"

#include <string>

#include "vault/sync/store_copies.h"
#include "vault/tree/packs.h"

namespace cipherfs {

ContentRisks::ContentRisks(Settings& settings) : settings_(settings) {
  packs_.insert_range(
      SplitDigests(settings_.Get(kPacksSetting).value_or(std::nullopt).value_or("")));
}

bool ContentRisks::HasFlag(std::string_view name) const {
  return settings_.Get(name).value_or(std::nullopt).has_value();
}

Status ContentRisks::SetFlag(std::string_view name, bool value) {
  if (HasFlag(name) == value) return Ok();
  return value ? settings_.Set(name, "yes") : settings_.Remove(name);
}

bool ContentRisks::has_any() const {
  return has_packs_in_no_store() || has_records_in_no_store() || retains_needed_packs() ||
         HasFlag(kUnreadableSetting);
}

bool ContentRisks::has_packs_in_no_store() const {
  const MutexLock lock(mutex_);
  return !packs_.empty();
}

bool ContentRisks::IsInNoStore(const Digest& pack) const {
  const MutexLock lock(mutex_);
  return packs_.contains(pack);
}

Status ContentRisks::UpdatePacksInNoStore(const StoreCopies& copies, PackInventory& inventory,
                                          bool is_writer) {
  constexpr size_t kMaxSavedPacks = 256;
  const MutexLock update_lock(update_mutex_);
  const bool is_listed = copies.AreAllListed();
  std::set<Digest> candidates = copies.ListMissingPacks();
  if (!is_listed) {
    const MutexLock lock(mutex_);
    candidates.insert_range(packs_);
  }
  std::set<Digest> packs;
  std::string saved;
  for (const Digest& id : candidates) {
    CFS_ASSIGN_OR_RETURN(const auto pack, inventory.Find(id));
    if (!pack || copies.HasListedCopy(*pack)) continue;
    // The published mark already tells of these.
    if (is_listed && is_writer && pack->is_held && !copies.HasArchivedCopy(id)) continue;
    packs.insert(id);
    if (packs.size() <= kMaxSavedPacks) saved.append(id.view());
  }
  {
    const MutexLock lock(mutex_);
    packs_ = std::move(packs);
  }
  if (saved == settings_.Get(kPacksSetting).value_or(std::nullopt).value_or("")) return Ok();
  return saved.empty() ? settings_.Remove(kPacksSetting) : settings_.Set(kPacksSetting, saved);
}

}  // namespace cipherfs
