#include "vault/ledger/index_rebuild.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "storage/base/log.h"
#include "vault/layout.h"
#include "vault/ledger/recovery.h"
#include "vault/log/segment_log.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

// An index that opening found corrupt: before and after its records are salvaged.
constexpr std::string_view kOldIndexName = "index.old";
constexpr std::string_view kCorruptIndexName = "index.corrupt";

// What a new index has learnt of the segments.
struct Replayed {
  std::vector<Digest> frontier;
  bool has_gap = false;
};

StatusOr<Replayed> ReplayInto(Index& index, const UnlockedVault& vault) {
  CFS_ASSIGN_OR_RETURN(const auto segments, SegmentLog::Open(vault, index, 0));
  CFS_ASSIGN_OR_RETURN(auto tree, Tree::Open(index, {}));
  Catalog catalog(index, std::move(tree), *vault.environment().clock, 0, {});
  CFS_RETURN_IF_ERROR(CatchUpWithSegments(vault, *segments, index, catalog).status());
  CFS_RETURN_IF_ERROR(catalog.unwritten_index());
  return Replayed{segments->Frontier(), !segments->damage().empty()};
}

// Copies the records that only the old index has into segments.
class Salvage {
 public:
  Salvage(const Ledger::Parts& parts, const Index& old, const Index& rebuilt)
      : parts_(parts), old_(old), rebuilt_(rebuilt) {}

  StatusOr<uint64_t> Run() {
    for (const char table : {rows::kLog, rows::kPack, rows::kVaultRecord, rows::kRecord}) {
      for (std::optional<std::string> from = ""; from;) {
        CFS_ASSIGN_OR_RETURN(from, TakeSome(rows::Key(table), *from));
        if (records_.size() >= Catalog::kCheckpointRecordBytes) CFS_RETURN_IF_ERROR(Seal());
      }
    }
    if (!records_.empty()) CFS_RETURN_IF_ERROR(Seal());
    return count_;
  }

 private:
  // Returns where to go on. In short scans, as reads of the index wait for each.
  StatusOr<std::optional<std::string>> TakeSome(const std::string& table, const std::string& from) {
    constexpr size_t kScanBytes = 256 * kKiB;
    std::optional<std::string> next;
    size_t scanned = 0;
    Status status;
    std::string last_key = std::max(table, from);
    const Status old = old_.ScanWritten(table, from, [&](auto key, auto row) {
      if (scanned >= kScanBytes) {
        next = key;
        return false;
      }
      scanned += row.size();
      last_key = key;
      status = Take(key, row);
      return status.ok();
    });
    // The old index gives what it can: its damage is a reason for rebuilding.
    if (FailureOf(old) != Failure::kDamage) status.Update(old);
    CFS_RETURN_IF_ERROR(status);
    return old.ok() ? next : FindKeyPastCorruption(table, last_key);
  }

  // A scan ends at a corrupt block. This bisects the 8 bytes after the table's prefix for the first
  // key after `last_key` at which a scan can start again.
  std::optional<std::string> FindKeyPastCorruption(const std::string& table,
                                                   std::string last_key) const {
    const auto make_key = [&](uint64_t number) {
      std::string key = table;
      AppendBigEndian(number, key);
      return key;
    };
    const auto is_readable = [&](uint64_t number) {
      return old_.ScanWritten(table, make_key(number), [](auto, auto) { return false; }).ok();
    };
    last_key.resize(table.size() + sizeof(uint64_t));
    auto low = LoadBigEndian<uint64_t>(&last_key[table.size()]);
    uint64_t high = UINT64_MAX;
    if (low == high || !is_readable(high)) return std::nullopt;
    while (high - low > 1) {
      const uint64_t middle = std::midpoint(low, high);
      (is_readable(middle) ? high : low) = middle;
    }
    return make_key(high);
  }

  Status Take(std::string_view key, std::string_view row) {
    CFS_ASSIGN_OR_RETURN(const auto known, rebuilt_.Get(key));
    pb::Record record;
    if (!known && ParseMessage(row, record)) {
      AppendRecord(record, records_);
      ++count_;
    }
    return Ok();
  }

  Status Seal() {
    pb::SegmentPayload payload;
    payload.set_records(std::exchange(records_, {}));
    CFS_ASSIGN_OR_RETURN(const auto segment, parts_.segments.Seal(payload.SerializeAsString()));
    CFS_RETURN_IF_ERROR(parts_.segments.Store(segment));
    parts_.segments.NoteApplied(segment);
    return Ok();
  }

