#include "vault/ledger/recorded_packs.h"

#include <string>
#include <utility>
#include <vector>

#include "vault/tree/rows.h"

namespace cipherfs {

Status ForEachPack(Catalog& catalog, absl::FunctionRef<Status(const pb::Record&)> visit) {
  constexpr size_t kBytesPerTurn = 128 * kKiB;
  for (std::optional<std::string> from = ""; from;) {
    std::vector<std::string> batch;
    CFS_RETURN_IF_ERROR(catalog.ReadInTurn([&](Tree& tree) {
      size_t bytes = 0;
      const std::string start = *std::exchange(from, std::nullopt);
      return tree.index().Scan(rows::Key(rows::kPack), start, [&](auto key, auto row) {
        if (bytes > kBytesPerTurn) {
          from = key;
        } else {
          bytes += batch.emplace_back(row).size();
        }
        return !from;
      });
    }));
    pb::Record record;
    for (const std::string& row : batch) {
      if (!ParseMessage(row, record) || !record.has_locator()) return DamagedRow();
      CFS_RETURN_IF_ERROR(visit(record));
    }
  }
  return Ok();
}

StatusOr<std::optional<pb::Locator>> FindLocator(Catalog& catalog, const Digest& pack) {
  CFS_ASSIGN_OR_RETURN(auto record, catalog.Read([&](Tree& tree) {
    return ReadRow<pb::Record>(tree.index(), rows::Key(rows::kPack, pack.view()));
  }));
  if (!record) return std::nullopt;
  return std::move(*record->mutable_locator());
}

}  // namespace cipherfs
