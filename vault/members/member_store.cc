#include "vault/members/member_store.h"

#include <string>
#include <string_view>

namespace cipherfs {

StatusOr<MemberStore> MemberStore::Open(const AnchoredDirectory& vault, Random& random) {
  CFS_ASSIGN_OR_RETURN(std::unique_ptr<MirroredCas> leaves,
                       MirroredCas::Open(vault, kKind, random));
  return MemberStore(std::move(leaves));
}

Status MemberStore::PutAll(const MemberObjects& objects) const {
  for (const auto& [digest, bytes] : objects) CFS_RETURN_IF_ERROR(Put(bytes));
  return Ok();
}

StatusOr<MemberObjects> MemberStore::ReadAll() const {
  CFS_ASSIGN_OR_RETURN(const auto listed, leaves_->List());
  MemberObjects objects;
  for (const auto& [digest, copies] : listed) {
    StatusOr<std::string> bytes = leaves_->Get(digest);
    if (FailureOf(bytes.status()) == Failure::kDamage) continue;
    CFS_ASSIGN_OR_RETURN(objects[digest], std::move(bytes));
  }
  return objects;
}

void MemberStore::Heal(const Membership& membership) const {
  for (const auto& [digest, bytes] : membership.objects()) leaves_->Heal(digest, bytes);
}

StatusOr<std::vector<Finding>> MemberStore::Verify(const Membership& membership,
                                                   bool repair) const {
  CFS_ASSIGN_OR_RETURN(auto expected, leaves_->List());
  for (const Digest& digest : membership.proof_order()) expected.try_emplace(digest);
  std::vector<Finding> findings;
  for (const auto& entry : expected) {
    const Digest& digest = entry.first;
    // The hash ties what is read now to what was verified when `membership` was loaded.
    const auto check = [&](std::string_view /*bytes*/) { return membership.VerdictOn(digest); };
    leaves_->Verify(digest, check, repair, findings);
  }
  return findings;
}

}  // namespace cipherfs
