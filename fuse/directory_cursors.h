#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "storage/base/bytes.h"
#include "storage/base/lru_cache.h"
#include "storage/base/mutex.h"
#include "storage/base/status.h"

namespace cipherfs {

// Between readdir's offsets and positions in a listing. An offset is a 62-bit hash of the position,
// so it means the same whatever else happens to the directory. Thread-safe.
class DirectoryCursors {
 public:
  // Offsets below this one are for "." and "..".
  static constexpr uint64_t kFirstEntryOffset = 2;

  using Matcher = std::function<bool(std::string_view position)>;
  using Search = absl::FunctionRef<StatusOr<std::optional<std::string>>(const Matcher&)>;

  explicit DirectoryCursors(size_t cache_bytes = 2 * kMiB) : recent_(cache_bytes) {}

  // A directory goes by its inode number.
  uint64_t OffsetOf(uint64_t directory, std::string position) CFS_EXCLUDES(mutex_);
  // Quick for an offset given out lately; else searches the directory. EINVAL if it never was.
  StatusOr<std::string> PositionOf(uint64_t directory, uint64_t offset, Search search)
      CFS_EXCLUDES(mutex_);

 private:
  Mutex mutex_;
  LruCache<std::pair<uint64_t, uint64_t>, const std::string> recent_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
