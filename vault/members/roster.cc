#include "vault/members/roster.h"

#include <absl/strings/str_cat.h>

#include <optional>
#include <utility>

#include "vault/members/not_yet.h"

namespace cipherfs {
namespace {

bool OwesAnEpoch(const Membership& membership) {
  return membership.HasRole(Role::kWriter) && membership.epochs().NeedsNewEpoch();
}

// The highest grant of `device`.
std::optional<Member> FindDevice(const Membership& membership, const PublicKeys& device) {
  std::optional<Member> found;
  for (const Member& member : membership.Members()) {
    if (member.keys == device && (!found || member.Outranks(*found))) found = member;
  }
  return found;
}

Status CheckRoomFor(const Membership& membership, const std::string& name) {
  std::vector<Member> members = membership.Members();
  std::erase_if(members, [](const Member& member) { return member.is_revoked; });
  if (members.size() >= Roster::kMaxDevices) {
    return Fail(Failure::kBadInput, absl::StrCat("this vault has ", Roster::kMaxDevices,
                                                 " devices, and can have no more"));
  }
  for (const Member& member : members) {
    if (member.name != name) continue;
    return Fail(Failure::kBadInput,
                absl::StrCat("another device of this vault is named '", name,
                             "'; join again, into a new directory, with another --name"));
  }
  return Ok();
}

}  // namespace

Roster::Roster(MemberStore store, Membership membership, const Identity& self, Random& random,
               std::function<Status()> on_admission)
    : store_(std::move(store)),
      self_(self),
      random_(random),
      on_admission_(std::move(on_admission)),
      membership_(std::make_shared<const Membership>(std::move(membership))) {}

std::shared_ptr<const Membership> Roster::membership() const {
  const MutexLock lock(snapshot_mutex_);
  return membership_;
}

StatusOr<Roster::Intake> Roster::AddMemberObjects(std::span<const std::string> objects,
                                                  IfVoid if_void) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<const Membership> known = membership();
  MemberObjects offered = ByDigest(objects);
  std::erase_if(offered, [&](const auto& entry) { return known->objects().contains(entry.first); });
  Intake intake;
  if (offered.empty()) return intake;

  CFS_ASSIGN_OR_RETURN(Membership next, Extended(offered));
  if (if_void == IfVoid::kDrop) {
    for (const Digest& digest : next.NeedlessObjects(Membership::VoidEpochs::kNeedless)) {
      if (offered.erase(digest) > 0) intake.voided.push_back(digest);
    }
    if (!intake.voided.empty()) {
      CFS_ASSIGN_OR_RETURN(next, Extended(offered));
    }
  }
  for (const auto& [digest, bytes] : offered) {
    const Status verdict = next.VerdictOn(digest);
    if (verdict.ok()) {
      intake.accepted.push_back(digest);
    } else if (IsNotYet(verdict)) {
      intake.waiting.push_back(digest);
    } else {
      intake.refused[digest] = verdict;
    }
  }
  if (!intake.accepted.empty()) CFS_RETURN_IF_ERROR(Commit(std::move(next)));
  return intake;
}

StatusOr<std::shared_ptr<const Membership>> Roster::ShareEpochKeys() {
  if (auto known = membership(); !OwesAnEpoch(*known)) return known;
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(StartEpochs());
  return membership();
}

StatusOr<std::string> Roster::Invite(std::vector<std::string> stores) const {
  const std::shared_ptr<const Membership> known = membership();
  return Invitation{known->objects().at(known->vault_id()), std::move(stores)}.Text();
}

Status Roster::CheckCanApprove(const JoinRequest& request, Role role) const {
  const std::shared_ptr<const Membership> known = membership();
  CFS_RETURN_IF_ERROR(known->RequireRole(Role::kAdmin, "approve a device"));
  if (request.vault_id != known->vault_id()) {
    return Fail(Failure::kBadInput,
                "the request is for another vault; approve it there, or join again with an "
                "invitation to this one");
  }
  if (!self_.agreement.Agree(request.device.agreement)) {
    return Fail(Failure::kBadInput, "the request has an unusable key; ask for a new one");
  }
  const std::optional<Member> member = FindDevice(*known, request.device);
  if (!member) return CheckRoomFor(*known, request.name);
  if (member->is_revoked) {
    return Fail(Failure::kBadInput,
                "'" + request.name + "' has been revoked; it must join anew, into a new directory");
  }
  if (member->role == role) return Ok();
  return Fail(Failure::kBadInput,
              absl::StrCat("'", request.name, "' is already a member with the role ",
                           ToAbsl(NameOf(member->role)), "; for another role it must join anew"));
}

