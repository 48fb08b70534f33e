#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <set>
#include <span>
#include <vector>

#include "storage/crypto/sha256.h"
#include "vault/log/segment.h"

namespace cipherfs {

// What follows from the set of segments that have been applied, in whatever order they are added,
// and from which segments have no usable copy.
class AppliedSegments {
 public:
  void Add(const Digest& digest, const SegmentHeader& header);
  // Says whether a segment, applied or not, has a usable copy.
  void NoteLost(const Digest& digest) { lost_.insert(digest); }
  void NoteStored(const Digest& digest) { lost_.erase(digest); }
  // For segments that one not yet applied abandons. They stay gaps until it is.
  void StopAwaiting(std::span<const Digest> digests);

  bool Contains(const Digest& digest) const { return depths_.contains(digest); }
  bool IsAbandoned(const Digest& digest) const { return abandoned_.contains(digest); }
  // The applied segments on which no other applied segment depends, sorted.
  std::vector<Digest> Tips() const { return {tips_.begin(), tips_.end()}; }
  // Every segment known to exist: the applied ones and those that they depend on.
  std::vector<Digest> Known() const;
  // The applied segments that are not lost, in no order.
  std::vector<SegmentPlace> Held() const;
  // The segments that are lost, or depended on but not applied, and are not abandoned. Sorted.
  std::vector<Digest> Gaps() const;
  // Those `dependencies` that are still to be waited for, sorted.
  std::vector<Digest> Unmet(std::span<const Digest> dependencies) const;
  // The depth of a segment written now.
  uint64_t NextDepth() const;
  // Whether one was written under any of `grants`.
  bool HasAnyBy(std::span<const Digest> grants) const;

 private:
  absl::flat_hash_map<Digest, uint64_t> depths_;
  std::set<Digest> tips_;
  std::set<Digest> skipped_;  // Depended on, but not applied.
  std::set<Digest> lost_;
  std::set<Digest> abandoned_;
  std::set<Digest> not_awaited_;
  uint64_t greatest_depth_ = 0;
  std::set<Digest> writers_;  // Their grants.
};

}  // namespace cipherfs
