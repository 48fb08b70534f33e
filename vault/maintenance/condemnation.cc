#include "vault/maintenance/condemnation.h"

#include <algorithm>
#include <set>

#include "vault/engine.h"
#include "vault/maintenance/census.h"
#include "vault/maintenance/deletion_votes.h"
#include "vault/members/membership.h"
#include "vault/partial/keeper.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/replica_registration.h"
#include "vault/tree/packs.h"
#include "vault/tree/proto_types.h"

namespace cipherfs {
namespace {

StatusOr<std::vector<OpenCondemnation>> ReadOpen(Engine& engine) {
  return engine.ledger().Read(OpenCondemnations);
}

// Of packs that a store listed and no record named. Their records get until a date to follow, and
// one that comes lets its pack off.
bool IsOfStrays(const OpenCondemnation& open) { return open.asked.has_not_before(); }

StatusOr<DeletionVotes> ReadVotes(Engine& engine) {
  auto membership = engine.directory().membership();
  CFS_ASSIGN_OR_RETURN(auto replicas, engine.ledger().Read([&](Tree& tree) {
    return ListReplicas(tree, *membership);
  }));
  return DeletionVotes(std::move(membership), std::move(replicas), engine.registration().id());
}

class Settler {
 public:
  Settler(Engine& engine, DeletionVotes votes, uint64_t synced_time, const ProgressSink& progress)
      : engine_(engine),
        votes_(std::move(votes)),
        synced_time_(synced_time),
        progress_(progress),
        self_(engine.directory().identity().signing.public_key()) {}

  // `all` must have been read before the census, which has to see every record that precedes
  // their answers.
  StatusOr<Settlement> Run(std::vector<OpenCondemnation> all) {
    const Membership& membership = votes_.membership();
    std::vector<OpenCondemnation> due;
    for (OpenCondemnation& open : all) {
      const std::optional<VerifyingKey> author = VerifyingKey::From(open.asked.author());
      if (!author || membership.RoleOf(*author) != Role::kAdmin) {
        if (membership.own()->role == Role::kAdmin) CFS_RETURN_IF_ERROR(End(open));
        continue;
      }
      // This directory may be a restored backup, and the stores may hold records that it lacks.
      if (*author == self_ && open.id.time > synced_time_) {
        settlement_.awaits_sync = true;
        continue;
      }
      CFS_ASSIGN_OR_RETURN(const bool is_due,
                           votes_.HasOwnAnswer(open) ? IsMineToEnd(open) : HoldsReplacements(open));
      if (is_due) due.push_back(std::move(open));
    }
    if (due.empty()) return settlement_;
    CFS_RETURN_IF_ERROR(FindNeededPacks());
    for (const OpenCondemnation& open : due) {
      if (!votes_.HasOwnAnswer(open)) CFS_RETURN_IF_ERROR(Answer(open));
      if (IsMineToEnd(open)) CFS_RETURN_IF_ERROR(DropAndEnd(open));
    }
    return settlement_;
  }

 private:
  bool IsMineToEnd(const OpenCondemnation& open) const {
    return open.asked.author() == self_.view() &&
           (!IsOfStrays(open) ||
            engine_.ledger().catalog().GetMinimumAge(open.id) >= kStrayGracePeriod) &&
           std::ranges::all_of(votes_.ListAwaited(open), &DeletionVotes::Awaited::is_this_replica);
  }

  StatusOr<bool> HoldsReplacements(const OpenCondemnation& open) const {
    CFS_RETURN_IF_ERROR(engine_.keeper().Refresh(Keeper::When::kNow));
    for (const Digest& id : SplitDigests(open.asked.replacements())) {
      CFS_ASSIGN_OR_RETURN(const auto pack, engine_.inventory().Find(id));
      if (pack && pack->is_wanted && !pack->is_held) return false;
    }
    return true;
  }

  Status FindNeededPacks() {
    Marking marking(engine_);
    CFS_ASSIGN_OR_RETURN(const Census census, marking.TakeCensus({.progress = progress_}));
    for (const PackUse& use : census.packs) {
      counted_.insert(*use.pack);
      if (use.needed_bytes() > 0) needed_.insert(*use.pack);
    }
    return census.unread;
  }

  Status Answer(const OpenCondemnation& open) {
    CFS_RETURN_IF_ERROR(engine_.registration().RenewMarker());
    return Record([&](pb::Record& record) {
      pb::Answer& answer = *record.mutable_answer();
      Set(answer.mutable_condemnation(), open.id);
      answer.set_author(std::string(self_.view()));
      answer.set_replica(engine_.registration().id());
      answer.set_roster(std::string(votes_.membership().roster_digest().view()));
      for (const Digest& pack : SplitDigests(open.asked.packs())) {
        if (needed_.contains(pack)) answer.mutable_vetoed()->append(pack.view());
      }
    });
  }

  Status DropAndEnd(const OpenCondemnation& open) {
    if (engine_.directory().membership()->roster_digest() != votes_.membership().roster_digest())
      return Ok();
    std::set<Digest> vetoed;
    for (const pb::Answer& answer : open.answers) {
      for (const Digest& pack : SplitDigests(answer.vetoed())) vetoed.insert(pack);
    }
    // A record for each, since each unit is an index change under the tree's lock.
    for (const Digest& id : SplitDigests(open.asked.packs())) {
      if (vetoed.contains(id) || needed_.contains(id)) continue;
      CFS_ASSIGN_OR_RETURN(const auto pack, engine_.inventory().Find(id));
      // It was recorded just now, or maybe after others had answered.
      if (pack && (!counted_.contains(id) || IsOfStrays(open))) continue;
      CFS_RETURN_IF_ERROR(Record(
          [&](pb::Record& record) { record.mutable_drop()->set_packs(std::string(id.view())); }));
      ++settlement_.dropped_packs;
      if (pack) settlement_.dropped_bytes += pack->bytes;
    }
    return End(open);
  }

