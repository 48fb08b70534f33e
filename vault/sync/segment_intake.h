#pragma once

#include <absl/container/flat_hash_set.h>

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "vault/log/segment_log.h"
#include "vault/sync/remote.h"

namespace cipherfs {

class Engine;

// Where other openings' segments come in, from all stores and peers. Thread-safe.
class SegmentIntake {
 public:
  enum class Outcome : uint8_t { kTaken, kDeferred, kEarly, kMalformed };

  SegmentIntake(Engine& engine, Traffic& traffic);
  ~SegmentIntake();

  // Stores and applies a segment that is to count, if all that it depends on is applied, and has
  // the listener show it. `source` is for messages. A segment that names content whose Locator is
  // still to come is kDeferred: it waits in memory, with those that depend on it, for that Locator.
  StatusOr<Outcome> Offer(const SegmentLog::Fetched& fetched, std::string_view source)
      CFS_EXCLUDES(mutex_);

  // Applies the deferred segments if one of them is among the `tips` of a head. A device packs all
  // its content before it publishes a head, so no Locator is then worth waiting for.
  Status ApplyDeferredThrough(std::span<const Digest> tips) CFS_EXCLUDES(mutex_);

  uint64_t applied_segment_count() const { return traffic_.fetched_segments; }

  // Bracket the fetching of a list of segments, during which the applied ones are known not to be
  // the newest.
  void BeginFetch() { ++fetch_count_; }
  void EndFetch() { --fetch_count_; }
  bool is_fetching() const { return fetch_count_ > 0; }
  // Whoever holds it keeps segments out.
  Mutex& mutex() { return mutex_; }

 private:
  struct ParsedSegment;

  bool IsDeferred(const Digest& digest) const CFS_REQUIRES(mutex_);
  void DiscardDeferredIfRosterChanged() CFS_REQUIRES(mutex_);
  // Erases those that `segment` or the index locates.
  Status EraseLocatedUnits(const ParsedSegment& segment, absl::flat_hash_set<Digest>& units) const;
  // Applies all the deferred segments if `segment` completes them, or they take too much memory.
  Status Defer(std::unique_ptr<ParsedSegment> segment, const absl::flat_hash_set<Digest>& unlocated)
      CFS_REQUIRES(mutex_);
  Status ApplyDeferred() CFS_REQUIRES(mutex_);
  Status ApplySegments(std::span<const std::unique_ptr<ParsedSegment>> segments)
      CFS_REQUIRES(mutex_);
  Status PreloadLocators(const ParsedSegment& segment) const;
  Status ApplySlices(const ParsedSegment& segment, const SegmentLog::Rows& rows)
      CFS_REQUIRES(mutex_);

  Engine& engine_;
  Traffic& traffic_;
  std::atomic<int> fetch_count_ = 0;
  Mutex mutex_;
  std::vector<std::unique_ptr<ParsedSegment>> deferred_ CFS_GUARDED_BY(mutex_);  // In order.
  absl::flat_hash_set<Digest> unlocated_units_ CFS_GUARDED_BY(mutex_);           // That those name.
  Digest roster_digest_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
