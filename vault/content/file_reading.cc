// FileContent's reading half.

#include <algorithm>
#include <cstring>

#include "vault/content/file_content.h"

namespace cipherfs {

StatusOr<std::shared_ptr<FileContent>> FileContent::Open(ContentStore& store,
                                                         const StoredContent& content) {
  CFS_ASSIGN_OR_RETURN(MapPage root, MapPage::Decode(content.map));
  store.Pin(root);
  auto file = std::make_shared<FileContent>(store, content, std::move(root));
  store.Register(file);
  if (!content.tail.empty())
    CFS_RETURN_IF_ERROR(file->ApplyDraft({.content = content, .changes = content.tail}));
  const MutexLock lock(file->mutex_);
  file->MarkSavedState();
  return file;
}

FileContent::FileContent(ContentStore& store, const StoredContent& content, MapPage root)
    : store_(store),
      prefetcher_(store, *this),
      size_(content.size),
      data_bytes_(content.data_bytes),
      root_(std::make_shared<const MapPage>(std::move(root))) {}

FileContent::~FileContent() {
  store_.Unregister(this);
  store_.sealed_changes_ -= changes_.size();
  store_.dirty_bytes_ -= open_.used();
  for (const auto& sealing : sealing_) store_.dirty_bytes_ -= sealing->buffer.used();
}

Status FileContent::ForEachPiece(uint64_t begin, uint64_t end, char* dirty_out, PieceVisitor visit,
                                 IfAbsent if_absent) {
  const UnitPins::Carrier carrier(store_.units().pins());
  RangeMap<Piece> overlay;
  std::shared_ptr<const MapPage> root;
  {
    const MutexLock lock(mutex_);
    root = root_;
    changes_.ForEach(begin, end, [&](uint64_t from, uint64_t to, const UnitSlice& slice) {
      overlay.Assign(from, to, Piece::Of(slice));
    });
    const auto add_dirty = [&](uint64_t offset, std::string_view bytes) {
      overlay.Assign(offset, offset + bytes.size(), {.holds = Holds::kDirtyBytes});
      if (dirty_out != nullptr) bytes.copy(dirty_out + (offset - begin), bytes.size());
    };
    for (const auto& sealing : sealing_) sealing->buffer.ForEach(begin, end, add_dirty);
    open_.ForEach(begin, end, add_dirty);
  }

  uint64_t done = begin;
  const auto visit_next = [&](uint64_t from, uint64_t to, const Piece& piece) -> Status {
    if (done < from) CFS_RETURN_IF_ERROR(visit(done, from, {}));
    done = to;
    return from < to ? visit(from, to, piece) : Ok();
  };
  const auto visit_map_until = [&](uint64_t stop) {
    if (done >= stop) return Ok();
    return store_.maps().ForEach(
        *root, done, stop,
        [&](const Extent& extent) {
          return visit_next(extent.begin, extent.end, Piece::Of(extent.slice));
        },
        if_absent);
  };
  Status status;
  overlay.ForEach([&](uint64_t from, uint64_t to, const Piece& piece) {
    if (status.ok()) status = visit_map_until(from);
    if (status.ok()) status = visit_next(from, to, piece);
  });
  CFS_RETURN_IF_ERROR(status);
  CFS_RETURN_IF_ERROR(visit_map_until(end));
  return visit_next(end, end, {});
}

StatusOr<size_t> FileContent::Read(uint64_t offset, MutableBytes out, IfAbsent if_absent) {
  const uint64_t size = size_;
  if (offset >= size) return 0;
  out = out.first(std::min<uint64_t>(out.size(), size - offset));
  CFS_RETURN_IF_ERROR(ForEachPiece(
      offset, offset + out.size(), out.data(),
      [&](uint64_t begin, uint64_t end, const Piece& piece) {
        const MutableBytes part = out.subspan(begin - offset, end - begin);
        if (piece.holds == Holds::kHole) std::memset(part.data(), 0, part.size());
        if (piece.holds != Holds::kUnit) return Ok();
        return store_.units().Read(*piece.slice.unit, piece.slice.offset, part, if_absent);
      },
      if_absent));
  return out.size();
}

StatusOr<uint64_t> FileContent::Seek(uint64_t offset, bool data) {
  const uint64_t size = size_;
  if (data_bytes_ == size) return data ? offset : size;
  // In growing steps, so that the cost follows the distance and not the file's size.
  for (uint64_t step = 64 * kKiB; offset < size; offset += step, step *= 2) {
    uint64_t found = kNoEnd;
    CFS_RETURN_IF_ERROR(ForEachPiece(offset, std::min(size, offset + step), nullptr,
                                     [&](uint64_t begin, uint64_t, const Piece& piece) {
                                       if ((piece.holds != Holds::kHole) == data) {
                                         found = std::min(found, begin);
                                       }
                                       return Ok();
                                     }));
    if (found != kNoEnd) return found;
  }
  return size;
}

StatusOr<uint64_t> FileContent::CountData(uint64_t begin, uint64_t end) {
  end = std::min<uint64_t>(end, size_);
  if (begin >= end) return 0;
  if (data_bytes_ == size_) return end - begin;
  if (begin == 0 && end == size_) return data_bytes_.load();
  uint64_t bytes = 0;
  CFS_RETURN_IF_ERROR(
      ForEachPiece(begin, end, nullptr, [&](uint64_t from, uint64_t to, const Piece& piece) {
        if (piece.holds != Holds::kHole) bytes += to - from;
        return Ok();
      }));
  return bytes;
}

StatusOr<std::vector<Extent>> FileContent::ShareExtents(uint64_t begin, uint64_t& end) {
  constexpr size_t kEnoughExtents = 16'384;
  CFS_RETURN_IF_ERROR(SealAll());
  std::vector<Extent> extents;
  const Status status =
      ForEachPiece(begin, end, nullptr, [&](uint64_t from, uint64_t to, const Piece& piece) {
        if (piece.holds == Holds::kUnit) extents.push_back({from, to, piece.slice});
        return extents.size() < kEnoughExtents ? Ok() : absl::CancelledError();
      });
  if (absl::IsCancelled(status)) {
    end = extents.back().end;
  } else {
    CFS_RETURN_IF_ERROR(status);
  }
  return extents;
}

}  // namespace cipherfs
