#include "vault/members/membership.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <tuple>
#include <utility>
#include <variant>

#include "vault/keys/envelope.h"
#include "vault/members/fingerprint.h"
#include "vault/members/not_yet.h"

namespace cipherfs {
namespace {

Status Lost(std::string_view what) {
  return Damage(absl::StrCat(ToAbsl(what),
                             " is missing or damaged in both members/ and members.copy/, or the "
                             "key file is another vault's; restore them from a backup"));
}

Status NoProof() {
  return NotYet(Fail(Failure::kNotPermitted, "its author is not a member of this vault"));
}

}  // namespace

StatusOr<Membership> Membership::Load(const Digest& vault_id, MemberObjects objects,
                                      const Identity& self) {
  Membership membership(vault_id);
  membership.objects_ = std::move(objects);
  CFS_RETURN_IF_ERROR(membership.AdmitRecoveryKey());
  Parsed parsed = membership.FollowGrants(self);
  membership.OrderEpochs(parsed);
  membership.ApplyRevocations(parsed);
  for (const auto& [digest, object] : parsed) {
    // It may take a permission away, so passing over it is not safe.
    if (std::holds_alternative<UnknownKind>(object.content) &&
        !membership.effects_.void_objects.contains(digest)) {
      return Fail(Failure::kOther, absl::StrCat("member object ", digest.Hex(),
                                                " is of a kind that only a newer cipherfs knows; "
                                                "upgrade cipherfs"));
    }
  }
  std::erase_if(membership.objects_,
                [&](const auto& object) { return !membership.VerdictOn(object.first).ok(); });
  membership.Open(parsed, self);
  return membership;
}

std::vector<Member> Membership::Members() const {
  std::vector<Member> devices;
  for (const auto& [grant, member] : members_) {
    if (grant != vault_id_) devices.push_back(member);
  }
  std::ranges::sort(devices, {},
                    [](const Member& each) { return std::tie(each.name, each.grant); });
  return devices;
}

const Member* Membership::Find(const Digest& grant) const {
  const auto member = members_.find(grant);
  return member == members_.end() ? nullptr : &member->second;
}

std::optional<Role> Membership::RoleOf(const VerifyingKey& device) const {
  std::optional<Role> highest;
  for (const auto& [grant, member] : members_) {
    if (grant != vault_id_ && member.keys.signing == device && !member.is_revoked &&
        highest < member.role)
      highest = member.role;
  }
  return highest;
}

std::vector<Digest> Membership::ObjectsToKeepOf(const PublicKeys& device) const {
  // Otherwise a device could sign more than a revocation of it can list.
  constexpr size_t kMaxOfAKind = 256;
  std::map<size_t, size_t> by_kind;
  std::vector<Digest> kept;
  for (const auto& [digest, bytes] : objects_) {
    const MemberObject object = *MemberObject::Parse(bytes);
    const Member* author = Find(object.author);
    if (author != nullptr && author->keys == device && !effects_.void_objects.contains(digest) &&
        ++by_kind[object.content.index()] <= kMaxOfAKind)
      kept.push_back(digest);
  }
  return kept;
}

std::set<Digest> Membership::NeedlessObjects(VoidEpochs void_epochs) const {
  std::set<Digest> needless = effects_.void_objects;
  std::vector<Digest> needed;
  for (const auto& [digest, bytes] : objects_) {
    if (std::holds_alternative<Epoch>(MemberObject::Parse(bytes)->content) &&
        (void_epochs == VoidEpochs::kNeeded || !needless.contains(digest)))
      needed.push_back(digest);
  }
  for (const Digest& epoch : needed) needless.erase(epoch);
  while (!needed.empty()) {
    const MemberObject object = *MemberObject::Parse(objects_.at(needed.back()));
    needed.pop_back();
    const Epoch* epoch = std::get_if<Epoch>(&object.content);
    std::vector<Digest> named = epoch != nullptr ? epoch->revocations : std::vector<Digest>();
    named.push_back(object.author);
    for (const Digest& digest : named) {
      if (needless.erase(digest) > 0) needed.push_back(digest);
    }
  }
  return needless;
}

bool Membership::HasRole(Role role) const {
  const Member* self = own();
  return self != nullptr && !self->is_revoked && self->role >= role;
}

Status Membership::RequireRole(Role role, std::string_view action) const {
  if (HasRole(role)) return Ok();
  const Member* self = own();
  if (self == nullptr) {
    return Fail(Failure::kNotPermitted,
                absl::StrCat("this device cannot ", ToAbsl(action),
                             " before it is a member; have an admin approve its request, then "
                             "run 'cipherfs sync'"));
  }
  if (self->is_revoked) {
    return Fail(Failure::kNotPermitted,
                absl::StrCat("this device has been revoked, so it cannot ", ToAbsl(action),
                             "; to use it again, join anew in another directory"));
  }
  return Fail(Failure::kNotPermitted,
              absl::StrCat("this device is a ", ToAbsl(NameOf(self->role)), ", which cannot ",
                           ToAbsl(action), "; use a device with the role ", ToAbsl(NameOf(role))));
}

Status Membership::CheckIntact() const {
  if (own_grant_) return Ok();
  return Lost(own_grants_.empty() ? "this device's grant" : "the epoch key of this device's grant");
}

Status Membership::CheckSigned(std::string_view bytes, const Digest& grant, Role role) const {
  const Member* member = Find(grant);
  if (member == nullptr) return NoProof();
  if (!EndsWithSignatureOf(member->keys.signing, bytes)) {
    return Damage("its signature is not its author's");
  }
  if (member->role < role) {
    return Fail(Failure::kNotPermitted, "its author's role does not allow it");
  }
  return Ok();
}

Status Membership::VerdictOn(const Digest& object) const {
  const auto verdict = verdicts_.find(object);
  return verdict == verdicts_.end() ? NoProof() : verdict->second;
}

Status Membership::AdmitRecoveryKey() {
  const auto stored = objects_.find(vault_id_);
  const std::optional<FirstRecord> record =
      stored == objects_.end() ? std::nullopt : OpenFirstRecord(stored->second);
  if (!record) return Lost("the vault's first record");
  members_[vault_id_] = {.grant = vault_id_, .keys = record->recovery, .role = Role::kAdmin};
  verdicts_[vault_id_] = Ok();
  proof_order_.push_back(vault_id_);
  return Ok();
}

Membership::Parsed Membership::FollowGrants(const Identity& self) {
  std::map<Digest, std::map<Digest, MemberObject>> by_author;
  for (const auto& [digest, bytes] : objects_) {
    StatusOr<MemberObject> object = MemberObject::Parse(bytes);
    if (!object.ok()) {
      verdicts_[digest] = object.status();
    } else if (!std::holds_alternative<FirstRecord>(object->content)) {
      by_author[object->author].emplace(digest, *object);
    } else if (digest != vault_id_) {
      verdicts_[digest] = Fail(Failure::kNotPermitted, "it founds another vault");
    }
  }

  Parsed parsed;
  for (std::vector<Digest> authors = {vault_id_}; !authors.empty();) {
    const Digest author = authors.back();
    authors.pop_back();
    std::vector<Digest> granted;
    for (auto& [digest, object] : by_author[author]) {
      verdicts_[digest] = Judge(digest, object, self);
      if (!verdicts_[digest].ok()) continue;
      if (const Grant* grant = std::get_if<Grant>(&object.content)) {
        members_[digest] = {.grant = digest,
                            .keys = grant->device,
                            .role = grant->role,
                            .fingerprint = FingerprintOf(vault_id_, grant->device),
                            .approved_by = author,
                            .frontier = grant->frontier};

        granted.push_back(digest);
      } else {
        proof_order_.push_back(digest);
      }
      parsed.emplace(digest, std::move(object));
    }
    proof_order_.append_range(granted);
    authors.append_range(granted);
  }

  return parsed;
}

void Membership::OrderEpochs(Parsed& parsed) {
  const auto is_revocation = [&](const Digest& digest) {
    const auto found = parsed.find(digest);
    return found != parsed.end() && std::holds_alternative<Revocation>(found->second.content);
  };
  std::vector<Digest> last;
  std::erase_if(proof_order_, [&](const Digest& digest) {
    const Epoch* epoch =
        digest == vault_id_ ? nullptr : std::get_if<Epoch>(&parsed.at(digest).content);
    if (epoch == nullptr || epoch->revocations.empty()) return false;
    if (std::ranges::all_of(epoch->revocations, is_revocation)) {
      last.push_back(digest);
    } else {
      verdicts_[digest] =
          NotYet(Fail(Failure::kNotPermitted, "a revocation that it names is lacking"));
      parsed.erase(digest);
    }
    return true;
  });
  proof_order_.append_range(last);
}

void Membership::ApplyRevocations(const Parsed& parsed) {
  effects_ = RevocationEffects::Of(parsed, std::span(proof_order_).subspan(1));
  Sha256 roster;
  for (const Digest& digest : effects_.revocations) {
    const std::vector<Digest>& tips = std::get<Revocation>(parsed.at(digest).content).frontier;
    cuts_.append_range(tips);
    roster.Update(digest.view());
  }
  for (auto& [grant, member] : members_) {
    member.is_revoked = IsRevoked(grant);
    if (!member.is_revoked && member.role >= Role::kWriter) roster.Update(grant.view());
  }
  roster_digest_ = roster.Finish();
}

Status Membership::Judge(const Digest& digest, const MemberObject& object,
                         const Identity& self) const {
  const Role needed = std::holds_alternative<Epoch>(object.content) ? Role::kWriter : Role::kAdmin;
  CFS_RETURN_IF_ERROR(CheckSigned(objects_.at(digest), object.author, needed));
  // Nobody could start an epoch again.
  const Grant* grant = std::get_if<Grant>(&object.content);
  if (grant != nullptr && !self.agreement.Agree(grant->device.agreement)) {
    return Damage("no key can be wrapped to its device");
  }
  return Ok();
}

void Membership::Open(const Parsed& parsed, const Identity& self) {
  Recipients recipients;
  for (auto& [grant, member] : members_) {
    if (!member.is_revoked) recipients[grant] = member.keys.agreement;
    member.is_this_device = member.keys == self.public_keys();
    if (member.is_this_device) own_grants_.push_back(grant);
  }
  std::vector<Epoch> epochs;
  std::vector<Epoch> outdated;
  for (const Digest& digest : std::span(proof_order_).subspan(1)) {
    const MemberObject& object = parsed.at(digest);
    if (const Epoch* epoch = std::get_if<Epoch>(&object.content)) {
      const bool is_current = !IsRevoked(object.author) &&
                              std::ranges::includes(epoch->revocations, effects_.revocations);
      (is_current ? epochs : outdated).push_back(*epoch);
    }
  }
  const size_t current = epochs.size();
  std::ranges::move(outdated, std::back_inserter(epochs));
  epochs_ =
      EpochKeys(vault_id_, std::move(recipients), epochs, current, own_grants_, self.agreement);

  for (auto& [grant, member] : members_) {
    if (grant == vault_id_) continue;
    const SealedName& sealed = std::get<Grant>(parsed.at(grant).content).name;
    const SecretKey* key = epochs_.KeyOf(sealed.epoch);
    if (key == nullptr) continue;
    if (const auto name = sealed.Open(*key); name.ok()) member.name = *name;
  }
  for (const Digest& grant : own_grants_) {
    const Member& member = members_.at(grant);
    const bool usable = grant == vault_id_ ? !epochs_.empty() : member.name.has_value();
    if (usable && (!own_grant_ || member.Outranks(members_.at(*own_grant_)))) own_grant_ = grant;
  }
}

}  // namespace cipherfs
