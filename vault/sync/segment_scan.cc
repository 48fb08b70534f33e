#include "vault/sync/segment_scan.h"

#include <absl/container/flat_hash_map.h>

#include <utility>

#include "storage/units/unit_store.h"
#include "vault/content/map_page.h"
#include "vault/tree/fold.h"
#include "vault/tree/transaction.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {
namespace {

// Chooses the offsets at which a segment's records are split into slices.
class SlicePlanner {
 public:
  // `record` starts at `offset`.
  void AddRecord(const pb::Record& record, size_t offset) {
    const Timestamp wall = TimeOf(record.wall());
    // The records of a transaction have one wall time.
    if (std::exchange(previous_wall_, wall) != wall && offset > 0) boundaries_.push_back(offset);

    const NodeId node = NodeOf(record.node());
    const bool is_creation = record.has_place() && IdOf(record.id()) == IdOf(record.node());
    if (is_creation && !S_ISDIR(record.place().type()))
      writes_[node] = {offset, NanosOf(wall), S_ISREG(record.place().type())};
    if (!record.version().has_content() && !record.has_attr()) return;
    const auto write = writes_.find(node);
    if (write != writes_.end() && ContinuesWrite(record, write->second)) {
      while (!boundaries_.empty() && boundaries_.back() > write->second.offset)
        boundaries_.pop_back();
      write->second.wall_nanos = NanosOf(wall);
    }
    if (record.has_version()) writes_[node] = {offset, NanosOf(wall), false};
  }

  std::vector<std::string_view> Split(std::string_view records) const {
    constexpr size_t kMinSliceBytes = 32 * kKiB;
    std::vector<std::string_view> slices;
    size_t start = 0;
    for (const size_t boundary : boundaries_) {
      if (boundary - start < kMinSliceBytes) continue;
      slices.push_back(records.substr(start, boundary - start));
      start = boundary;
    }
    slices.push_back(records.substr(start));
    return slices;
  }

 private:
  // A file's creation or latest version.
  struct FileWrite {
    size_t offset = 0;
    uint64_t wall_nanos = 0;
    bool awaits_version = false;
  };

  static bool ContinuesWrite(const pb::Record& record, const FileWrite& write) {
    constexpr uint64_t kMaxAttributeDelayNanos = Timestamp::kNanosPerSecond;
    if (record.has_version()) return write.awaits_version;
    return NanosOf(TimeOf(record.wall())) <= write.wall_nanos + kMaxAttributeDelayNanos;
  }

  Timestamp previous_wall_;
  std::vector<size_t> boundaries_;
  absl::flat_hash_map<NodeId, FileWrite> writes_;
};

void NoteHiding(const pb::Record& record, SegmentScan& scan) {
  if (record.has_end_snapshot() || record.retire().reason() == pb::PURGED) {
    scan.hides = ChangeListener::Past::kTimesAndSnapshots;
  } else if (record.retire().reason() == pb::RETIRED && !scan.hides) {
    scan.hides = ChangeListener::Past::kTimes;
  }
}

}  // namespace

Status ScanSegmentRecords(std::string_view records, SegmentScan& scan) {
  constexpr uint64_t kMaxIdTime = uint64_t{3} << 62U;  // Leaves room for every later id.
  SlicePlanner planner;
  std::string_view rest = records;
  for (pb::Record record; !rest.empty();) {
    const size_t offset = records.size() - rest.size();
    CFS_RETURN_IF_ERROR(TakeRecord(rest, record));
    scan.has_unknown_kind = record.body_case() == pb::Record::BODY_NOT_SET;
    if (!IsWellFormed(record) || record.id().time() > kMaxIdTime) return Damage("malformed");
    planner.AddRecord(record, offset);
    if (record.has_locator())
      scan.locators.push_back(records.substr(offset, records.size() - rest.size() - offset));
    if (record.has_snapshot()) scan.new_snapshots.push_back(record.snapshot().name());
    NoteHiding(record, scan);
  }
  scan.slices = planner.Split(records);
  return Ok();
}

Status CollectSharedUnits(std::string_view records, absl::flat_hash_set<Digest>& units) {
  for (pb::Record record; !records.empty();) {
    CFS_RETURN_IF_ERROR(TakeRecord(records, record));
    const pb::Content& content = record.version().content();
    for (const std::string* bytes : {&content.map(), &content.tail()}) {
      // A page that cannot be decoded is reported when the file is read.
      const MapPage page = MapPage::Decode(*bytes).value_or(MapPage());
      for (const Extent& extent : page.extents) {
        const Unit* unit = extent.slice.unit.get();
        if (unit != nullptr && unit->sealed_size() <= kMaxSharedUnitBytes) units.insert(unit->id);
      }
    }
  }
  return Ok();
}

}  // namespace cipherfs
