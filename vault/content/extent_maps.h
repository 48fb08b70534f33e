#pragma once

#include <absl/functional/function_ref.h>

#include <memory>
#include <vector>

#include "storage/base/lru_cache.h"
#include "storage/base/mutex.h"
#include "storage/units/unit_store.h"
#include "vault/content/map_page.h"

namespace cipherfs {

// Reads and makes extent maps: copy-on-write B-trees by file offset. The root lives in a version
// and every other page is a unit, so versions share the pages that did not change. Thread-safe.
class ExtentMaps {
 public:
  static constexpr size_t kCacheBytes = 8 * kMiB;
  // A page of unrelated units is then about 11 KiB, and two levels map 256 GiB of whole units.
  static constexpr size_t kMaxPageExtents = 128;
  static constexpr size_t kMaxRootExtents = 4;

  explicit ExtentMaps(UnitStore& units) : units_(units) {}

  // Visits the parts of extents within [begin, end), in order, and stops at a failure.
  using Visitor = absl::FunctionRef<Status(const Extent&)>;
  Status ForEach(const MapPage& root, uint64_t begin, uint64_t end, Visitor visit,
                 IfAbsent if_absent) {
    return Walk(root, begin, end, visit, if_absent, 0);
  }

  // Stores the pages that `changes` alter, and returns the new root.
  StatusOr<MapPage> Apply(const MapPage& root, const ExtentChanges& changes);

  // The bytes of a page that lies `depth` pages below a root's children.
  static StatusOr<std::string> ReadPage(UnitStore& units, const Unit& unit, int depth,
                                        IfAbsent if_absent = IfAbsent::kFail);

 private:
  Status Walk(const MapPage& page, uint64_t begin, uint64_t end, Visitor visit, IfAbsent if_absent,
              int depth);
  // The page, which answers for [begin, end), after the changes. It may be empty or overfull.
  StatusOr<MapPage> Rewrite(const MapPage& page, uint64_t begin, uint64_t end,
                            const ExtentChanges& changes, int depth);
  // Stores `page` as as many pages as it takes, and adds them to `parent`.
  Status StoreInto(const MapPage& page, MapPage& parent);
  StatusOr<std::shared_ptr<const MapPage>> Load(const Unit& unit, int depth, IfAbsent if_absent)
      CFS_EXCLUDES(mutex_);
  void Remember(const Unit& unit, std::shared_ptr<const MapPage> page) CFS_EXCLUDES(mutex_);

  UnitStore& units_;
  Mutex mutex_;
  LruCache<Digest, const MapPage> cache_ CFS_GUARDED_BY(mutex_){kCacheBytes};
};

}  // namespace cipherfs
