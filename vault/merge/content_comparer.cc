#include "vault/merge/content_comparer.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "vault/content/file_content.h"
#include "vault/ledger/stored_content.h"

namespace cipherfs {
namespace {

// Reads one content's extents in ascending order of offset.
class ExtentCursor {
 public:
  explicit ExtentCursor(std::shared_ptr<FileContent> content) : content_(std::move(content)) {}

  FileContent& content() const { return *content_; }

  // The rest of the extent or hole at `offset`.
  StatusOr<Extent> GetExtentAt(uint64_t offset) {
    if (offset >= window_end_) {
      window_end_ = content_->size();
      CFS_ASSIGN_OR_RETURN(window_, content_->ShareExtents(offset, window_end_));
    }
    const auto next = std::ranges::upper_bound(window_, offset, {}, &Extent::end);
    if (next == window_.end()) return Extent{offset, window_end_, {}};
    if (next->begin > offset) return Extent{offset, next->begin, {}};
    return Extent{offset, next->end, next->slice.Advanced(offset - next->begin)};
  }

 private:
  const std::shared_ptr<FileContent> content_;
  std::vector<Extent> window_;
  uint64_t window_end_ = 0;
};

class ContentComparer {
 public:
  ContentComparer(ContentStore& store, std::shared_ptr<FileContent> first,
                  std::shared_ptr<FileContent> second, IfAbsent if_absent)
      : store_(store),
        cursors_{ExtentCursor(std::move(first)), ExtentCursor(std::move(second))},
        if_absent_(if_absent) {}

  // Returns the end of an equal range that starts at `offset`, or nothing if the contents differ.
  StatusOr<std::optional<uint64_t>> CompareFrom(uint64_t offset) {
    constexpr uint64_t kChunkBytes = 256 * kKiB;
    std::array<Extent, 2> extents;
    for (const size_t side : {0U, 1U}) {
      CFS_ASSIGN_OR_RETURN(extents[side], cursors_[side].GetExtentAt(offset));
    }
    const uint64_t end = std::min(extents[0].end, extents[1].end);
    if (AreSameSlice(extents[0].slice, extents[1].slice)) return end;

    const uint64_t length = std::min(end - offset, kChunkBytes);
    for (const size_t side : {0U, 1U}) {
      const UnitSlice& slice = extents[side].slice;
      std::string& chunk = chunks_[side];
      chunk.assign(length, '\0');
      if (!slice.unit ||
          store_.units().Read(*slice.unit, slice.offset, chunk, IfAbsent::kFail).ok())
        continue;
      const std::optional<bool> matches = MatchUnitId(extents[side], cursors_[1 - side].content());
      if (matches) return *matches ? std::optional(extents[side].end) : std::nullopt;
      CFS_RETURN_IF_ERROR(store_.units().Read(*slice.unit, slice.offset, chunk, if_absent_));
    }
    return chunks_[0] == chunks_[1] ? std::optional(offset + length) : std::nullopt;
  }

 private:
  static bool AreSameSlice(const UnitSlice& first, const UnitSlice& second) {
    if (!first.unit || !second.unit) return !first.unit && !second.unit;
    return first.unit->id == second.unit->id && first.offset == second.offset;
  }

  // Encrypts the bytes of `other` under the key of the unit of `extent`, and compares the digest
  // with the unit's id. Empty if that decides nothing. The ciphertext reuses the unit's nonces, so
  // it must never be stored.
  std::optional<bool> MatchUnitId(const Extent& extent, FileContent& other) {
    const Unit& unit = *extent.slice.unit;
    if (extent.slice.offset > extent.begin || std::exchange(last_hashed_unit_, unit.id) == unit.id)
      return std::nullopt;
    const Buffer plaintext = store_.memory().TakeRegardless(unit.size);
    const StatusOr<size_t> read_bytes = other.Read(extent.begin - extent.slice.offset,
                                                   {plaintext.data(), unit.size}, IfAbsent::kFail);
    if (read_bytes.value_or(0) != unit.size) return std::nullopt;
    const Buffer ciphertext = store_.memory().TakeRegardless(unit.sealed_size());
    const std::string_view piece(plaintext.data(), unit.size);
    if (SealFrames(unit, {&piece, 1}, ciphertext.data()) == unit.id) return true;
    // The difference may be in a part of the unit that the file no longer uses.
    return extent.end - extent.begin == unit.size ? std::optional(false) : std::nullopt;
  }

  ContentStore& store_;
  std::array<ExtentCursor, 2> cursors_;
  const IfAbsent if_absent_;
  std::array<std::string, 2> chunks_;
  Digest last_hashed_unit_;
};

}  // namespace

StatusOr<bool> CompareContents(ContentStore& store, const pb::Content& first,
                               const pb::Content& second, IfAbsent if_absent,
                               const ProgressSink& progress) {
  if (first.size() != second.size()) return false;
  if (first.map() == second.map() && first.tail() == second.tail()) return true;
  CFS_ASSIGN_OR_RETURN(auto first_file, FileContent::Open(store, FromProto(first)));
  CFS_ASSIGN_OR_RETURN(auto second_file, FileContent::Open(store, FromProto(second)));
  ContentComparer comparer(store, std::move(first_file), std::move(second_file), if_absent);
  for (uint64_t offset = 0; offset < first.size();) {
    CFS_RETURN_IF_ERROR(progress(0, 0));
    CFS_ASSIGN_OR_RETURN(const std::optional<uint64_t> end, comparer.CompareFrom(offset));
    if (!end) return false;
    offset = *end;
  }
  return true;
}

}  // namespace cipherfs
