#include "vault/file_handle.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "storage/base/log.h"
#include "vault/engine.h"
#include "vault/sync/reference_guard.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/nodes.h"

namespace cipherfs {

FileHandle::FileHandle(Engine& engine, std::shared_ptr<OpenFile> file, const OpenOptions& options)
    : engine_(engine),
      file_(std::move(file)),
      options_(options),
      window_(std::make_unique<ReadWindow>()) {}

FileHandle::~FileHandle() {
  if (const Status status = Close(); !status.ok()) LogWarning(MessageOf(status));
}

Status FileHandle::Close() {
  if (!file_) return Ok();
  const std::shared_ptr<OpenFile> file = std::move(file_);
  file->content().prefetcher().Release(*window_);
  return engine_.files().Release(file, options_.write);
}

uint64_t FileHandle::size() const { return file_->content().size(); }

StatusOr<SharedBytes> FileHandle::View(uint64_t offset, MutableBytes scratch) {
  FileContent& content = file_->content();
  const uint64_t size = content.size();
  if (offset >= size || scratch.empty()) return SharedBytes();
  const uint64_t chunk_left = Prefetcher::kChunkBytes - (offset % Prefetcher::kChunkBytes);
  scratch = scratch.first(std::min({uint64_t{scratch.size()}, size - offset, chunk_left}));
  if (auto prefetched = content.prefetcher().Read(*window_, offset, scratch.size(), size)) {
    engine_.ticker().Arm();
    return *std::move(prefetched);
  }
  const StatusOr<size_t> read = content.Read(offset, scratch);
  if (!read.ok()) return engine_.Report(file_->node(), read.status());
  return SharedBytes{.bytes = {scratch.data(), *read}};
}

StatusOr<size_t> FileHandle::Read(uint64_t offset, MutableBytes out) {
  size_t done = 0;
  while (true) {
    CFS_ASSIGN_OR_RETURN(const SharedBytes view, View(offset + done, out.subspan(done)));
    if (view.bytes.empty()) return done;
    if (view.owner) view.bytes.copy(&out[done], view.bytes.size());
    done += view.bytes.size();
  }
}

StatusOr<size_t> FileHandle::ReadIfHeld(uint64_t offset, MutableBytes out) {
  return file_->content().Read(offset, out, IfAbsent::kFail);
}

StatusOr<uint64_t> FileHandle::Seek(uint64_t offset, bool data) {
  if (offset >= size()) return PosixError(ENXIO);
  CFS_ASSIGN_OR_RETURN(const uint64_t found, file_->content().Seek(offset, data));
  if (data && found >= size()) return PosixError(ENXIO);
  return found;
}

template <class Function>
Status FileHandle::Change(uint64_t disk_bytes, Function change) {
  if (!options_.write) return PosixError(EBADF);
  CFS_RETURN_IF_ERROR(engine_.Admit(disk_bytes));
  if (!may_reference_content_) {
    if (size() > 0) CFS_RETURN_IF_ERROR(PrepareReference(engine_, file_->node()));
    may_reference_content_ = true;
  }
  const Status status = file_->Change(!options_.caller_sets_times, change);
  engine_.ticker().Arm();
  return engine_.Report(file_->node(), status);
}

Status FileHandle::Write(uint64_t offset, std::string_view bytes) {
  const auto write_part = [this](uint64_t part_offset, std::string_view part) {
    if (part.empty()) return Ok();
    return Change(part.size(),
                  [&](FileContent& content) { return content.Write(part_offset, part); });
  };
  const uint64_t bytes_to_boundary = kMaxUnitBytes - (offset % kMaxUnitBytes);
  if (bytes.size() < bytes_to_boundary || !file_->NoteUnitBoundary())
    return write_part(offset, bytes);
  CFS_RETURN_IF_ERROR(write_part(offset, bytes.substr(0, bytes_to_boundary)));
  file_->SaveVersion().IgnoreError();  // The file stays changed, so the timer tries again.
  return write_part(offset + bytes_to_boundary, bytes.substr(bytes_to_boundary));
}

Status FileHandle::Resize(uint64_t size) {
  if (size == this->size() && options_.write && options_.caller_sets_times) return Ok();
  if (size == 0) may_reference_content_ = true;
  return Change(0, [&](FileContent& content) { return content.Resize(size); });
}

Status FileHandle::Allocate(uint64_t offset, uint64_t length, bool zero, bool keep_size) {
  if (offset > kMaxFileBytes || length > kMaxFileBytes - offset) return PosixError(EFBIG);
  const uint64_t end = offset + length;
  if (!zero) {
    // Programs allocate to learn early that a file will not fit.
    CFS_ASSIGN_OR_RETURN(const DiskSpace space, engine_.space().Space());
    const uint64_t held = std::min(length, file_->content().data_bytes());
    if (space.total_bytes > 0 && length - held > space.available_bytes) return PosixError(ENOSPC);
    if (keep_size || end <= size()) return Ok();
  }
  return Change(0, [&](FileContent& content) -> Status {
    if (zero && offset < content.size()) {
      CFS_RETURN_IF_ERROR(content.Replace(offset, std::min(end, content.size()), {}));
    }
    return keep_size || end <= content.size() ? Ok() : content.Resize(end);
  });
}

StatusOr<uint64_t> FileHandle::CopyFrom(FileHandle& source, uint64_t source_offset, uint64_t offset,
                                        uint64_t length) {
  if (&source.engine_ != &engine_) return PosixError(EXDEV);
  if (offset > kMaxFileBytes) return PosixError(EFBIG);
  const UnitPins::Carrier carrier(engine_.contents().units().pins());
  std::vector<Extent> extents;
  uint64_t end = source_offset;
  CFS_RETURN_IF_ERROR(source.file_->Exclusively([&](FileContent& content) -> Status {
    if (source_offset >= content.size()) return Ok();
    end += std::min(length, content.size() - source_offset);
    CFS_ASSIGN_OR_RETURN(extents, content.ShareExtents(source_offset, end));
    return Ok();
  }));
  length = end - source_offset;
  if (length == 0) return 0;
  CFS_RETURN_IF_ERROR(PrepareReference(engine_, extents));
  for (Extent& extent : extents) {
    extent.begin += offset - source_offset;
    extent.end += offset - source_offset;
  }
  CFS_RETURN_IF_ERROR(Change(extents.size() * sizeof(Unit), [&](FileContent& content) {
    return content.Replace(offset, offset + length, extents);
  }));
  return length;
}

StatusOr<Attributes> FileHandle::GetAttributes() {
  CFS_ASSIGN_OR_RETURN(Attributes attributes, engine_.ledger().Read([&](Tree& tree) {
    return AttributesOf(tree, file_->node());
  }));
  file_->Amend(attributes);
  return attributes;
}

Status FileHandle::SetAttributes(const AttributeChanges& changes) {
  return engine_.SetAttributes(file_->node(), file_.get(), changes);
}

Status FileHandle::CheckWritesStorable() {
  if (!file_->is_changed()) return Ok();
  CFS_RETURN_IF_ERROR(engine_.ledger().catalog().failure());
  return file_->content().backlog().failure;
}

Status FileHandle::Sync() {
  CFS_RETURN_IF_ERROR(engine_.space().WithReserve([&] { return file_->SaveDraft(); }));
  return engine_.Sync();
}

}  // namespace cipherfs
