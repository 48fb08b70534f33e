#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/keys/identity.h"
#include "vault/members/epoch_keys.h"
#include "vault/members/member_object.h"
#include "vault/members/revocation_effects.h"

namespace cipherfs {

// What one grant says of a device. A device that two admins approved at once has two.
struct Member {
  Digest grant;
  PublicKeys keys;
  std::optional<std::string> name;  // Empty while the epoch key that seals it is lacking.
  Role role = Role::kReader;
  std::string fingerprint;
  Digest approved_by;            // An admin's grant, or the vault's id for the recovery key.
  std::vector<Digest> frontier;  // The segments that it must have applied before it writes.
  bool is_this_device = false;
  // It has no rights left, and its segments count only where a remaining writer vouches for them.
  bool is_revoked = false;

  // A device acts under the grant that outranks its others.
  bool Outranks(const Member& other) const {
    return is_revoked == other.is_revoked ? role > other.role : other.is_revoked;
  }
};

// Who belongs to a vault, as one device sees it. An object counts only with its permission proof:
// a chain of admins' grants from its author back to the first record. Immutable.
class Membership {
 public:
  // Passes over objects without a proof, so that a stranger's file cannot lock a member out. Fails
  // with Damage if the first record is absent, and with advice to upgrade if an admin signed an
  // object of an unknown kind that is not void.
  static StatusOr<Membership> Load(const Digest& vault_id, MemberObjects objects,
                                   const Identity& self);

  const Digest& vault_id() const { return vault_id_; }
  // Every device, by name, the revoked too. The recovery key is not among them.
  std::vector<Member> Members() const;
  // Null if `grant` has no proof. The vault's id gives the recovery key, which has no name.
  const Member* Find(const Digest& grant) const;

  // The highest role among the grants of a device that is not revoked.
  std::optional<Role> RoleOf(const VerifyingKey& device) const;
  // False for an unknown grant.
  bool IsRevoked(const Digest& grant) const { return effects_.revoked_grants.contains(grant); }
  bool is_revoked() const { return own_grant_ && IsRevoked(*own_grant_); }
  // The grant that this device acts under: its highest, a revoked one last. Null until it has one,
  // and the epoch key that opens the name in it.
  const Member* own() const { return own_grant_ ? Find(*own_grant_) : nullptr; }
  // All of this device's grants.
  const std::vector<Digest>& own_grants() const { return own_grants_; }
  // Whether this device has `role` or a higher one, and is not revoked.
  bool HasRole(Role role) const;
  // If not, fails with kNotPermitted, saying that it cannot do `action`.
  Status RequireRole(Role role, std::string_view action) const;
  // For a device that is known to have been a member: fails with Damage if own() is null.
  Status CheckIntact() const;

  // Whether `bytes` ends with the signature of the member that `grant` admitted, and that member
  // was given `role` or a higher one; it may have been revoked. Fails with kNotPermitted or Damage;
  // NotYet for an unknown grant.
  Status CheckSigned(std::string_view bytes, const Digest& grant, Role role) const;

  const EpochKeys& epochs() const { return epochs_; }

  // Those that count, sorted.
  const std::vector<Digest>& revocations() const { return effects_.revocations; }
  // The tips up to which the revocations that count accept the segments of the revoked.
  const std::vector<Digest>& cuts() const { return cuts_; }
  // Equal on devices that know the same writers and revocations.
  const Digest& roster_digest() const { return roster_digest_; }
  // The objects that `device` signed and that count, sorted; up to 256 of each kind.
  std::vector<Digest> ObjectsToKeepOf(const PublicKeys& device) const;
  // The void objects, but for those without which an epoch would not be accepted.
  enum class VoidEpochs : uint8_t { kNeedless, kNeeded };
  std::set<Digest> NeedlessObjects(VoidEpochs void_epochs) const;

  // The objects that have a proof. A void one only serves to read what was written under it.
  const MemberObjects& objects() const { return objects_; }
  // Their hashes in the order to store or publish them: each after its proof, and an admin's epochs
  // before its grants, so that no device is seen without the epoch that welcomed it.
  const std::vector<Digest>& proof_order() const { return proof_order_; }
  // OK for one of objects(); for any other, the reason why not, which may be NotYet.
  Status VerdictOn(const Digest& object) const;

 private:
  using Parsed = std::map<Digest, MemberObject>;

  explicit Membership(const Digest& vault_id) : vault_id_(vault_id) {}
  Status AdmitRecoveryKey();
  Parsed FollowGrants(const Identity& self);
  // Puts the epochs that name revocations last, or leaves them out if one is lacking.
  void OrderEpochs(Parsed& parsed);
  void ApplyRevocations(const Parsed& parsed);
  Status Judge(const Digest& digest, const MemberObject& object, const Identity& self) const;
  void Open(const Parsed& parsed, const Identity& self);

  Digest vault_id_;
  std::map<Digest, Member> members_;  // By grant.
  std::vector<Digest> own_grants_;
  std::optional<Digest> own_grant_;
  RevocationEffects effects_;
  std::vector<Digest> cuts_;

  Digest roster_digest_;
  EpochKeys epochs_;
  MemberObjects objects_;
  std::vector<Digest> proof_order_;
  std::map<Digest, Status> verdicts_;
};

}  // namespace cipherfs
