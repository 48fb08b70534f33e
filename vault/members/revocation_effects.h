#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "vault/members/member_object.h"

namespace cipherfs {

// What revocations make of a set of objects. It depends on nothing else, so all devices that have
// the same objects agree.
struct RevocationEffects {
  // `objects` all have a chain of signatures back to the first record, and `order` has each after
  // the grant of its author.
  static RevocationEffects Of(const std::map<Digest, MemberObject>& objects,
                              std::span<const Digest> order);

  std::set<Digest> void_objects;    // Their author was revoked by one who did not keep them.
  std::set<Digest> revoked_grants;  // The void ones too.
  std::vector<Digest> revocations;  // Those that count, sorted.
};

}  // namespace cipherfs
