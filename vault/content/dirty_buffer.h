#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/memory_budget.h"
#include "storage/units/unit_store.h"
#include "vault/content/map_page.h"
#include "vault/content/range_map.h"

namespace cipherfs {

struct WrittenRange {
  uint64_t offset = 0;
  std::string data;
};

// Written bytes on their way to becoming one unit, however scattered they are in the file. Not
// thread-safe, but its const methods may run together.
class DirtyBuffer {
 public:
  // Bounds the memory that tiny scattered writes take beside their bytes.
  static constexpr size_t kMaxRanges = 8192;

  // How many more bytes the buffer needs for this write; bytes already in it are overwritten.
  size_t GrowthFor(uint64_t offset, size_t size) const;
  // The capacity must suffice.
  void Write(uint64_t offset, std::string_view bytes);
  void Erase(uint64_t begin, uint64_t end) {
    ranges_.Erase(begin, end);
    overwritten_.Erase(begin, end);
  }
  void MoveInto(Buffer larger);

  // Calls visit(offset, bytes) for the parts within [begin, end).
  template <class Visit>
  void ForEach(uint64_t begin, uint64_t end, Visit visit) const {
    ranges_.ForEach(begin, end, [&](uint64_t from, uint64_t to, Position position) {
      visit(from, std::string_view(buffer_.data() + position.offset, to - from));
    });
  }

  // Stores the bytes as a unit, in file order.
  StatusOr<ExtentChanges> Seal(UnitStore& units) const;

  // Copies the bytes written since the previous call, or all of them after ResetDrafts.
  std::vector<WrittenRange> TakeUndraftedRanges();
  void ResetDrafts();
  // The total size of what TakeUndraftedRanges has returned.
  size_t drafted_bytes() const { return drafted_bytes_; }

  // True if it is full, or is one run that ends at a multiple of the unit size and is either large
  // or starts at `previous_end`, the end_offset() of the file's previous buffer.
  bool is_complete(uint64_t previous_end) const;
  uint64_t end_offset() const { return ranges_.empty() ? kNoEnd : ranges_.end_offset(); }
  size_t used() const { return used_; }
  size_t capacity() const { return buffer_.capacity(); }

 private:
  struct Position {
    uint64_t offset;

    Position Advanced(uint64_t bytes) const { return {offset + bytes}; }
    friend bool operator==(Position, Position) = default;
  };

  bool is_one_run() const {
    return !ranges_.empty() && ranges_.end_offset() - ranges_.first_offset() == used_;
  }

  Buffer buffer_;
  size_t used_ = 0;
  RangeMap<Position> ranges_;
  // The bytes of `buffer_` before `drafted_end_` are drafted, except for `overwritten_`.
  size_t drafted_end_ = 0;
  RangeMap<Position> overwritten_;
  size_t drafted_bytes_ = 0;
};

}  // namespace cipherfs
