#pragma once

#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "vault/keys/identity.h"
#include "vault/members/member_object.h"

namespace cipherfs {

struct Founding {
  Digest vault_id;
  MemberObjects objects;
};

// The objects of a new vault: its first record, an admin's grant for `device`, and an epoch that
// both `device` and `recovery` can open.
StatusOr<Founding> FoundVault(const Identity& recovery, const Identity& device,
                              std::string_view device_name, Random& random);

}  // namespace cipherfs
