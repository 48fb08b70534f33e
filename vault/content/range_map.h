#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <utility>

namespace cipherfs {

// Disjoint ranges of a file, each with a value that says where its first byte is.
// `value.Advanced(n)` says where the byte n further on is.
template <class Value>
class RangeMap {
 public:
  // Replaces whatever is in [begin, end), and joins the range before if this one continues it.
  void Assign(uint64_t begin, uint64_t end, Value value) {
    if (begin >= end) return;
    const auto next = Cut(begin, end);
    if (next != ranges_.begin()) {
      auto& [previous_begin, previous] = *std::prev(next);
      if (previous.end == begin && previous.value.Advanced(begin - previous_begin) == value) {
        previous.end = end;
        return;
      }
    }
    ranges_.emplace_hint(next, begin, Range{end, std::move(value)});
  }

  void AssignAll(const RangeMap& other) {
    for (const auto& [begin, range] : other.ranges_) Assign(begin, range.end, range.value);
  }

  void Erase(uint64_t begin, uint64_t end) {
    if (begin < end) Cut(begin, end);
  }

  // Calls visit(begin, end, value) for the parts within [begin, end), in order.
  template <class Visit>
  void ForEach(uint64_t begin, uint64_t end, Visit visit) const {
    for (auto at = FirstAfter(ranges_, begin); at != ranges_.end() && at->first < end; ++at) {
      const uint64_t from = std::max(at->first, begin);
      visit(from, std::min(at->second.end, end), at->second.value.Advanced(from - at->first));
    }
  }
  template <class Visit>
  void ForEach(Visit visit) const {
    for (const auto& [begin, range] : ranges_) visit(begin, range.end, range.value);
  }

  bool Overlaps(uint64_t begin, uint64_t end) const {
    const auto at = FirstAfter(ranges_, begin);
    return at != ranges_.end() && at->first < end;
  }
  bool empty() const { return ranges_.empty(); }
  size_t size() const { return ranges_.size(); }
  // Of a map that is not empty.
  uint64_t first_offset() const { return ranges_.begin()->first; }
  uint64_t end_offset() const { return ranges_.rbegin()->second.end; }

 private:
  struct Range {
    uint64_t end;
    Value value;
  };
  using Ranges = absl::btree_map<uint64_t, Range>;

  // The first range that ends after `offset`.
  template <class Map>
  static auto FirstAfter(Map& ranges, uint64_t offset) {
    auto at = ranges.upper_bound(offset);
    if (at != ranges.begin() && std::prev(at)->second.end > offset) --at;
    return at;
  }

  // Empties [begin, end), and returns the range after it.
  typename Ranges::iterator Cut(uint64_t begin, uint64_t end) {
    auto at = FirstAfter(ranges_, begin);
    while (at != ranges_.end() && at->first < end) {
      Range tail{at->second.end, at->second.value.Advanced(end - at->first)};
      if (at->first < begin) {
        (at++)->second.end = begin;
      } else {
        at = ranges_.erase(at);
      }
      if (tail.end > end) return ranges_.emplace_hint(at, end, std::move(tail));
    }
    return at;
  }

  Ranges ranges_;
};

}  // namespace cipherfs