StatusOr<Member> Roster::Approve(const JoinRequest& request, Role role,
                                 std::vector<Digest> frontier) {
  if (frontier.size() > kMaxFrontier) {
    return Fail(Failure::kBadInput,
                absl::StrCat("a grant cannot name ", frontier.size(),
                             " unmerged segments; write to the vault once, then approve again"));
  }
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(CheckCanApprove(request, role));
  CFS_RETURN_IF_ERROR(StartEpochs());
  const std::shared_ptr<const Membership> known = membership();
  if (std::optional<Member> member = FindDevice(*known, request.device)) return *std::move(member);

  // The grant goes first, so that a crash cannot leave keys wrapped to a device that is no member.
  const EpochKeys& epochs = known->epochs();
  Grant grant{.device = request.device, .role = role, .frontier = std::move(frontier)};
  CFS_ASSIGN_OR_RETURN(
      grant.name, SealedName::Seal(request.name, *epochs.KeyOf(*epochs.sealing_epoch()), random_));
  CFS_ASSIGN_OR_RETURN(const Digest granted, Issue({.content = std::move(grant)}));
  CFS_RETURN_IF_ERROR(StartEpochs());
  return *membership()->Find(granted);
}

Status Roster::Revoke(const PublicKeys& device, std::vector<Digest> frontier,
                      const Identity* recovery) {
  const MutexLock lock(mutex_);
  const std::shared_ptr<const Membership> known = membership();
  CFS_RETURN_IF_ERROR(
      known->RequireRole(recovery != nullptr ? Role::kWriter : Role::kAdmin, "revoke a device"));
  if (recovery != nullptr && recovery->public_keys() != known->Find(known->vault_id())->keys) {
    return Fail(Failure::kWrongPassword, "wrong recovery key: it is another vault's");
  }
  if (device == self_.public_keys()) {
    return Fail(Failure::kBadInput, "a device cannot revoke itself; do it on another");
  }
  if (!known->RoleOf(device.signing)) return StartEpochs();

  const MemberObject object{
      .author = recovery != nullptr ? known->vault_id() : known->own()->grant,
      .content = Revocation{device, known->ObjectsToKeepOf(device), std::move(frontier)}};
  CFS_ASSIGN_OR_RETURN(Membership next,
                       WithOwn(object.Sign((recovery != nullptr ? *recovery : self_).signing)));
  if (next.RoleOf(device.signing)) {
    return Fail(Failure::kNotPermitted,
                "that device is an admin, which only those that approved it, directly or through "
                "others, can revoke; use one of them, or add --recovery-key-file");
  }
  CFS_RETURN_IF_ERROR(Commit(std::move(next)));
  return StartEpochs();
}

StatusOr<std::vector<Finding>> Roster::Verify(bool repair) const {
  const MutexLock lock(mutex_);
  return store_.Verify(*membership(), repair);
}

StatusOr<Membership> Roster::Extended(MemberObjects added) const {
  const std::shared_ptr<const Membership> known = membership();
  added.insert(known->objects().begin(), known->objects().end());
  return Membership::Load(known->vault_id(), std::move(added), self_);
}

Status Roster::Commit(Membership next) {
  const std::shared_ptr<const Membership> known = membership();
  for (const Digest& digest : next.proof_order()) {
    if (known->objects().contains(digest)) continue;
    CFS_RETURN_IF_ERROR(store_.Put(next.objects().at(digest)));
  }
  if (on_admission_ && known->own() == nullptr && next.own() != nullptr) {
    CFS_RETURN_IF_ERROR(on_admission_());
  }
  auto snapshot = std::make_shared<const Membership>(std::move(next));
  const MutexLock lock(snapshot_mutex_);
  membership_ = std::move(snapshot);
  return Ok();
}

StatusOr<Digest> Roster::Issue(MemberObject object) {
  object.author = membership()->own()->grant;
  const std::string bytes = object.Sign(self_.signing);
  CFS_ASSIGN_OR_RETURN(Membership next, WithOwn(bytes));
  CFS_RETURN_IF_ERROR(Commit(std::move(next)));
  return Sha256::Of(bytes);
}

StatusOr<Membership> Roster::WithOwn(const std::string& object) const {
  const Digest digest = Sha256::Of(object);
  CFS_ASSIGN_OR_RETURN(Membership next, Extended({{digest, object}}));
  CFS_RETURN_IF_ERROR(Annotate(next.VerdictOn(digest), "cannot make a member object"));
  return next;
}

Status Roster::StartEpochs() {
  for (auto known = membership(); OwesAnEpoch(*known); known = membership()) {
    CFS_ASSIGN_OR_RETURN(Epoch epoch, known->epochs().NewEpoch(random_));
    epoch.revocations = known->revocations();
    CFS_RETURN_IF_ERROR(Issue({.content = std::move(epoch)}).status());
  }
  return Ok();
}

}  // namespace cipherfs
