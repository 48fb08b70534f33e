#include "vault/content/dirty_buffer.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <utility>

namespace cipherfs {

size_t DirtyBuffer::GrowthFor(uint64_t offset, size_t size) const {
  ForEach(offset, offset + size, [&](uint64_t, std::string_view held) { size -= held.size(); });
  return size;
}

void DirtyBuffer::Write(uint64_t offset, std::string_view bytes) {
  const uint64_t end = offset + bytes.size();
  absl::InlinedVector<std::pair<uint64_t, uint64_t>, 2> gaps;
  uint64_t done = offset;
  ranges_.ForEach(offset, end, [&](uint64_t from, uint64_t to, Position position) {
    if (from > done) gaps.emplace_back(done, from);
    bytes.copy(buffer_.data() + position.offset, to - from, from - offset);
    if (position.offset < drafted_end_) overwritten_.Assign(from, to, position);
    done = to;
  });
  if (done < end) gaps.emplace_back(done, end);
  for (const auto& [from, to] : gaps) {
    bytes.copy(buffer_.data() + used_, to - from, from - offset);
    ranges_.Assign(from, to, {used_});
    used_ += to - from;
  }
}

void DirtyBuffer::MoveInto(Buffer larger) {
  std::copy_n(buffer_.data(), used_, larger.data());
  buffer_ = std::move(larger);
}

std::vector<WrittenRange> DirtyBuffer::TakeUndraftedRanges() {
  RangeMap<Position> undrafted = std::exchange(overwritten_, {});
  ranges_.ForEach([&](uint64_t begin, uint64_t end, Position position) {
    const uint64_t skipped = drafted_end_ - std::min<uint64_t>(position.offset, drafted_end_);
    undrafted.Assign(begin + skipped, end, position.Advanced(skipped));
  });
  std::vector<WrittenRange> result;
  undrafted.ForEach([&](uint64_t begin, uint64_t end, Position position) {
    result.push_back({begin, std::string(buffer_.data() + position.offset, end - begin)});
    drafted_bytes_ += end - begin;
  });
  drafted_end_ = used_;
  return result;
}

void DirtyBuffer::ResetDrafts() {
  drafted_end_ = drafted_bytes_ = 0;
  overwritten_ = {};
}

bool DirtyBuffer::is_complete(uint64_t previous_end) const {
  if (used_ == kMaxUnitBytes || ranges_.size() + overwritten_.size() >= kMaxRanges) return true;
  return is_one_run() && ranges_.end_offset() % kMaxUnitBytes == 0 &&
         (used_ > kMaxSharedUnitBytes || ranges_.first_offset() == previous_end);
}

StatusOr<ExtentChanges> DirtyBuffer::Seal(UnitStore& units) const {
  ExtentChanges changes;
  if (ranges_.empty()) return changes;
  absl::InlinedVector<std::string_view, 1> pieces;
  ForEach(0, kNoEnd, [&](uint64_t, std::string_view bytes) { pieces.push_back(bytes); });
  // Larger frames open a quarter faster in bulk, but a random read of one page would pay double.
  CFS_ASSIGN_OR_RETURN(const Unit unit, units.Put(pieces, kMinFrameShift));
  UnitSlice slice{.unit = std::make_shared<const Unit>(unit)};
  ForEach(0, kNoEnd, [&](uint64_t offset, std::string_view bytes) {
    changes.Assign(offset, offset + bytes.size(), slice);
    slice.offset += bytes.size();
  });
  return changes;
}

}  // namespace cipherfs
