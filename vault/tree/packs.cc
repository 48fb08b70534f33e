#include "vault/tree/packs.h"

#include "vault/tree/proto_types.h"
#include "vault/tree/rows.h"

namespace cipherfs {

std::vector<Digest> SplitDigests(std::string_view bytes) {
  std::vector<Digest> digests(bytes.size() / Digest::kSize);
  for (size_t i = 0; i < digests.size(); ++i)
    bytes.copy(digests[i].bytes.data(), Digest::kSize, i * Digest::kSize);
  return digests;
}

StatusOr<UnitLocations> LocateUnit(const Tree& tree, const Digest& unit) {
  CFS_ASSIGN_OR_RETURN(const auto row, tree.index().Get(rows::Key(rows::kUnit, unit.view())));
  UnitLocations locations;
  if (!row) return locations;
  if (row->empty() || row->size() % rows::kUnitLocationBytes != 0) return DamagedRow();
  for (std::string_view rest = *row; !rest.empty(); rest.remove_prefix(rows::kUnitLocationBytes)) {
    locations.push_back({*Digest::From(rest.substr(0, Digest::kSize)),
                         LoadBigEndian<uint32_t>(&rest[Digest::kSize])});
  }
  return locations;
}

StatusOr<std::string> BlockDigestsOf(const Tree& tree, const Digest& pack) {
  CFS_ASSIGN_OR_RETURN(const auto record,
                       ReadRow<pb::Record>(tree.index(), rows::Key(rows::kBlocks, pack.view())));
  return record ? record->blocks().digests() : "";
}

StatusOr<bool> IsDropped(const Tree& tree, const Digest& pack) {
  CFS_ASSIGN_OR_RETURN(const auto drop, tree.index().Get(rows::Key(rows::kDropped, pack.view())));
  if (!drop) return false;
  CFS_ASSIGN_OR_RETURN(const auto locator, tree.index().Get(rows::Key(rows::kPack, pack.view())));
  return !locator;
}

StatusOr<std::optional<pb::Locator>> FormerLocatorOf(const Tree& tree, const Digest& pack) {
  CFS_ASSIGN_OR_RETURN(
      auto record, ReadRow<pb::Record>(tree.index(), rows::Key(rows::kFormerPack, pack.view())));
  if (!record) return std::nullopt;
  return std::move(*record->mutable_locator());
}

StatusOr<std::optional<pb::Record>> FindFormerLocatorByTag(const Tree& tree, uint64_t tag) {
  std::string prefix = rows::Key(rows::kFormerPack);
  AppendBigEndian(tag, prefix);
  std::optional<pb::Record> found;
  CFS_RETURN_IF_ERROR(ScanMessages<pb::Record>(tree.index(), prefix, {},
                                               [&](std::string_view, const pb::Record& record) {
                                                 found = record;
                                                 return false;
                                               }));
  return found;
}

StatusOr<bool> WasEverCondemned(const Tree& tree, const Digest& pack) {
  CFS_ASSIGN_OR_RETURN(const auto row, tree.index().Get(rows::Key(rows::kCondemned, pack.view())));
  return row.has_value();
}

StatusOr<std::vector<OpenCondemnation>> OpenCondemnations(const Tree& tree) {
  const auto for_each = [&](const std::string& prefix,
                            absl::FunctionRef<void(const pb::Record&)> visit) {
    return ScanMessages<pb::Record>(tree.index(), prefix, {},
                                    [&](std::string_view, const pb::Record& record) {
                                      visit(record);
                                      return true;
                                    });
  };
  std::vector<OpenCondemnation> all;
  CFS_RETURN_IF_ERROR(for_each(rows::Key(rows::kCondemnation), [&](const pb::Record& record) {
    all.push_back({IdOf(record.id()), record.condemnation()});
  }));
  for (OpenCondemnation& open : all) {
    CFS_RETURN_IF_ERROR(for_each(rows::Key(rows::kAnswer, open.id), [&](const pb::Record& record) {
      open.answers.push_back(record.answer());
    }));
  }
  return all;
}

}  // namespace cipherfs
