#pragma once

#include <string>

#include "tests/support/fakes.h"
#include "vault/members/founding.h"
#include "vault/members/membership.h"

namespace cipherfs {

// A new vault's member objects, in memory, to which a test can add more.
struct FoundedVault {
  explicit FoundedVault(uint64_t seed) : random(seed) {}

  StatusOr<Membership> ViewOf(const Identity& member) const {
    return Membership::Load(founding.vault_id, founding.objects, member);
  }
  Membership View() const { return ViewOf(device).value(); }

  Digest Add(const MemberObject& object, const Identity& signer) {
    const std::string bytes = object.Sign(signer.signing);
    return founding.objects.emplace(Sha256::Of(bytes), bytes).first->first;
  }
  Digest AddGrant(const Identity& member, Role role, const Digest& author, const Identity& signer) {
    const SealedName name = SealedName::Seal("newcomer", epoch_key, random).value();
    const Grant grant{.device = member.public_keys(), .role = role, .name = name};
    return Add({.author = author, .content = grant}, signer);
  }

  SeededRandom random;
  const Identity recovery{random.NewKey()};
  const Identity device{random.NewKey()};
  Founding founding = FoundVault(recovery, device, "laptop", random).value();
  const Digest device_grant = View().own()->grant;
  const EpochId epoch = View().epochs().sealing_epoch().value();
  const SecretKey epoch_key = *View().epochs().KeyOf(epoch);
};

}  // namespace cipherfs
