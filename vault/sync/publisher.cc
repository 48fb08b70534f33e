#include "vault/sync/publisher.h"

#include <algorithm>
#include <utility>

#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/members/roster.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

// Whether members' heads in the store already name each of `wanted`.
bool AreNamed(const std::vector<Digest>& wanted, const Remote& remote,
              std::vector<Digest> Head::* list) {
  absl::flat_hash_set<Digest> named;
  for (const auto& [key, seen] : remote.heads) {
    if (seen.head) named.insert(((*seen.head).*list).begin(), ((*seen.head).*list).end());
  }
  return std::ranges::all_of(wanted, [&](const Digest& one) { return named.contains(one); });
}

}  // namespace

Publisher::Publisher(Engine& engine, PackTransfers& transfers, Traffic& traffic,
                     PublishedMark published_mark)
    : engine_(engine),
      inventory_(engine.inventory()),
      transfers_(transfers),
      traffic_(traffic),
      published_mark_(std::move(published_mark)) {}

void Publisher::StartOver() {
  goal_.reset();
  published_.reset();
}

Publisher::Mark Publisher::CurrentMark() const {
  return {engine_.ledger().catalog().latest_time(),
          engine_.directory().membership()->objects().size(),
          engine_.ledger().parts().segments.Frontier(), inventory_.changes()};
}

uint64_t Publisher::bytes_left(const Holdings& holdings) const {
  if (!goal_) return 0;
  uint64_t bytes = 0;
  for (const PackInventory::Pack& pack : goal_->packs) {
    if (!holdings.Contains(pack.id, pack.bytes)) bytes += pack.bytes;
  }
  return bytes;
}

StatusOr<Publisher::Goal> Publisher::SetGoal(const Remote& remote) {
  Goal goal{.is_for_keeping = remote.store.keeps_everything()};
  // Those that are settled now say nothing that the new one will not.
  const std::string own_heads = std::string(kHeadsPrefix) + engine_.device_tag() + "-";
  for (const auto& [key, seen] : remote.heads) {
    if (seen.head && seen.is_settled && key.starts_with(own_heads))
      goal.outdated_heads.push_back(key);
  }
  const uint64_t pack_changes = inventory_.changes();
  CFS_ASSIGN_OR_RETURN(Ledger::Sealed sealed, engine_.ledger().SealEverything());
  CFS_ASSIGN_OR_RETURN(goal.membership, engine_.directory().roster().ShareEpochKeys());
  goal.mark = {sealed.latest_time, goal.membership->objects().size(), std::move(sealed.tips),
               pack_changes};
  goal.segments = std::move(sealed.segments);
  CFS_ASSIGN_OR_RETURN(goal.packs, inventory_.Select([&](const PackInventory::Pack& pack) {
    return pack.is_held && (goal.is_for_keeping || pack.holds_pages) &&
           !remote.holdings.Contains(pack.id, pack.bytes);
  }));
  if (!goal.packs.empty())
    CFS_RETURN_IF_ERROR(published_mark_.LowerBefore(goal.packs.back().recorded));
  CFS_RETURN_IF_ERROR(engine_.contents().units().large().WaitDurable());
  return goal;
}

Status Publisher::Prepare(const Remote& remote) {
  // A write that raced with the last sealing can have left units outside any pack.
  const bool has_loose_units = engine_.contents().unwritten_content_bytes() > 0;
  if (goal_ || (published_ == CurrentMark() && !has_loose_units)) return Ok();
  CFS_ASSIGN_OR_RETURN(goal_, SetGoal(remote));
  return Ok();
}

Status Publisher::Advance(Remote& remote, WorkerPool& workers,
                          absl::FunctionRef<StatusOr<bool>()> goes_on) {
  const auto send = [&](const PackInventory::Pack& pack) -> Status {
    if (remote.holdings.Contains(pack.id, pack.bytes)) return Ok();
    CFS_ASSIGN_OR_RETURN(const bool is_sound,
                         transfers_.Send(pack, remote.store, remote.holdings, remote.call));
    const MutexLock lock(mutex_);
    if (!is_sound) unreadable_.push_back(pack);
    return Ok();
  };
  CFS_ASSIGN_OR_RETURN(const size_t sent, transfers_.ForEach(goal_->packs, workers, send, goes_on));
  goal_->packs.erase(goal_->packs.begin(), goal_->packs.begin() + static_cast<ptrdiff_t>(sent));
  if (!goal_->packs.empty()) return Ok();

  CFS_RETURN_IF_ERROR(SendMetadata(remote, goes_on));
  CFS_RETURN_IF_ERROR(RequireNothingLeftOut(remote.holdings));
  const PublishedMark::Value reached{goal_->mark.latest_time, goal_->mark.member_objects};
  CFS_RETURN_IF_ERROR(
      published_mark_.Set(goal_->is_for_keeping ? reached : PublishedMark::Value()));
  published_ = std::exchange(goal_, std::nullopt)->mark;
  return Ok();
}

