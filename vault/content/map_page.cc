#include "vault/content/map_page.h"

#include <absl/container/flat_hash_map.h>

#include "vault/content/extents.pb.h"
#include "vault/parse_message.h"

namespace cipherfs {
namespace {

Status Malformed() { return Damage("a page of an extent map is malformed"); }

StatusOr<std::shared_ptr<const Unit>> DecodeUnit(const pb::Unit& stored) {
  const auto id = Digest::From(stored.id());
  const auto key = SecretKey::From(stored.key());
  if (!id || !key || stored.size() == 0 || stored.size() > kMaxUnitBytes ||
      stored.frame_shift() < kMinFrameShift || stored.frame_shift() > kMaxFrameShift) {
    return Malformed();
  }
  if (stored.codec() != 0) return Fail(Failure::kOther, "this file needs a newer cipherfs");
  return std::make_shared<const Unit>(
      Unit{.id = *id, .key = *key, .size = stored.size(), .frame_shift = stored.frame_shift()});
}

void EncodeUnit(const Unit& unit, pb::Unit& stored) {
  stored.set_id(unit.id.bytes.data(), Digest::kSize);
  stored.set_key(unit.key.Reveal().data(), SecretKey::kSize);
  stored.set_size(unit.size);
  stored.set_frame_shift(unit.frame_shift);
}

Status DecodeExtents(const pb::MapPage& stored, std::vector<Extent>& extents) {
  std::vector<std::shared_ptr<const Unit>> units = {nullptr};
  for (const pb::Unit& unit : stored.units()) {
    CFS_ASSIGN_OR_RETURN(units.emplace_back(), DecodeUnit(unit));
  }
  extents.reserve(static_cast<size_t>(stored.extents_size()));
  for (const pb::Extent& extent : stored.extents()) {
    if (extent.unit() >= units.size()) return Malformed();
    const auto& unit = units[extent.unit()];
    if (unit &&
        (extent.length() > unit->size || extent.unit_offset() > unit->size - extent.length())) {
      return Malformed();
    }
    extents.push_back({.begin = extent.offset(),
                       .end = extent.offset() + extent.length(),
                       .slice = {unit, unit ? extent.unit_offset() : 0}});
  }
  return Ok();
}

}  // namespace

StatusOr<MapPage> MapPage::Decode(std::string_view bytes) {
  pb::MapPage stored;
  if (!ParseMessage(bytes, stored)) return Malformed();
  MapPage page{.is_leaf = stored.children().empty()};
  if (page.is_leaf) CFS_RETURN_IF_ERROR(DecodeExtents(stored, page.extents));
  for (const pb::ChildPage& child : stored.children()) {
    CFS_ASSIGN_OR_RETURN(auto unit, DecodeUnit(child.page()));
    page.extents.push_back(
        {.begin = child.begin(), .end = child.end(), .slice = {std::move(unit)}});
  }
  uint64_t previous_end = 0;
  for (const Extent& extent : page.extents) {
    if (extent.begin < previous_end || extent.end <= extent.begin) return Malformed();
    previous_end = extent.end;
  }
  return page;
}

std::string MapPage::Encode() const {
  pb::MapPage stored;
  absl::flat_hash_map<Digest, uint32_t> numbers;
  for (const Extent& extent : extents) {
    const Unit* unit = extent.slice.unit.get();
    if (!is_leaf) {
      pb::ChildPage& child = *stored.add_children();
      child.set_begin(extent.begin);
      child.set_end(extent.end);
      EncodeUnit(*unit, *child.mutable_page());
      continue;
    }
    pb::Extent& out = *stored.add_extents();
    out.set_offset(extent.begin);
    out.set_length(extent.end - extent.begin);
    if (unit == nullptr) continue;
    const auto [number, is_new] = numbers.try_emplace(unit->id, stored.units_size() + 1);
    if (is_new) EncodeUnit(*unit, *stored.add_units());
    out.set_unit(number->second);
    out.set_unit_offset(static_cast<uint32_t>(extent.slice.offset));
  }
  return stored.SerializeAsString();
}

}  // namespace cipherfs
