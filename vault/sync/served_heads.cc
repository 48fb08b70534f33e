#include "vault/sync/served_heads.h"

#include <algorithm>

#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/members/roster.h"
#include "vault/sync/head.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

// Copies of one directory go by one name.
constexpr size_t kMaxHeadsOfADevice = 4;

}  // namespace

StatusOr<ServedHeads::Kept> ServedHeads::MakeOwn() {
  SegmentLog& segments = engine_.ledger().parts().segments;
  Ledger::Sealed sealed;
  if (engine_.is_writer()) {
    CFS_ASSIGN_OR_RETURN(sealed, engine_.ledger().SealEverything());
  } else {
    sealed.tips = segments.Frontier();
  }
  std::vector<StoredSegment> recent;
  for (const SegmentPlace& place :
       std::span(sealed.segments).last(std::min(sealed.segments.size(), Head::kMaxRecent))) {
    recent.push_back({place, segments.StoredSize(place.digest).value_or(0)});
  }
  CFS_ASSIGN_OR_RETURN(const auto membership, engine_.directory().roster().ShareEpochKeys());
  CFS_RETURN_IF_ERROR(membership->RequireRole(Role::kReader, "serve other devices"));
  CFS_ASSIGN_OR_RETURN(
      std::string bytes,
      Head::Of(sealed.tips, recent, *membership).Sign(*membership, engine_.directory().identity()));
  std::string key = HeadKey(engine_.device_tag(), Sha256::Of(bytes));
  return Kept{std::move(key), std::move(bytes)};
}

StatusOr<std::map<std::string, std::string>> ServedHeads::Current() {
  const MutexLock lock(mutex_);
  const std::pair state(engine_.ledger().catalog().generation(),
                        engine_.directory().membership()->objects().size());
  std::deque<Kept>& own = heads_[""];
  if (own_is_of_ != state) {
    CFS_ASSIGN_OR_RETURN(Kept made, MakeOwn());
    own.push_front(std::move(made));
    // A client may have listed one of the older, and be about to read it.
    if (own.size() > kMaxHeadsOfADevice) own.pop_back();
    own_is_of_ = state;
  }
  std::map<std::string, std::string> current = {{own.front().key, own.front().bytes}};
  for (const auto& [device, kept] : heads_) {
    if (device.empty()) continue;
    for (const Kept& head : kept) current.emplace(head.key, head.bytes);
  }
  return current;
}

std::optional<std::string> ServedHeads::Find(std::string_view key) {
  const MutexLock lock(mutex_);
  for (const auto& [device, kept] : heads_) {
    if (const auto found = std::ranges::find(kept, key, &Kept::key); found != kept.end())
      return found->bytes;
  }
  return std::nullopt;
}

void ServedHeads::Put(const std::string& device, std::string_view key, std::string_view bytes) {
  const MutexLock lock(mutex_);
  std::deque<Kept>& kept = heads_[device];
  kept.push_front({std::string(key), std::string(bytes)});
  if (kept.size() > kMaxHeadsOfADevice) kept.pop_back();
}

void ServedHeads::Remove(const std::string& device, std::string_view key) {
  const MutexLock lock(mutex_);
  std::erase_if(heads_[device], [&](const Kept& head) { return head.key == key; });
}

}  // namespace cipherfs
