#pragma once

#include <set>
#include <string_view>

#include "storage/base/mutex.h"
#include "vault/settings/settings.h"
#include "vault/sync/pack_inventory.h"

namespace cipherfs {

class StoreCopies;

// What this device knows of content that is nowhere, or only here. It is saved among the settings,
// so that `status` and `check` need no store. Thread-safe.
class ContentRisks {
 public:
  explicit ContentRisks(Settings& settings);

  // Whether anything below is so.
  bool has_any() const CFS_EXCLUDES(mutex_);

  // Packs with no readable copy in any store or Full peer, but for those that a writer holds and is
  // about to send. Only the first 256 outlast the process.
  bool IsInNoStore(const Digest& pack) const CFS_EXCLUDES(mutex_);
  bool has_packs_in_no_store() const CFS_EXCLUDES(mutex_);
  Status UpdatePacksInNoStore(const StoreCopies& copies, PackInventory& inventory, bool is_writer)
      CFS_EXCLUDES(mutex_);

  // This device cannot write, and has a segment or member object that no store has.
  bool has_records_in_no_store() const { return HasFlag(kRecordsSetting); }
  Status SetHasRecordsInNoStore(bool value) { return SetFlag(kRecordsSetting, value); }

  // A kept version needs a dropped pack that this device holds, and cannot record again.
  bool retains_needed_packs() const { return HasFlag(kRetainedSetting); }
  Status SetRetainsNeededPacks(bool value) { return SetFlag(kRetainedSetting, value); }

  // The latest check could not read a kept version.
  Status SetHasUnreadableVersions(bool value) { return SetFlag(kUnreadableSetting, value); }

 private:
  static constexpr std::string_view kPacksSetting = "packs_in_no_store";
  static constexpr std::string_view kRecordsSetting = "has_records_in_no_store";
  static constexpr std::string_view kRetainedSetting = "retains_needed_packs";
  static constexpr std::string_view kUnreadableSetting = "has_unreadable_versions";

  bool HasFlag(std::string_view name) const;
  Status SetFlag(std::string_view name, bool value);

  Settings& settings_;
  Mutex update_mutex_;  // Held during I/O; before the inventory's.
  mutable Mutex mutex_;
  std::set<Digest> packs_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
