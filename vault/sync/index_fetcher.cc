#include "vault/sync/index_fetcher.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/members/not_yet.h"
#include "vault/members/roster.h"
#include "vault/members/statement.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/segment_intake.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

// A store cannot make a device remember without end.
constexpr size_t kMaxHeads = 4096;
constexpr size_t kMaxListedObjects = 2'000'000;

SegmentLog& SegmentsOf(Engine& engine) { return engine.ledger().parts().segments; }

// Whether it is not applied, or has no usable copy here. `gaps` are those of `segments`.
bool IsLacking(const Digest& segment, const SegmentLog& segments, const std::vector<Digest>& gaps) {
  return !segments.Contains(segment) || std::ranges::binary_search(gaps, segment);
}

std::string_view DevicePartOf(std::string_view head_key) {
  return head_key.substr(0, head_key.rfind('-'));
}

Status ListsTooMuch(const Store& store, std::string_view prefix) {
  return Fail(Failure::kUnreachable,
              "the store " + store.name() + " lists too many objects in " + std::string(prefix));
}

}  // namespace

Status IndexFetcher::Survey() {
  remote_.holdings.Clear();
  remote_.heads.clear();
  remote_.void_objects.clear();
  // Heads first: what they name was put before them, and so is in the listings that follow.
  CFS_RETURN_IF_ERROR(ListHeads().status());
  CFS_RETURN_IF_ERROR(FetchAllMembers());
  CFS_RETURN_IF_ERROR(ReadHeads(false));
  if (!parts_.engine.directory().membership()->HasRole(Role::kReader)) return Ok();
  CFS_RETURN_IF_ERROR(FetchAllSegments());
  CFS_RETURN_IF_ERROR(FollowHeads(false));
  return ListPacks();
}

Status IndexFetcher::ListPacks() {
  constexpr size_t kMaxStrays = 262'144;
  size_t listed = 0;
  const auto visit = [&](std::string_view key, uint64_t size) -> Status {
    if (++listed > kMaxListedObjects) return ListsTooMuch(remote_.store, kPacksPrefix);
    const std::optional<Digest> pack = ParsePackKey(key);
    if (!pack) return Ok();
    CFS_ASSIGN_OR_RETURN(const auto known, parts_.engine.inventory().Find(*pack));
    if (!known && strays_.size() < kMaxStrays) strays_.push_back(*pack);
    remote_.holdings.AddListed(*pack, size);
    return Ok();
  };
  // Selected first, because a pack that is recorded during the listing may not be in it.
  CFS_ASSIGN_OR_RETURN(const auto recorded,
                       parts_.engine.inventory().Select([](const auto&) { return true; }));
  StoreCall call = remote_.call;
  call.on_archived = [&](std::string_view key) {
    if (const auto pack = ParsePackKey(key)) remote_.holdings.SetArchived(*pack, true);
  };
  CFS_RETURN_IF_ERROR(remote_.store.List(kPacksPrefix, visit, call));
  for (const PackInventory::Pack& pack : recorded) {
    if (!remote_.holdings.HasCopy(pack.id, pack.bytes)) remote_.holdings.MarkMissing(pack.id);
  }
  return Ok();
}

StatusOr<bool> IndexFetcher::Poll(bool retries) {
  CFS_ASSIGN_OR_RETURN(const HeadListing listing, ListHeads());
  if (remote_.heads.empty() || listing.lost_any) return false;
  met_new_head_ = listing.has_new;
  if (listing.has_new || retries) {
    CFS_RETURN_IF_ERROR(ReadHeads(true));
    if (parts_.engine.directory().membership()->is_revoked()) return false;
    CFS_RETURN_IF_ERROR(FollowHeads(true));
  }
  return !met_stranger_;
}

