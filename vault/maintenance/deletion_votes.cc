#include "vault/maintenance/deletion_votes.h"

#include <algorithm>

namespace cipherfs {

// An answer counts only if its author knew the same writers and revocations. Otherwise it may since
// have approved a device, or applied a revoked one's records, unknown to the condemner.
bool DeletionVotes::HasAnswer(const OpenCondemnation& open, const Member& member,
                              uint64_t replica) const {
  return std::ranges::any_of(open.answers, [&](const pb::Answer& answer) {
    return answer.author() == member.keys.signing.view() &&
           answer.roster() == membership_->roster_digest().view() &&
           (replica == 0 || answer.replica() == replica);
  });
}

bool DeletionVotes::HasOwnAnswer(const OpenCondemnation& open) const {
  return HasAnswer(open, *membership_->own(), own_replica_);
}

std::vector<DeletionVotes::Awaited> DeletionVotes::ListAwaited(const OpenCondemnation& open) const {
  std::vector<Awaited> awaited;
  for (const Member& member : membership_->Members()) {
    if (member.is_revoked || member.role < Role::kWriter) continue;
    const std::string name = member.name.value_or(member.fingerprint);
    const bool has_any_answer = HasAnswer(open, member, 0);
    if (!has_any_answer) awaited.push_back({name, 0, member.is_this_device});
    for (const RegisteredReplica& replica : replicas_) {
      if (replica.is_forgotten || replica.author != member.keys.signing.view() ||
          HasAnswer(open, member, replica.id)) {
        continue;
      }
      const bool is_this_replica = member.is_this_device && replica.id == own_replica_;
      awaited.push_back({name, replica.id, is_this_replica,
                         !is_this_replica && (has_any_answer || member.is_this_device)});
    }
  }
  return awaited;
}

}  // namespace cipherfs
