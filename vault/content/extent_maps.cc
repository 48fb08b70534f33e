#include "vault/content/extent_maps.h"

#include <algorithm>
#include <array>
#include <string>

namespace cipherfs {
namespace {

constexpr int kMaxDepth = 16;
constexpr size_t kMaxPageBytes = 64 * kKiB;

MapPage RewriteLeaf(const MapPage& page, uint64_t begin, uint64_t end,
                    const ExtentChanges& changes) {
  ExtentChanges merged;
  for (const Extent& extent : page.extents) merged.Assign(extent.begin, extent.end, extent.slice);
  changes.ForEach(begin, end, [&](uint64_t from, uint64_t to, const UnitSlice& slice) {
    merged.Assign(from, to, slice);
  });
  MapPage result;
  merged.ForEach([&](uint64_t from, uint64_t to, const UnitSlice& slice) {
    if (slice.unit) result.extents.push_back({from, to, slice});
  });
  return result;
}

bool ReplacesAll(const ExtentChanges& changes, const Extent& extent) {
  uint64_t replaced = 0;
  changes.ForEach(extent.begin, extent.end,
                  [&](uint64_t from, uint64_t to, const UnitSlice&) { replaced += to - from; });
  return replaced == extent.end - extent.begin;
}

}  // namespace

Status ExtentMaps::Walk(const MapPage& page, uint64_t begin, uint64_t end, Visitor visit,
                        IfAbsent if_absent, int depth) {
  auto extent = std::ranges::upper_bound(page.extents, begin, {}, &Extent::end);
  for (; extent != page.extents.end() && extent->begin < end; ++extent) {
    const uint64_t from = std::max(begin, extent->begin);
    const uint64_t to = std::min(end, extent->end);
    if (page.is_leaf) {
      CFS_RETURN_IF_ERROR(visit({from, to, extent->slice.Advanced(from - extent->begin)}));
    } else {
      CFS_ASSIGN_OR_RETURN(const auto child, Load(*extent->slice.unit, depth, if_absent));
      CFS_RETURN_IF_ERROR(Walk(*child, from, to, visit, if_absent, depth + 1));
    }
  }
  return Ok();
}

StatusOr<MapPage> ExtentMaps::Apply(const MapPage& root, const ExtentChanges& changes) {
  CFS_ASSIGN_OR_RETURN(MapPage page, Rewrite(root, 0, kNoEnd, changes, 0));
  while (page.extents.size() > kMaxRootExtents) {
    MapPage parent{.is_leaf = false};
    CFS_RETURN_IF_ERROR(StoreInto(page, parent));
    page = std::move(parent);
  }
  return page.extents.empty() ? MapPage() : std::move(page);
}

StatusOr<MapPage> ExtentMaps::Rewrite(const MapPage& page, uint64_t begin, uint64_t end,
                                      const ExtentChanges& changes, int depth) {
  if (page.is_leaf) return RewriteLeaf(page, begin, end, changes);
  MapPage result{.is_leaf = false};
  const size_t count = page.extents.size();
  for (size_t i = 0; i < count; ++i) {
    const Extent& child = page.extents[i];
    const uint64_t from = i == 0 ? begin : child.begin;
    const uint64_t to = i + 1 == count ? end : page.extents[i + 1].begin;
    if (!changes.Overlaps(from, to)) {
      result.extents.push_back(child);
      continue;
    }
    // What is replaced whole is not read, so truncating is quick and cures a damaged map.
    auto old = std::make_shared<const MapPage>();
    if (!ReplacesAll(changes, child)) {
      CFS_ASSIGN_OR_RETURN(old, Load(*child.slice.unit, depth, IfAbsent::kFetch));
    }
    CFS_ASSIGN_OR_RETURN(MapPage rewritten, Rewrite(*old, from, to, changes, depth + 1));
    if (count == 1 && depth == 0) return rewritten;
    CFS_RETURN_IF_ERROR(StoreInto(rewritten, result));
  }
  return result;
}

Status ExtentMaps::StoreInto(const MapPage& page, MapPage& parent) {
  const size_t count = page.extents.size();
  const size_t parts = CeilDiv(count, kMaxPageExtents);
  for (size_t i = 0; i < parts; ++i) {
    auto part = std::make_shared<MapPage>(MapPage{.is_leaf = page.is_leaf});
    part->extents.assign(page.extents.begin() + static_cast<ptrdiff_t>(count * i / parts),
                         page.extents.begin() + static_cast<ptrdiff_t>(count * (i + 1) / parts));
    const std::string bytes = part->Encode();
    CFS_ASSIGN_OR_RETURN(const Unit unit, units_.Put(std::array{std::string_view(bytes)},
                                                     kMaxFrameShift, UnitKind::kMapPage));
    parent.extents.push_back({.begin = part->extents.front().begin,
                              .end = part->extents.back().end,
                              .slice = {std::make_shared<const Unit>(unit)}});
    Remember(unit, std::move(part));
  }
  return Ok();
}

StatusOr<std::string> ExtentMaps::ReadPage(UnitStore& units, const Unit& unit, int depth,
                                           IfAbsent if_absent) {
  if (depth >= kMaxDepth || unit.size > kMaxPageBytes) return Damage("an extent map is malformed");
  std::string bytes(unit.size, '\0');
  CFS_RETURN_IF_ERROR(units.Read(unit, 0, bytes, if_absent));
  return bytes;
}

StatusOr<std::shared_ptr<const MapPage>> ExtentMaps::Load(const Unit& unit, int depth,
                                                          IfAbsent if_absent) {
  {
    const MutexLock lock(mutex_);
    if (auto cached = cache_.Find(unit.id)) return cached;
  }
  CFS_ASSIGN_OR_RETURN(const std::string bytes, ReadPage(units_, unit, depth, if_absent));
  CFS_ASSIGN_OR_RETURN(MapPage decoded, MapPage::Decode(bytes));
  auto page = std::make_shared<const MapPage>(std::move(decoded));
  Remember(unit, page);
  return page;
}

void ExtentMaps::Remember(const Unit& unit, std::shared_ptr<const MapPage> page) {
  const size_t weight = 256 + (page->extents.size() * sizeof(Extent)) + (size_t{unit.size} * 3 / 2);
  const MutexLock lock(mutex_);
  cache_.Insert(unit.id, std::move(page), weight);
}

}  // namespace cipherfs
