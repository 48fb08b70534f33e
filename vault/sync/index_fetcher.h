#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "storage/base/worker_pool.h"
#include "vault/members/roster.h"
#include "vault/sync/segment_intake.h"
#include "vault/sync/vouching.h"

namespace cipherfs {

class Engine;

// Brings member objects and segments from one store, for one round. Whatever is absent, cut short
// or no member's is passed over, and tried again by a later round.
class IndexFetcher {
 public:
  struct Parts {
    Engine& engine;
    SegmentIntake& intake;
    WorkerPool& workers;
    // Called between steps. A failure ends the round.
    absl::FunctionRef<Status()> check_in;
  };

  IndexFetcher(const Parts& parts, Remote& remote) : parts_(parts), remote_(remote) {}

  // Lists everything, and so also learns what the store lacks. Check its label first.
  Status Survey();
  // The packs that it listed and that no record names.
  const std::vector<Digest>& strays() const { return strays_; }
  // Lists the heads, and follows the new ones or, with `retries`, all that are not settled. Returns
  // false if the store seems to have lost objects or changed hands, and needs a Survey.
  StatusOr<bool> Poll(bool retries);

  // Segments that a member's head or segment names and that are not applied. A lower bound.
  uint64_t CountAwaited() const;
  bool met_new_head() const { return met_new_head_; }
  // Why it stopped applying segments, such as a full disk. That is no reason not to publish.
  const Status& intake_failure() const { return intake_failure_; }

 private:
  struct HeadListing {
    bool has_new = false;
    bool lost_any = false;
  };

  StatusOr<HeadListing> ListHeads();
  Status ListPacks();
  // Reads the heads that are new, and takes in the member objects that they name.
  Status ReadHeads(bool may_list);
  Status ReadNewHeads();
  Status FollowHeads(bool may_list);
  Status ReadHead(const std::string& key, Remote::SeenHead& seen);
  bool HasMemberObjectsOf(const Head& head) const;
  bool HasAllOf(const Head& head) const;
  Status FetchAllMembers();
  Status FetchMembers(std::span<const Digest> names, Roster::IfVoid if_void);
  Status FetchAllSegments();
  Status FetchSegments(const std::vector<StoredSegment>& wanted);
  Status FetchInOrder(std::vector<StoredSegment> wanted);
  Status FetchBatch(std::span<const StoredSegment> batch);
  Status Offer(const StoredSegment& segment, std::string bytes);

  const Parts parts_;
  Remote& remote_;
  std::vector<Digest> waiting_;  // Members' segments whose dependencies are lacking.
  std::vector<Digest> strays_;
  Vouching vouching_;
  bool may_unblock_ = false;  // A later segment has given up, or vouched for, an earlier one.
  bool met_new_head_ = false;
  bool met_stranger_ = false;  // A head that is no member's.
  Status intake_failure_;
};

}  // namespace cipherfs
