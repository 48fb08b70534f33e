#include "vault/members/founding.h"

#include <string>
#include <utility>

#include "vault/members/epoch_keys.h"

namespace cipherfs {

StatusOr<Founding> FoundVault(const Identity& recovery, const Identity& device,
                              std::string_view device_name, Random& random) {
  Founding founding;
  const auto add = [&](const MemberObject& object, const Identity& author) {
    std::string bytes = object.Sign(author.signing);
    const Digest digest = Sha256::Of(bytes);
    founding.objects.emplace(digest, std::move(bytes));
    return digest;
  };
  founding.vault_id = add({.content = FirstRecord{.recovery = recovery.public_keys()}}, recovery);
  const Digest& vault_id = founding.vault_id;

  const SecretKey epoch_key = random.NewKey();
  Grant grant{.device = device.public_keys(), .role = Role::kAdmin};
  CFS_ASSIGN_OR_RETURN(grant.name, SealedName::Seal(device_name, epoch_key, random));
  const Digest grant_id = add({.author = vault_id, .content = grant}, recovery);

  const Recipients members = {{vault_id, recovery.agreement.public_key()},
                              {grant_id, device.agreement.public_key()}};
  CFS_ASSIGN_OR_RETURN(const Epoch epoch, WrapEpoch(epoch_key, vault_id, members, random));
  add({.author = grant_id, .content = epoch}, device);
  return founding;
}

}  // namespace cipherfs