Status Publisher::SendMetadata(Remote& remote,
                               absl::FunctionRef<StatusOr<bool>()> should_continue) {
  for (const Digest& name : goal_->membership->proof_order()) {
    const std::string& bytes = goal_->membership->objects().at(name);
    if (remote.holdings.Contains(name, bytes.size())) continue;
    CFS_RETURN_IF_ERROR(Put(remote, MemberKey(name), name, bytes));
  }
  CFS_RETURN_IF_ERROR(SendSegments(remote, should_continue));
  CFS_RETURN_IF_ERROR(SendHead(remote));
  sent_record_time_ = goal_->mark.latest_time;
  return Ok();
}

Status Publisher::RequireNothingLeftOut(const Holdings& holdings) {
  const MutexLock lock(mutex_);
  std::erase_if(unreadable_, [&](const PackInventory::Pack& pack) {
    return holdings.Contains(pack.id, pack.bytes) || !inventory_.Find(pack.id).value_or(pack);
  });
  if (unreadable_.empty() && engine_.ledger().parts().segments.Gaps().empty()) return Ok();
  return Damage(
      "something that the store lacks is damaged on this device, and was not published; 'cipherfs "
      "check --read-data' names it");
}

Status Publisher::Put(Remote& remote, const std::string& key, const Digest& digest,
                      std::string_view bytes) {
  CFS_RETURN_IF_ERROR(remote.store.Put(key, bytes, digest, remote.call));
  remote.holdings.Add(digest, bytes.size());
  traffic_.sent_bytes += bytes.size();
  return Ok();
}

Status Publisher::SendSegments(Remote& remote, absl::FunctionRef<StatusOr<bool>()> goes_on) {
  SegmentLog& segments = engine_.ledger().parts().segments;
  for (const SegmentPlace& place : goal_->segments) {
    if (remote.holdings.Contains(place.digest, Holdings::kAnySize)) continue;
    CFS_RETURN_IF_ERROR(goes_on().status());
    // The first time, its size here tells whether the store has all of it.
    const StatusOr<uint64_t> size = segments.StoredSize(place.digest);
    if (!size.ok() || !remote.holdings.Contains(place.digest, *size)) {
      CFS_RETURN_IF_ERROR(published_mark_.LowerBefore(goal_->mark.latest_time));
      CFS_ASSIGN_OR_RETURN(const std::string bytes, segments.ReadStored(place.digest));
      CFS_RETURN_IF_ERROR(Put(remote, SegmentKey(place), place.digest, bytes));
      if (recent_.size() == Head::kMaxRecent) recent_.erase(recent_.begin());
      recent_.push_back({place, bytes.size()});
    }
    remote.holdings.Add(place.digest, Holdings::kAnySize);
  }
  return Ok();
}

Status Publisher::SendHead(Remote& remote) {
  Head head = Head::Of(goal_->mark.tips, recent_, *goal_->membership);
  if (AreNamed(head.tips, remote, &Head::tips) &&
      AreNamed(head.member_objects, remote, &Head::member_objects)) {
    return Ok();
  }
  CFS_ASSIGN_OR_RETURN(const std::string bytes,
                       head.Sign(*goal_->membership, engine_.directory().identity()));
  const Digest digest = Sha256::Of(bytes);
  const std::string key = HeadKey(engine_.device_tag(), digest);
  CFS_RETURN_IF_ERROR(remote.store.Put(key, bytes, digest, remote.call));
  remote.heads[key] = {std::move(head), true};
  for (const std::string& outdated : goal_->outdated_heads) {
    if (outdated == key) continue;
    CFS_RETURN_IF_ERROR(remote.store.Remove(outdated, remote.call));
    remote.heads.erase(outdated);
  }
  return Ok();
}

}  // namespace cipherfs
