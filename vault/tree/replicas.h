#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "vault/members/membership.h"
#include "vault/tree/tree.h"

// A *replica* is one vault directory. Copying a directory makes a second replica of the same
// member. A replica that relies on content that it does not hold registers, and a collection then
// waits for its own Answer. Registrations are stored as Answers to kReplicaRegistry, which no
// Condemnation has as its id.

namespace cipherfs {

inline constexpr RecordId kReplicaRegistry = {2, 0};

struct RegisteredReplica {
  uint64_t id = 0;
  std::string author;  // The member's signing key.
  uint64_t record_time = 0;
  bool is_forgotten = false;  // By an admin, so that collections no longer wait for it.
};

StatusOr<std::vector<RegisteredReplica>> ListReplicas(const Tree& tree,
                                                      const Membership& membership);

// Fills in the record by which `author` registers, or as an admin forgets, the replica `id`.
void SetReplicaRecord(const VerifyingKey& author, uint64_t id, bool forgets, pb::Record& record);

}  // namespace cipherfs
