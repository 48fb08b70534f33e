#include "vault/log/applied_segments.h"

#include <algorithm>
#include <iterator>
#include <limits>

namespace cipherfs {

void AppliedSegments::Add(const Digest& digest, const SegmentHeader& header) {
  if (!depths_.try_emplace(digest, header.depth).second) return;
  if (skipped_.erase(digest) == 0) tips_.insert(digest);
  for (const Digest& dependency : header.Dependencies()) {
    if (Contains(dependency)) {
      tips_.erase(dependency);
    } else {
      skipped_.insert(dependency);
    }
  }
  abandoned_.insert(header.abandoned.begin(), header.abandoned.end());
  StopAwaiting(header.abandoned);
  greatest_depth_ = std::max(greatest_depth_, header.depth);
  writers_.insert(header.grant);
}

void AppliedSegments::StopAwaiting(std::span<const Digest> digests) {
  not_awaited_.insert(digests.begin(), digests.end());
}

std::vector<Digest> AppliedSegments::Known() const {
  std::vector<Digest> known(skipped_.begin(), skipped_.end());
  known.reserve(known.size() + depths_.size());
  for (const auto& [digest, depth] : depths_) known.push_back(digest);
  return known;
}

std::vector<SegmentPlace> AppliedSegments::Held() const {
  std::vector<SegmentPlace> held;
  held.reserve(depths_.size());
  for (const auto& [digest, depth] : depths_) {
    if (!lost_.contains(digest)) held.push_back({depth, digest});
  }
  return held;
}

std::vector<Digest> AppliedSegments::Gaps() const {
  std::vector<Digest> gaps;
  std::ranges::set_union(skipped_, lost_, std::back_inserter(gaps));
  std::erase_if(gaps, [&](const Digest& digest) { return IsAbandoned(digest); });
  return gaps;
}

std::vector<Digest> AppliedSegments::Unmet(std::span<const Digest> dependencies) const {
  std::set<Digest> unmet;
  for (const Digest& digest : dependencies) {
    if (!Contains(digest) && !not_awaited_.contains(digest)) unmet.insert(digest);
  }
  return {unmet.begin(), unmet.end()};
}

uint64_t AppliedSegments::NextDepth() const {
  // A writer can state any depth, and must not make later segments sort first.
  return std::min(greatest_depth_, std::numeric_limits<uint64_t>::max() - 1) + 1;
}

bool AppliedSegments::HasAnyBy(std::span<const Digest> grants) const {
  return std::ranges::any_of(grants, [&](const Digest& grant) { return writers_.contains(grant); });
}

}  // namespace cipherfs
