#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "vault/sync/pack_transfers.h"
#include "vault/sync/published_mark.h"

namespace cipherfs {

// Gives one store what it lacks, in the order packs, member objects, segments, head. It works
// towards one state of the vault until the store has all of it, and only then takes up the next.
class Publisher {
 public:
  // What tells one state from another.
  struct Mark {
    uint64_t latest_time = 0;
    uint64_t member_objects = 0;
    std::vector<Digest> tips = {};
    uint64_t pack_changes = 0;

    friend bool operator==(const Mark&, const Mark&) = default;
  };

  Publisher(Engine& engine, PackTransfers& transfers, Traffic& traffic,
            PublishedMark published_mark);

  // After the store has been surveyed, since it may have lost something.
  void StartOver();

  // Takes up the present state, unless it is busy or has published that.
  Status Prepare(const Remote& remote);
  // While it is busy: sends packs as long as `goes_on` says so. Fails with Damage, having sent
  // the rest, if something that the store lacks cannot be read here.
  Status Advance(Remote& remote, WorkerPool& workers, absl::FunctionRef<StatusOr<bool>()> goes_on);
  // While it is busy: the last step of Advance, which sends member objects, segments and the head.
  Status SendMetadata(Remote& remote, absl::FunctionRef<StatusOr<bool>()> should_continue);
  bool is_busy() const { return goal_.has_value(); }
  // The store has been given every record up to this time.
  uint64_t sent_record_time() const { return sent_record_time_; }
  uint64_t bytes_left(const Holdings& holdings) const;

 private:
  struct Goal {
    Mark mark;
    std::vector<PackInventory::Pack> packs;
    std::vector<SegmentPlace> segments;
    std::shared_ptr<const Membership> membership;
    std::vector<std::string> outdated_heads;
    bool is_for_keeping = true;  // Else the store is a Partial peer, which gets only the index.
  };

  Mark CurrentMark() const;
  StatusOr<Goal> SetGoal(const Remote& remote);
  Status Put(Remote& remote, const std::string& key, const Digest& digest, std::string_view bytes);
  Status SendSegments(Remote& remote, absl::FunctionRef<StatusOr<bool>()> goes_on);
  Status SendHead(Remote& remote);
  Status RequireNothingLeftOut(const Holdings& holdings);

  Engine& engine_;
  PackInventory& inventory_;
  PackTransfers& transfers_;
  Traffic& traffic_;
  PublishedMark published_mark_;
  Mutex mutex_;
  std::vector<PackInventory::Pack> unreadable_ CFS_GUARDED_BY(mutex_);
  std::optional<Goal> goal_;
  std::optional<Mark> published_;
  uint64_t sent_record_time_ = 0;
  std::vector<StoredSegment> recent_;
};

}  // namespace cipherfs