uint64_t IndexFetcher::CountAwaited() const {
  std::set<Digest> awaited(waiting_.begin(), waiting_.end());
  uint64_t heads = 0;  // That wait for a member object, and so stand for one segment or more.
  for (const auto& [key, seen] : remote_.heads) {
    if (seen.is_settled) continue;
    if (seen.head) awaited.insert(seen.head->tips.begin(), seen.head->tips.end());
    if (seen.head ? !HasMemberObjectsOf(*seen.head) : seen.is_early) ++heads;
  }
  return heads + std::ranges::count_if(awaited, [&](const Digest& segment) {
           return !SegmentsOf(parts_.engine).Contains(segment);
         });
}

StatusOr<IndexFetcher::HeadListing> IndexFetcher::ListHeads() {
  std::set<std::string, std::less<>> keys;
  const auto visit = [&](std::string_view key, uint64_t) {
    if (ParseHeadKey(key)) keys.emplace(key);
    return keys.size() > kMaxHeads ? ListsTooMuch(remote_.store, kHeadsPrefix) : Ok();
  };
  CFS_RETURN_IF_ERROR(remote_.store.List(kHeadsPrefix, visit, remote_.call));
  HeadListing listing;
  // A device removes its head only once the next one is there, and knows when it removes its own.
  std::set<std::string_view> renewed;
  for (const std::string& key : keys) {
    if (remote_.heads.try_emplace(key).second) renewed.insert(DevicePartOf(key));
  }
  listing.has_new = !renewed.empty();
  const std::string own = HeadKey(parts_.engine.device_tag(), Digest());
  std::erase_if(remote_.heads, [&](const auto& seen) {
    if (keys.contains(seen.first)) return false;
    const std::string_view device = DevicePartOf(seen.first);
    listing.lost_any |= device == DevicePartOf(own) || !renewed.contains(device);
    return true;
  });
  return listing;
}

Status IndexFetcher::ReadNewHeads() {
  for (auto& [key, seen] : remote_.heads) {
    if (seen.is_unread()) CFS_RETURN_IF_ERROR(ReadHead(key, seen));
  }
  return Ok();
}

Status IndexFetcher::ReadHeads(bool may_list) {
  CFS_RETURN_IF_ERROR(ReadNewHeads());
  const auto is_unread = [](const auto& seen) { return seen.second.is_unread(); };
  if (may_list && std::ranges::any_of(remote_.heads, is_unread)) {
    CFS_RETURN_IF_ERROR(FetchAllMembers());
    CFS_RETURN_IF_ERROR(ReadNewHeads());
  }
  // All the revocations first, since they decide whose word counts for the rest.
  for (const Roster::IfVoid if_void : {Roster::IfVoid::kDrop, Roster::IfVoid::kKeep}) {
    std::set<Digest> named;
    for (const auto& [key, seen] : remote_.heads) {
      if (seen.head && !seen.is_settled)
        named.insert(seen.head->member_objects.begin(), seen.head->member_objects.end());
    }
    CFS_RETURN_IF_ERROR(FetchMembers(std::vector(named.begin(), named.end()), if_void));
  }
  return Ok();
}

Status IndexFetcher::FollowHeads(bool may_list) {
  bool lacks_any = false;
  for (auto& [key, seen] : remote_.heads) {
    if (!seen.head || seen.is_settled) continue;
    if (!HasAllOf(*seen.head)) CFS_RETURN_IF_ERROR(FetchSegments(seen.head->recent));
    lacks_any |= !HasAllOf(*seen.head);
  }
  if (may_list && lacks_any) {
    CFS_RETURN_IF_ERROR(FetchAllMembers());
    CFS_RETURN_IF_ERROR(FetchAllSegments());
  }
  for (auto& [key, seen] : remote_.heads) {
    if (seen.head) seen.is_settled = HasAllOf(*seen.head);
  }
  return Ok();
}

