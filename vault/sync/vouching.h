#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <span>
#include <vector>

#include "storage/crypto/sha256.h"

namespace cipherfs {

// A revoked device's segment counts only if a revocation's cut, or a remaining writer's head or
// segment, leads to it. No writer takes up another once it has seen the revocation.
class Vouching {
 public:
  // Vouches for these, and for all that they are known to depend on. Returns whether that reached
  // one that had been set aside.
  bool Vouch(std::span<const Digest> segments) {
    bool reached = false;
    for (std::vector<Digest> left(segments.begin(), segments.end()); !left.empty();) {
      const Digest next = left.back();
      left.pop_back();
      vouched_.insert(next);
      if (const auto waiting = set_aside_.extract(next)) {
        left.append_range(waiting.mapped());
        reached = true;
      }
    }
    return reached;
  }
  bool IsVouched(const Digest& segment) const { return vouched_.contains(segment); }

  // For one that is not vouched for yet.
  void SetAside(const Digest& segment, std::vector<Digest> dependencies) {
    set_aside_[segment] = std::move(dependencies);
  }

 private:
  absl::flat_hash_set<Digest> vouched_;
  absl::flat_hash_map<Digest, std::vector<Digest>> set_aside_;
};

}  // namespace cipherfs
