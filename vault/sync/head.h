#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "vault/log/segment.h"

namespace cipherfs {

class Membership;
struct Identity;

struct StoredSegment {
  SegmentPlace place;
  uint64_t size = 0;
};

// A member's signed word that a store has been given all of this, and what it depends on. It only
// saves listing the store: an old one that is replayed takes nobody back. It also vouches for what
// it names of a revoked device's.
struct Head {
  static constexpr size_t kMaxRecent = 64;
  static constexpr size_t kMaxMemberObjects = 512;

  static Head Of(std::vector<Digest> tips, std::vector<StoredSegment> recent,
                 const Membership& membership);
  StatusOr<std::string> Sign(const Membership& membership, const Identity& self) const;
  // A refusal is NotYet if its author is unknown, and else final.
  static StatusOr<Head> Open(std::string_view bytes, const Membership& membership);

  std::vector<Digest> tips;
  std::vector<StoredSegment> recent;   // The latest that its author put there.
  std::vector<Digest> member_objects;  // The last, in the order of their proofs.
  Digest author = {};                  // A grant.
};

}  // namespace cipherfs
