#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/units/frames.h"
#include "vault/content/range_map.h"

namespace cipherfs {

inline constexpr uint64_t kNoEnd = std::numeric_limits<uint64_t>::max();

// A position in a unit or, with no unit, a hole.
struct UnitSlice {
  std::shared_ptr<const Unit> unit = nullptr;
  uint64_t offset = 0;

  UnitSlice Advanced(uint64_t bytes) const { return {unit, unit ? offset + bytes : 0}; }
  friend bool operator==(const UnitSlice&, const UnitSlice&) = default;
};

// What to put in place of parts of a file.
using ExtentChanges = RangeMap<UnitSlice>;

// In a leaf, a range of the file and its bytes. Above, a range and the page that maps it.
struct Extent {
  uint64_t begin = 0;
  uint64_t end = 0;
  UnitSlice slice;
};

// One page of an extent map. Immutable once shared.
struct MapPage {
  bool is_leaf = true;
  std::vector<Extent> extents = {};

  // Checks order and bounds, so that users need not.
  static StatusOr<MapPage> Decode(std::string_view bytes);
  std::string Encode() const;
};

}  // namespace cipherfs