Status IndexFetcher::ReadHead(const std::string& key, Remote::SeenHead& seen) {
  CFS_ASSIGN_OR_RETURN(const auto bytes, ReadObject(remote_.store, key, *ParseHeadKey(key),
                                                    Statement::kMaxBytes, remote_.call));
  if (!bytes) return Ok();
  const auto membership = parts_.engine.directory().membership();
  StatusOr<Head> head = Head::Open(*bytes, *membership);
  const std::optional<Digest> author = Statement::ClaimedAuthor(*bytes);
  if (author && (remote_.void_objects.contains(*author) || membership->IsRevoked(*author))) {
    seen.is_settled = true;
    return Ok();
  }
  seen.is_settled = !head.ok() && !IsNotYet(head.status());
  seen.is_early = IsNotYet(head.status());
  met_stranger_ |= seen.is_settled;
  if (head.ok()) seen.head = *std::move(head);
  return Ok();
}

bool IndexFetcher::HasMemberObjectsOf(const Head& head) const {
  const auto membership = parts_.engine.directory().membership();
  return std::ranges::all_of(head.member_objects, [&](const Digest& name) {
    return membership->objects().contains(name);
  });
}

bool IndexFetcher::HasAllOf(const Head& head) const {
  return SegmentsOf(parts_.engine).Awaited({.frontier = head.tips}).empty() &&
         HasMemberObjectsOf(head);
}

Status IndexFetcher::FetchAllMembers() {
  CFS_ASSIGN_OR_RETURN(const auto listed, ListMemberObjects(remote_.store, remote_.call));
  const auto membership = parts_.engine.directory().membership();
  std::vector<Digest> unknown;
  for (const auto& [name, size] : listed) {
    if (membership->objects().contains(name)) {
      remote_.holdings.AddListed(name, size);
    } else {
      unknown.push_back(name);
    }
  }
  return FetchMembers(unknown, Roster::IfVoid::kDrop);
}

Status IndexFetcher::FetchMembers(std::span<const Digest> names, Roster::IfVoid if_void) {
  constexpr size_t kMaxBytes = 32 * kMiB;
  UnlockedVault& directory = parts_.engine.directory();
  const auto membership = directory.membership();
  std::vector<std::string> objects;
  size_t bytes = 0;
  for (const Digest& name : names) {
    if (membership->objects().contains(name)) continue;
    CFS_RETURN_IF_ERROR(parts_.check_in());
    CFS_ASSIGN_OR_RETURN(auto object, ReadObject(remote_.store, MemberKey(name), name,
                                                 MemberObject::kMaxBytes, remote_.call));
    if (!object) continue;
    bytes += object->size();
    if (bytes > kMaxBytes) return ListsTooMuch(remote_.store, kMembersPrefix);
    remote_.holdings.Add(name, object->size());
    objects.push_back(*std::move(object));
  }
  CFS_ASSIGN_OR_RETURN(const Roster::Intake intake,
                       directory.roster().AddMemberObjects(objects, if_void));
  remote_.void_objects.insert(intake.voided.begin(), intake.voided.end());
  const auto now = directory.membership();
  for (auto& [key, seen] : remote_.heads) {
    if (seen.head && now->IsRevoked(seen.head->author)) seen = {.is_settled = true};
  }
  return Ok();
}

Status IndexFetcher::FetchAllSegments() {
  SegmentLog& segments = SegmentsOf(parts_.engine);
  const std::vector<Digest> gaps = segments.Gaps();
  std::vector<StoredSegment> wanted;
  size_t listed = 0;
  const auto visit = [&](std::string_view key, uint64_t size) {
    const std::optional<SegmentPlace> place = ParseSegmentKey(key);
    if (!place || size > kMaxSegmentBytes) return Ok();
    if (IsLacking(place->digest, segments, gaps)) {
      wanted.push_back({*place, size});
    } else {
      remote_.holdings.AddListed(place->digest, size);
    }
    return ++listed > kMaxListedObjects / 2 ? ListsTooMuch(remote_.store, kSegmentsPrefix) : Ok();
  };
  CFS_RETURN_IF_ERROR(remote_.store.List(kSegmentsPrefix, visit, remote_.call));
  return FetchSegments(wanted);
}

