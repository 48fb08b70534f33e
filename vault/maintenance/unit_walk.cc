#include "vault/maintenance/unit_walk.h"

#include <string>

#include "vault/content/extent_maps.h"

namespace cipherfs {

Status UnitWalk::Through(const pb::Content& content) {
  Status status;
  for (const std::string* bytes : {&content.map(), &content.tail()}) {
    if (bytes->empty()) continue;
    const StatusOr<MapPage> page = MapPage::Decode(*bytes);
    status.Update(page.ok() ? Through(*page) : page.status());
  }
  return status;
}

Status UnitWalk::Through(const MapPage& page, int depth) {
  Status status;
  for (const Extent& extent : page.extents) {
    if (!page.is_leaf) {
      status.Update(ThroughPage(*extent.slice.unit, depth));
    } else if (extent.slice.unit) {
      visit_(*extent.slice.unit);
    }
  }
  return status;
}

Status UnitWalk::ThroughPage(const Unit& page, int depth) {
  constexpr size_t kMaxSeenPages = 50'000;
  if (seen_pages_.contains(page.id)) return Ok();
  visit_(page);
  const StatusOr<std::string> bytes = ExtentMaps::ReadPage(units_, page, depth, if_absent_);
  if (!bytes.ok()) {
    // kUnreachable would end a mark phase, which must go on to reinstate the page's dropped pack.
    CFS_ASSIGN_OR_RETURN(const UnitLocations locations, units_.Locate(page));
    return locations.empty() ? Damage(MessageOf(bytes.status())) : bytes.status();
  }
  CFS_ASSIGN_OR_RETURN(const MapPage decoded, MapPage::Decode(*bytes));
  CFS_RETURN_IF_ERROR(Through(decoded, depth + 1));
  if (seen_pages_.size() == kMaxSeenPages) ForgetPages();
  seen_pages_.insert(page.id);
  return Ok();
}

}  // namespace cipherfs