  const Ledger::Parts& parts_;
  const Index& old_;
  const Index& rebuilt_;
  std::string records_;
  uint64_t count_ = 0;
};

StatusOr<uint64_t> BuildBeside(const Ledger::Parts& parts, const Index& old) {
  CFS_ASSIGN_OR_RETURN(const auto index, OpenIndex(parts.vault, layout::kNewIndex));
  CFS_ASSIGN_OR_RETURN(const Replayed replayed, ReplayInto(*index, parts.vault));
  // The log in use knows the frontier of its own index only.
  if (&old == &parts.index && !replayed.has_gap && replayed.frontier == parts.segments.Frontier())
    return 0;
  // So that the log in use knows of the gap too.
  if (replayed.has_gap) CFS_RETURN_IF_ERROR(parts.segments.Verify(false).status());
  // A reader seals nothing, and gets lost segments from its stores.
  if (!parts.segments.CheckMayWrite().ok()) return 0;
  CFS_ASSIGN_OR_RETURN(const uint64_t salvaged, Salvage(parts, old, *index).Run());
  CFS_RETURN_IF_ERROR(ReplayInto(*index, parts.vault).status());

  // A lost segment may have been the one to say that old journal files are done with.
  Status status;
  parts.index
      .ScanWritten(kJournalMarksRow, {},
                   [&](std::string_view key, std::string_view row) {
                     status = index->WriteFrozen({{std::string(key), std::string(row)}});
                     return false;
                   })
      .IgnoreError();
  CFS_RETURN_IF_ERROR(status);
  return salvaged;
}

Status RenameIndex(const UnlockedVault& vault, std::string_view from, std::string_view to) {
  CFS_RETURN_IF_ERROR(vault.directory().Rename(from, to, Disk::IfExists::kReplace));
  return vault.directory().Sync();
}

StatusOr<uint64_t> RebuildAndSalvage(const Ledger::Parts& parts, const Index& old) {
  const UnlockedVault& vault = parts.vault;
  CFS_RETURN_IF_ERROR(EraseIndex(vault, layout::kNewIndex));
  StatusOr<uint64_t> salvaged = BuildBeside(parts, old);
  if (!salvaged.ok()) {
    EraseIndex(vault, layout::kNewIndex).IgnoreError();
    return salvaged;
  }
  CFS_RETURN_IF_ERROR(parts.catalog.ReplaceIndex([&]() -> StatusOr<std::unique_ptr<Index>> {
    CFS_RETURN_IF_ERROR(EraseIndex(vault, layout::kIndex));
    CFS_RETURN_IF_ERROR(RenameIndex(vault, layout::kNewIndex, layout::kIndex));
    return OpenIndex(vault, layout::kIndex);
  }));
  return salvaged;
}

}  // namespace

StatusOr<uint64_t> RebuildIndex(const Ledger::Parts& parts) {
  return RebuildAndSalvage(parts, parts.index);
}

Status SetIndexAside(const UnlockedVault& vault) {
  // The one in use was then built from the segments alone.
  if (vault.directory().Info(kOldIndexName).ok()) return EraseIndex(vault, layout::kIndex);
  return SpaceGuard::WithReserve(vault.directory(),
                                 [&] { return RenameIndex(vault, layout::kIndex, kOldIndexName); });
}

Status SalvageOldIndex(const Ledger::Parts& parts) {
  const UnlockedVault& vault = parts.vault;
  if (!vault.directory().Info(kOldIndexName).ok()) return Ok();
  if (const auto old = OpenIndex(vault, kOldIndexName); old.ok()) {
    // The rows of a newer layout may mean anything.
    const auto totals = ReadRow<pb::Totals>(**old, rows::Key(rows::kTotals)).value_or(std::nullopt);
    const bool is_newer = totals && totals->layout() > rows::kLayout;
    CFS_ASSIGN_OR_RETURN(const uint64_t record_count,
                         is_newer ? uint64_t{0} : RebuildAndSalvage(parts, **old));
    if (record_count > 0)
      LogWarning("salvaged " + std::to_string(record_count) +
                 " records of lost segments from the corrupt index");
  } else if (FailureOf(old.status()) != Failure::kDamage) {
    return old.status();
  }
  CFS_RETURN_IF_ERROR(EraseIndex(vault, kCorruptIndexName));
  return RenameIndex(vault, kOldIndexName, kCorruptIndexName);
}

}  // namespace cipherfs
