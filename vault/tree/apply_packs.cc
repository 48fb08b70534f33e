// Which packs exist, and where each unit is. Of a pack's Locators and Drops, the latest counts.

#include <string>

#include "storage/units/pack.h"
#include "vault/tree/applier.h"
#include "vault/tree/packs.h"
#include "vault/tree/rows.h"

namespace cipherfs {

Status Applier::AddLocator(const pb::Record& record, bool is_late) {
  const pb::Locator& locator = record.locator();
  if (is_late) {
    CFS_ASSIGN_OR_RETURN(const auto drop, index_.Get(rows::Key(rows::kDropped, locator.pack())));
    if (drop && rows::LoadId<RecordId>(*drop) > IdOf(record.id())) {
      index_.Put(rows::Key(rows::kFormerPack, locator.pack()), record.SerializeAsString());
      return Ok();
    }
  }
  const std::string key = rows::Key(rows::kPack, locator.pack());
  CFS_ASSIGN_OR_RETURN(const auto known, ReadRow<pb::Record>(index_, key));
  if (!known || IdOf(known->id()) < IdOf(record.id())) index_.Put(key, record.SerializeAsString());
  if (known) return Ok();
  if (tree_.pack_changes_ != nullptr) tree_.pack_changes_->push_back(PackSummary::Of(record));

  // Copies of a vault directory each pack the units that their common journal held.
  if (tree_.sole_locator_log_ != record.id().log()) tree_.sole_locator_log_.reset();
  const bool may_have_other_locations = !tree_.sole_locator_log_ || is_late || locator.repacked();
  return ForEachUnit(locator, [&](std::string_view unit, uint32_t offset, uint32_t size) -> Status {
    totals_.set_stored_bytes(totals_.stored_bytes() + size);
    totals_.set_units(totals_.units() + 1);
    if (size > kMaxSharedUnitBytes) return Ok();
    const std::string unit_key = rows::Key(rows::kUnit, unit);
    std::string row = locator.pack();
    AppendBigEndian(offset, row);
    if (may_have_other_locations) {
      CFS_ASSIGN_OR_RETURN(const auto others, index_.Get(unit_key));
      if (others) totals_.set_duplicate_units(totals_.duplicate_units() + 1);
      row += others.value_or("");
    }
    index_.Put(unit_key, row);
    return Ok();
  });
}

Status Applier::AddDrop(const pb::Record& record) {
  const RecordId id = IdOf(record.id());
  for (std::string_view rest = record.drop().packs(); !rest.empty();
       rest.remove_prefix(Digest::kSize)) {
    const std::string_view pack = rest.substr(0, Digest::kSize);
    CFS_ASSIGN_OR_RETURN(const auto latest, index_.Get(rows::Key(rows::kDropped, pack)));
    if (latest && rows::LoadId<RecordId>(*latest) > id) continue;
    index_.Put(rows::Key(rows::kDropped, pack), rows::Encoded(id));
    CFS_ASSIGN_OR_RETURN(const auto known,
                         ReadRow<pb::Record>(index_, rows::Key(rows::kPack, pack)));
    if (known && IdOf(known->id()) > id) continue;
    if (tree_.pack_changes_ != nullptr) tree_.pack_changes_->push_back({*Digest::From(pack)});
    if (!known) continue;
    index_.Put(rows::Key(rows::kFormerPack, pack), known->SerializeAsString());
    CFS_RETURN_IF_ERROR(RemoveLocator(known->locator()));
  }
  return Ok();
}

Status Applier::RemoveLocator(const pb::Locator& locator) {
  index_.Delete(rows::Key(rows::kPack, locator.pack()));
  index_.Delete(rows::Key(rows::kBlocks, locator.pack()));
  return ForEachUnit(locator, [&](std::string_view unit, uint32_t, uint32_t size) -> Status {
    totals_.set_stored_bytes(totals_.stored_bytes() - size);
    totals_.set_units(totals_.units() - 1);
    if (size > kMaxSharedUnitBytes) return Ok();
    const std::string unit_key = rows::Key(rows::kUnit, unit);
    std::optional<std::string> row;
    if (totals_.duplicate_units() > 0) {
      CFS_ASSIGN_OR_RETURN(row, index_.Get(unit_key));
    }
    std::string others;
    for (size_t at = 0; row && at < row->size(); at += rows::kUnitLocationBytes) {
      if (row->compare(at, Digest::kSize, locator.pack()) == 0) continue;
      others.append(*row, at, rows::kUnitLocationBytes);
    }
    if (others.empty()) {
      index_.Delete(unit_key);
    } else if (others != row) {
      index_.Put(unit_key, others);
      totals_.set_duplicate_units(totals_.duplicate_units() - 1);
    }
    return Ok();
  });
}

Status Applier::AddBlocks(const pb::Record& record) {
  const std::string key = rows::Key(rows::kBlocks, record.blocks().pack());
  CFS_ASSIGN_OR_RETURN(const auto known, ReadRow<pb::Record>(index_, key));
  if (!known || IdOf(known->id()) > IdOf(record.id())) index_.Put(key, record.SerializeAsString());
  return Ok();
}

Status Applier::AddCondemnation(const pb::Record& record) {
  for (const Digest& pack : SplitDigests(record.condemnation().packs())) {
    index_.Put(rows::Key(rows::kCondemned, pack.view()), {});
  }
  CFS_ASSIGN_OR_RETURN(const auto ended, index_.Get(rows::Key(rows::kAnswer, IdOf(record.id()))));
  if (!ended)
    index_.Put(rows::Key(rows::kCondemnation, IdOf(record.id())), record.SerializeAsString());
  return Ok();
}

void Applier::EndCondemnation(RecordId condemnation) {
  index_.Delete(rows::Key(rows::kCondemnation, condemnation));
  index_.Put(rows::Key(rows::kAnswer, condemnation), {});
}

}  // namespace cipherfs
