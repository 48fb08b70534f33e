#pragma once

#include <algorithm>
#include <limits>

#include "storage/crypto/sha256.h"
#include "vault/parse_message.h"
#include "vault/tree/records.pb.h"
#include "vault/tree/rows.pb.h"
#include "vault/types.h"

// Between the core's value types and their stored forms.

namespace cipherfs {

template <class Id = RecordId>
Id IdOf(const pb::Id& id) {
  return {id.time(), id.log()};
}
inline NodeId NodeOf(const pb::Id& id) { return IdOf<NodeId>(id); }
inline Timestamp TimeOf(const pb::Time& time) { return {time.seconds(), time.nanos()}; }

template <class Tag>
void Set(pb::Id* out, BasicId<Tag> id) {
  out->set_time(id.time);
  out->set_log(id.log);
}
inline void Set(pb::Time* out, Timestamp time) {
  out->set_seconds(time.seconds);
  out->set_nanos(time.nanos);
}

// A wall time as ids count it. A clock set before 1970 or past 2262 must not wrap them.
inline uint64_t NanosOf(Timestamp time) {
  constexpr int64_t kMaxSeconds = std::numeric_limits<int64_t>::max() / Timestamp::kNanosPerSecond;
  const int64_t seconds = std::clamp<int64_t>(time.seconds, 1, kMaxSeconds);
  return static_cast<uint64_t>(seconds * Timestamp::kNanosPerSecond) + time.nanos;
}

// Calls visit(id, offset, sealed size), which returns a Status, for each unit of a pack.
template <class Visit>
Status ForEachUnit(const pb::Locator& locator, Visit visit) {
  std::string_view units = locator.units();
  uint32_t offset = 0;
  for (const uint32_t size : locator.sealed_sizes()) {
    CFS_RETURN_IF_ERROR(visit(units.substr(0, Digest::kSize), offset, size));
    units.remove_prefix(Digest::kSize);
    offset += size;
  }
  return Ok();
}

// A parsed message takes about five times its stored size.
inline size_t WeightOfMessage(size_t stored_bytes) { return 200 + (5 * stored_bytes); }

}  // namespace cipherfs
