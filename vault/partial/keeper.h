#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "vault/partial/pins.h"
#include "vault/sync/pack_inventory.h"

namespace cipherfs {

// Among this device's settings.
inline constexpr std::string_view kModeSetting = "device_mode";
inline constexpr std::string_view kFullMode = "full";
inline constexpr std::string_view kPartialMode = "partial";
inline constexpr std::string_view kCacheSetting = "read_cache_max_bytes";
inline constexpr std::string_view kDefaultCacheBytes = "8589934592";
uint64_t CacheLimitOf(const Settings& settings);

// Tells the inventory which packs this device wants: all on a Full one, and on a Partial one those
// with any of what shows under its pins. Thread-safe.
class Keeper {
 public:
  explicit Keeper(Engine& engine);

  bool is_partial() const { return is_partial_; }
  // After a change of the mode or of the cache's limit.
  void ReadSettings() CFS_EXCLUDES(mutex_);
  Status ChangePins(absl::FunctionRef<Status(Pins&)> edit) CFS_EXCLUDES(mutex_);

  // It reads every pinned file's map, so in the background it rests ten times as long as it works.
  enum class When : uint8_t { kNow, kOnceRested };
  // Does nothing if nothing has changed. Uses no store.
  Status Refresh(When when) CFS_EXCLUDES(mutex_);
  // For closing: fails any Refresh from now on.
  void Stop() { stopping_ = true; }

 private:
  void ReadMode() CFS_REQUIRES(mutex_);
  // Sets `is_blocked` if a page of a pinned map is not here.
  StatusOr<PackInventory::Pinned> FindPinnedPacks(bool& is_blocked) CFS_REQUIRES(mutex_);

  Engine& engine_;
  std::atomic<bool> is_partial_ = false;
  std::atomic<bool> stopping_ = false;

  Mutex mutex_;  // Held while it reads the index and the disk.
  // The catalog's generation, while the pins are the same.
  std::optional<uint64_t> fresh_at_ CFS_GUARDED_BY(mutex_);
  // The inventory's changes, if a page of a map was not here.
  std::optional<uint64_t> blocked_at_ CFS_GUARDED_BY(mutex_);
  int64_t rests_until_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
