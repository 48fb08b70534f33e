#include "vault/sync/segment_intake.h"

#include <algorithm>
#include <string>
#include <utility>

#include "vault/engine.h"
#include "vault/ledger/recovery.h"
#include "vault/members/membership.h"
#include "vault/merge/merge_queue.h"
#include "vault/sync/segment_scan.h"
#include "vault/tree/applier.h"
#include "vault/tree/packs.h"

namespace cipherfs {

// Must not be moved, because `scan` points into `payload`.
struct SegmentIntake::ParsedSegment {
  SegmentLog::Sealed sealed;
  pb::SegmentPayload payload;
  SegmentScan scan;

  size_t GetMemoryBytes() const { return sealed.bytes.size() + payload.records().size(); }
  // Whether its writer's journal may have held units that were in no pack yet.
  bool MayLackLocators() const {
    return payload.journal().first_needed() < payload.journal().first_unsealed();
  }
};

SegmentIntake::SegmentIntake(Engine& engine, Traffic& traffic)
    : engine_(engine), traffic_(traffic) {}

SegmentIntake::~SegmentIntake() = default;

StatusOr<SegmentIntake::Outcome> SegmentIntake::Offer(const SegmentLog::Fetched& fetched,
                                                      std::string_view source) {
  SegmentLog& segments = engine_.ledger().parts().segments;
  const SegmentLog::Sealed& sealed = fetched.segment;
  const MutexLock lock(mutex_);
  // Another store was quicker, or both copies here were lost.
  if (segments.Contains(sealed.digest)) {
    CFS_RETURN_IF_ERROR(segments.Store(sealed));
    return Outcome::kTaken;
  }
  DiscardDeferredIfRosterChanged();
  if (IsDeferred(sealed.digest)) return Outcome::kDeferred;
  const std::vector<Digest> awaited = segments.Awaited(sealed.header);
  for (const Digest& dependency : awaited) {
    if (!IsDeferred(dependency)) return Outcome::kEarly;
  }

  auto segment = std::make_unique<ParsedSegment>();
  if (!ParseMessage(fetched.payload, segment->payload) ||
      !ScanSegmentRecords(segment->payload.records(), segment->scan).ok()) {
    if (segment->scan.has_unknown_kind) {
      return Fail(Failure::kOther,
                  "another device wrote what only a newer cipherfs can read; upgrade this one");
    }
    engine_.NoteDamage("segment " + sealed.digest.Hex() + " from " + std::string(source) +
                       " is a member's, but its records are malformed");
    return Outcome::kMalformed;
  }
  segment->sealed = sealed;
  engine_.ledger().HealIndex();

  absl::flat_hash_set<Digest> unlocated;
  if (segment->MayLackLocators())
    CFS_RETURN_IF_ERROR(CollectSharedUnits(segment->payload.records(), unlocated));
  CFS_RETURN_IF_ERROR(EraseLocatedUnits(*segment, unlocated));
  if (awaited.empty() && unlocated.empty()) {
    CFS_RETURN_IF_ERROR(ApplySegments({&segment, 1}));
    return Outcome::kTaken;
  }
  CFS_RETURN_IF_ERROR(Defer(std::move(segment), unlocated));
  return deferred_.empty() ? Outcome::kTaken : Outcome::kDeferred;
}

Status SegmentIntake::ApplyDeferredThrough(std::span<const Digest> tips) {
  const MutexLock lock(mutex_);
  DiscardDeferredIfRosterChanged();
  for (const Digest& tip : tips) {
    if (IsDeferred(tip)) return ApplyDeferred();
  }
  return Ok();
}

bool SegmentIntake::IsDeferred(const Digest& digest) const {
  return std::ranges::any_of(deferred_,
                             [&](const auto& segment) { return segment->sealed.digest == digest; });
}

void SegmentIntake::DiscardDeferredIfRosterChanged() {
  // A segment's author may have been revoked since it was offered.
  const Digest roster = engine_.directory().membership()->roster_digest();
  if (std::exchange(roster_digest_, roster) == roster) return;
  deferred_.clear();
  unlocated_units_.clear();
}

Status SegmentIntake::EraseLocatedUnits(const ParsedSegment& segment,
                                        absl::flat_hash_set<Digest>& units) const {
  if (units.empty()) return Ok();
  pb::Record record;
  for (std::string_view bytes : segment.scan.locators) {
    CFS_RETURN_IF_ERROR(TakeRecord(bytes, record));
    for (const Digest& unit : SplitDigests(record.locator().units())) units.erase(unit);
  }
  for (auto unit = units.begin(); unit != units.end();) {
    CFS_ASSIGN_OR_RETURN(const UnitLocations locations, engine_.ledger().catalog().Locate(*unit));
    const auto checked = unit++;
    if (!locations.empty()) units.erase(checked);
  }
  return Ok();
}

Status SegmentIntake::Defer(std::unique_ptr<ParsedSegment> segment,
                            const absl::flat_hash_set<Digest>& unlocated) {
  constexpr size_t kMaxDeferredBytes = 40 * kMiB;
  deferred_.push_back(std::move(segment));
  unlocated_units_.insert(unlocated.begin(), unlocated.end());
  size_t deferred_bytes = 0;
  for (const auto& deferred : deferred_) {
    CFS_RETURN_IF_ERROR(EraseLocatedUnits(*deferred, unlocated_units_));
    deferred_bytes += deferred->GetMemoryBytes();
  }
  return unlocated_units_.empty() || deferred_bytes > kMaxDeferredBytes ? ApplyDeferred() : Ok();
}

Status SegmentIntake::ApplyDeferred() {
  unlocated_units_.clear();
  return ApplySegments(std::exchange(deferred_, {}));
}

Status SegmentIntake::ApplySegments(std::span<const std::unique_ptr<ParsedSegment>> segments) {
  Ledger& ledger = engine_.ledger();
  std::vector<SegmentLog::Rows> rows;
  for (const auto& segment : segments)
    CFS_RETURN_IF_ERROR(engine_.AdmitOnDisk(segment->GetMemoryBytes()));
  Status status;
  // A segment that is stored counts as applied, so a failure only leaves out the later ones.
  for (const auto& segment : segments) {
    auto stored = ledger.StoreFetched(segment->sealed, segment->payload.journal());
    status = stored.status();
    if (!stored.ok()) break;
    rows.push_back(*std::move(stored));
  }
  segments = segments.first(rows.size());
  for (const auto& segment : segments) {
    if (segments.size() > 1 || segment->scan.slices.size() > 1)
      CFS_RETURN_IF_ERROR(PreloadLocators(*segment));
  }
  for (size_t i = 0; i < segments.size(); ++i)
    CFS_RETURN_IF_ERROR(ApplySlices(*segments[i], rows[i]));
  return status;
}

// A Locator is recorded when its pack is full, and so after the Versions that need it.
Status SegmentIntake::PreloadLocators(const ParsedSegment& segment) const {
  pb::Record record;
  for (std::string_view bytes : segment.scan.locators) {
    CFS_RETURN_IF_ERROR(TakeRecord(bytes, record));
    const Status status = engine_.ledger().Write([&](Transaction& transaction) {
      return Applier(transaction.tree()).PreloadLocator(record);
    });
    // The index may hold part of the Locator, and must not be written.
    engine_.ledger().catalog().Fail(status);
    CFS_RETURN_IF_ERROR(status);
  }
  return Ok();
}

Status SegmentIntake::ApplySlices(const ParsedSegment& segment, const SegmentLog::Rows& rows) {
  const bool is_writer = engine_.is_writer();
  const Authority authority = AuthorityOf(segment.sealed.header, engine_.directory());
  for (const std::string_view slice : segment.scan.slices) {
    CFS_RETURN_IF_ERROR(engine_.files().ReplaceAndShow([&](Transaction& transaction) -> Status {
      Tree& tree = transaction.tree();
      const uint64_t previous_latest_time = tree.totals().latest_time();
      CFS_RETURN_IF_ERROR(transaction.ApplyForeign(slice, authority));
      if (!is_writer) return Ok();
      return MergeQueue(tree, engine_.ledger().parts().index)
          .AddTasks(*tree.watched_changes(), previous_latest_time);
    }));
  }
  // Until these reach the index, opening the vault applies the segment again.
  engine_.ledger().catalog().PutRows(rows);
  if (const auto listener = engine_.files().listener()) {
    for (const std::string& name : segment.scan.new_snapshots) listener->SnapshotChanged(name);
    if (segment.scan.hides) listener->PastChanged(*segment.scan.hides);
  }
  ++traffic_.fetched_segments;
  traffic_.fetched_bytes += segment.sealed.bytes.size();
  return Ok();
}

}  // namespace cipherfs