  Status End(const OpenCondemnation& open) {
    return Record([&](pb::Record& record) {
      Set(record.mutable_end_condemnation()->mutable_condemnation(), open.id);
    });
  }

  Status Record(absl::FunctionRef<void(pb::Record&)> fill) {
    settlement_.made_records = true;
    return engine_.Record(fill);
  }

  Engine& engine_;
  const DeletionVotes votes_;
  const uint64_t synced_time_;
  const ProgressSink& progress_;
  const VerifyingKey& self_;
  absl::flat_hash_set<Digest> counted_;
  absl::flat_hash_set<Digest> needed_;
  Settlement settlement_;
};

}  // namespace

pb::Condemnation& AddCondemnation(Engine& engine, Transaction& transaction,
                                  std::span<const Digest> packs,
                                  std::span<const Digest> replacements) {
  pb::Condemnation& condemnation = *transaction.Add().mutable_condemnation();
  condemnation.set_author(std::string(engine.directory().identity().signing.public_key().view()));
  for (const Digest& pack : packs) condemnation.mutable_packs()->append(pack.view());
  for (const Digest& pack : replacements) condemnation.mutable_replacements()->append(pack.view());
  return condemnation;
}

StatusOr<Settlement> SettleCondemnations(Engine& engine, uint64_t synced_time,
                                         const ProgressSink& progress) {
  CFS_ASSIGN_OR_RETURN(std::vector<OpenCondemnation> all, ReadOpen(engine));
  if (all.empty()) return Settlement();
  CFS_ASSIGN_OR_RETURN(DeletionVotes votes, ReadVotes(engine));
  return Settler(engine, std::move(votes), synced_time, progress).Run(std::move(all));
}

Status ForgetAwaitedCopies(Engine& engine) {
  CFS_ASSIGN_OR_RETURN(const std::vector<OpenCondemnation> all, ReadOpen(engine));
  CFS_ASSIGN_OR_RETURN(const DeletionVotes votes, ReadVotes(engine));
  std::set<uint64_t> replicas;
  for (const OpenCondemnation& open : all) {
    for (const DeletionVotes::Awaited& awaited : votes.ListAwaited(open)) {
      if (awaited.is_copy) replicas.insert(awaited.replica);
    }
  }
  const VerifyingKey& self = engine.directory().identity().signing.public_key();
  for (const uint64_t id : replicas) {
    CFS_RETURN_IF_ERROR(engine.Record(
        [&](pb::Record& record) { SetReplicaRecord(self, id, /*forgets=*/true, record); }));
  }
  return Ok();
}

StatusOr<CondemnedPacks> FindCondemnedPacks(Engine& engine) {
  CondemnedPacks condemned;
  if (!engine.is_shared()) return condemned;
  CFS_ASSIGN_OR_RETURN(const std::vector<OpenCondemnation> all, ReadOpen(engine));
  for (const OpenCondemnation& open : all) {
    for (const Digest& pack : SplitDigests(open.asked.packs())) {
      if (IsOfStrays(open)) {
        CFS_ASSIGN_OR_RETURN(const auto recorded, engine.inventory().Find(pack));
        if (recorded) continue;
      }
      condemned.insert(pack);
    }
  }
  return condemned;
}

StatusOr<PendingCollection> FindPendingCollection(Engine& engine) {
  CFS_ASSIGN_OR_RETURN(const std::vector<OpenCondemnation> all, ReadOpen(engine));
  CFS_ASSIGN_OR_RETURN(const DeletionVotes votes, ReadVotes(engine));
  bool awaits_copy = false;
  std::set<std::string> names;
  std::set<Digest> condemned;
  std::set<Digest> replacements;
  for (const OpenCondemnation& open : all) {
    if (IsOfStrays(open)) continue;
    const std::vector<DeletionVotes::Awaited> all_awaited = votes.ListAwaited(open);
    for (const DeletionVotes::Awaited& awaited : all_awaited) {
      names.insert(awaited.device_name);
      awaits_copy |= awaited.is_copy;
    }
    for (const Member& member : votes.membership().Members()) {
      if (all_awaited.empty() && !member.is_revoked &&
          member.keys.signing.view() == open.asked.author()) {
        names.insert(member.name.value_or(member.fingerprint));
      }
    }
    for (const Digest& pack : SplitDigests(open.asked.packs())) condemned.insert(pack);
    for (const Digest& pack : SplitDigests(open.asked.replacements())) replacements.insert(pack);
  }
  int64_t bytes = 0;
  if (!all.empty()) {
    CFS_RETURN_IF_ERROR(engine.inventory().ForEach([&](const PackInventory::Pack& pack) {
      if (condemned.contains(pack.id)) bytes += pack.bytes;
      if (replacements.contains(pack.id)) bytes -= pack.bytes;
    }));
  }
  return PendingCollection{static_cast<uint64_t>(std::max<int64_t>(bytes, 0)),
                           {names.begin(), names.end()},
                           awaits_copy};
}

}  // namespace cipherfs
