#pragma once

#include <absl/container/flat_hash_set.h>

#include <string_view>

#include "storage/base/lru_cache.h"
#include "storage/units/unit_store.h"
#include "vault/content/map_page.h"

namespace cipherfs {

class Catalog;

// Tells whether a version can be read whole, reading only its map and what lies in bad packs.
class ContentCheck {
 public:
  ContentCheck(UnitStore& units, Catalog& catalog) : units_(units), catalog_(catalog) {}

  void Distrust(const Digest& pack) { bad_packs_.insert(pack); }
  Status CheckMap(std::string_view root, int depth = 0);

 private:
  Status CheckPage(const Unit& unit, int depth);
  Status CheckExtent(const Extent& extent);
  StatusOr<bool> HasTrustedHome(const Unit& unit);

  UnitStore& units_;
  Catalog& catalog_;

  absl::flat_hash_set<Digest> bad_packs_;
  // Pages and units found sound, as versions of a file share most of theirs.
  LruCache<Digest, const bool> sound_{65'536};
  const std::shared_ptr<const bool> yes_ = std::make_shared<bool>(true);
};

}  // namespace cipherfs