Status IndexFetcher::FetchSegments(const std::vector<StoredSegment>& wanted) {
  vouching_.Vouch(parts_.engine.directory().membership()->cuts());
  for (const auto& [key, seen] : remote_.heads) {
    if (seen.head) vouching_.Vouch(seen.head->tips);
  }
  CFS_RETURN_IF_ERROR(FetchInOrder(wanted));
  if (std::exchange(may_unblock_, false)) CFS_RETURN_IF_ERROR(FetchInOrder(wanted));
  for (const auto& [key, seen] : remote_.heads) {
    if (seen.head && intake_failure_.ok())
      intake_failure_ = parts_.intake.ApplyDeferredThrough(seen.head->tips);
  }
  return Ok();
}

Status IndexFetcher::FetchInOrder(std::vector<StoredSegment> wanted) {
  constexpr size_t kMaxBatch = 16;
  constexpr uint64_t kMaxBatchBytes = 8 * kMiB;
  SegmentLog& segments = SegmentsOf(parts_.engine);
  const std::vector<Digest> gaps = segments.Gaps();
  std::erase_if(wanted, [&](const StoredSegment& segment) {
    return segment.size > kMaxSegmentBytes || !IsLacking(segment.place.digest, segments, gaps);
  });
  if (wanted.empty()) return Ok();
  parts_.intake.BeginFetch();
  const absl::Cleanup end_fetch = [&] { parts_.intake.EndFetch(); };
  std::ranges::sort(wanted, {}, &StoredSegment::place);
  for (std::span<const StoredSegment> rest = wanted; !rest.empty();) {
    size_t count = 1;
    for (uint64_t bytes = rest[0].size; count < std::min(rest.size(), kMaxBatch); ++count) {
      bytes += rest[count].size;
      if (bytes > kMaxBatchBytes) break;
    }
    CFS_RETURN_IF_ERROR(FetchBatch(rest.first(count)));
    rest = rest.subspan(count);
  }
  return Ok();
}

Status IndexFetcher::FetchBatch(std::span<const StoredSegment> batch) {
  std::vector<StatusOr<std::optional<std::string>>> objects(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    parts_.workers.Submit([this, &segment = batch[i], &object = objects[i]] {
      object = ReadObject(remote_.store, SegmentKey(segment.place), segment.place.digest,
                          segment.size, remote_.call);
    });
  }
  parts_.workers.Drain();
  for (size_t i = 0; i < batch.size(); ++i) {
    CFS_RETURN_IF_ERROR(parts_.check_in());
    CFS_ASSIGN_OR_RETURN(std::optional<std::string> bytes, std::move(objects[i]));
    if (bytes) CFS_RETURN_IF_ERROR(Offer(batch[i], *std::move(bytes)));
  }
  return Ok();
}

Status IndexFetcher::Offer(const StoredSegment& segment, std::string bytes) {
  SegmentLog& segments = SegmentsOf(parts_.engine);
  const Digest& digest = segment.place.digest;
  const StatusOr<SegmentLog::Fetched> fetched = segments.Inspect(digest, std::move(bytes));
  if (!fetched.ok() || fetched->segment.header.depth != segment.place.depth) return Ok();
  remote_.holdings.Add(digest, fetched->segment.bytes.size());
  const SegmentHeader& header = fetched->segment.header;
  if (parts_.engine.directory().membership()->IsRevoked(header.grant) &&
      !segments.Contains(digest) && !vouching_.IsVouched(digest)) {
    vouching_.SetAside(digest, header.Dependencies());
    return Ok();
  }
  segments.Trust(header);
  may_unblock_ |=
      vouching_.Vouch(header.Dependencies()) || (!header.abandoned.empty() && !waiting_.empty());

  if (!intake_failure_.ok()) return Ok();
  const StatusOr<SegmentIntake::Outcome> outcome =
      parts_.intake.Offer(*fetched, remote_.store.name());
  intake_failure_ = outcome.status();
  if (outcome.ok() && (*outcome == SegmentIntake::Outcome::kEarly ||
                       *outcome == SegmentIntake::Outcome::kDeferred)) {
    waiting_.push_back(digest);
  }
  return Ok();
}

}  // namespace cipherfs
