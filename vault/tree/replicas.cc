#include "vault/tree/replicas.h"

#include <set>

#include "vault/tree/proto_types.h"
#include "vault/tree/rows.h"

namespace cipherfs {

StatusOr<std::vector<RegisteredReplica>> ListReplicas(const Tree& tree,
                                                      const Membership& membership) {
  std::vector<RegisteredReplica> replicas;
  std::set<uint64_t> forgotten;
  CFS_RETURN_IF_ERROR(ScanMessages<pb::Record>(
      tree.index(), rows::Key(rows::kAnswer, kReplicaRegistry), {},
      [&](std::string_view, const pb::Record& record) {
        const pb::Answer& answer = record.answer();
        const std::optional<VerifyingKey> author = VerifyingKey::From(answer.author());
        if (!author) return true;
        if (!answer.forgets_replica()) {
          replicas.push_back({answer.replica(), answer.author(), record.id().time()});
        } else if (membership.RoleOf(*author) == Role::kAdmin) {
          forgotten.insert(answer.replica());
        }
        return true;
      }));
  for (RegisteredReplica& replica : replicas) replica.is_forgotten = forgotten.contains(replica.id);
  return replicas;
}

void SetReplicaRecord(const VerifyingKey& author, uint64_t id, bool forgets, pb::Record& record) {
  pb::Answer& answer = *record.mutable_answer();
  Set(answer.mutable_condemnation(), kReplicaRegistry);
  answer.set_author(std::string(author.view()));
  answer.set_replica(id);
  answer.set_forgets_replica(forgets);
}

}  // namespace cipherfs
