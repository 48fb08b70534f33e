#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "vault/members/joining.h"
#include "vault/members/member_store.h"
#include "vault/members/membership.h"

namespace cipherfs {

// A vault's membership as it changes. A change is durable before it is seen. Thread-safe.
class Roster {
 public:
  // With the grant's other fields, this fits a member object.
  static constexpr size_t kMaxFrontier = 1024;
  // Concurrent approvals can pass it, so an epoch has room for more.
  static constexpr size_t kMaxDevices = 256;

  // `membership` is what `self` makes of `store`. `self` and `random` must outlive the roster.
  // `on_admission` runs when this device's first grant is durable, before that is seen.
  Roster(MemberStore store, Membership membership, const Identity& self, Random& random,
         std::function<Status()> on_admission = {});

  // A snapshot. Never waits for the disk.
  std::shared_ptr<const Membership> membership() const CFS_EXCLUDES(snapshot_mutex_);

  // What became of the objects that were new.
  struct Intake {
    std::vector<Digest> accepted;
    std::vector<Digest> waiting;  // For a proof, which may never come. Offer them again.
    std::vector<Digest> voided;   // Past a revocation's cut.
    std::map<Digest, Status> refused;
  };
  // A remaining writer that has a void object took it before it saw the revocation.
  enum class IfVoid : uint8_t { kDrop, kKeep };
  // Keeps those `objects`, from anywhere and in any order, that have a permission proof. Keeps
  // none, and fails with advice to upgrade, if an admin signed one of an unknown kind. Call
  // ShareEpochKeys once all that a store has were offered.
  StatusOr<Intake> AddMemberObjects(std::span<const std::string> objects,
                                    IfVoid if_void = IfVoid::kDrop) CFS_EXCLUDES(mutex_);

  // Starts an epoch if there is none to seal under, or if a member may lack a key that this device
  // holds, and returns the membership after that. Only a writer or an admin does anything.
  StatusOr<std::shared_ptr<const Membership>> ShareEpochKeys() CFS_EXCLUDES(mutex_);

  // The text of an invitation.
  StatusOr<std::string> Invite(std::vector<std::string> stores) const;
  // Fails as Approve would, and changes nothing: with kNotPermitted unless this device is an admin,
  // and with kBadInput for another vault's request, a name that is taken, or a member's request
  // with another role than it has.
  Status CheckCanApprove(const JoinRequest& request, Role role) const;
  // Stores a grant, and then an epoch for the members with the new one. Repeating it adds only what
  // a failure left undone. `frontier` is the tips of what this device has applied.
  StatusOr<Member> Approve(const JoinRequest& request, Role role, std::vector<Digest> frontier)
      CFS_EXCLUDES(mutex_);

  // Stores a revocation, and then an epoch without the device. Repeating it adds only what a
  // failure left undone. Fails with kNotPermitted unless this device is an admin and, for an admin,
  // above it; or `recovery` is given, which may revoke any other device.
  Status Revoke(const PublicKeys& device, std::vector<Digest> frontier,
                const Identity* recovery = nullptr) CFS_EXCLUDES(mutex_);

  // Reads and verifies both copies of every object. With `repair`, restores a bad copy.
  StatusOr<std::vector<Finding>> Verify(bool repair) const CFS_EXCLUDES(mutex_);

 private:
  StatusOr<Membership> Extended(MemberObjects added) const;
  Status Commit(Membership next) CFS_REQUIRES(mutex_);
  // Signs `object` as this device, and commits it.
  StatusOr<Digest> Issue(MemberObject object) CFS_REQUIRES(mutex_);
  StatusOr<Membership> WithOwn(const std::string& object) const;
  Status StartEpochs() CFS_REQUIRES(mutex_);

  const MemberStore store_;
  const Identity& self_;
  Random& random_;
  const std::function<Status()> on_admission_;

  mutable Mutex mutex_;  // One change at a time. Held during I/O, and taken first.
  mutable Mutex snapshot_mutex_;
  std::shared_ptr<const Membership> membership_ CFS_GUARDED_BY(snapshot_mutex_);
};

}  // namespace cipherfs
