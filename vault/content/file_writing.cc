// FileContent's writing half.

#include <algorithm>
#include <cerrno>
#include <utility>

#include "vault/content/extents.pb.h"
#include "vault/content/file_content.h"
#include "vault/types.h"

namespace cipherfs {
namespace {

// Once all files together have this many sealed changes, some 10 MiB, each file with more than a
// few folds them into its map.
constexpr size_t kMaxSealedChanges = 65'536;
constexpr size_t kFewChanges = 256;
constexpr size_t kMaxTailExtents = 12;
// The drafts of one buffer may exceed its size by this much, as a log's last page is rewritten.
constexpr size_t kMaxRedraftedBytes = kMiB;

std::string Encode(const ExtentChanges& changes) {
  MapPage page;
  changes.ForEach([&](uint64_t begin, uint64_t end, const UnitSlice& slice) {
    page.extents.push_back({begin, end, slice});
  });
  return page.Encode();
}

}  // namespace

Status FileContent::Write(uint64_t offset, std::string_view bytes) {
  if (offset > kMaxFileBytes || bytes.size() > kMaxFileBytes - offset) return PosixError(EFBIG);
  while (!bytes.empty()) {
    CFS_RETURN_IF_ERROR(CatchUp());
    const std::string_view part = bytes.substr(0, kMaxUnitBytes - (offset % kMaxUnitBytes));
    const uint64_t end = offset + part.size();
    CFS_ASSIGN_OR_RETURN(const uint64_t overwritten, CountData(offset, end));
    CFS_ASSIGN_OR_RETURN(const bool is_unit_complete, WriteWithinUnit(offset, part));
    size_ = std::max<uint64_t>(size_, end);
    data_bytes_ += part.size() - overwritten;
    prefetcher_.Drop(offset, end);
    if (is_unit_complete) {
      const MutexLock lock(mutex_);
      MarkStateIfNoOpenBuffer();
    }
    offset = end;
    bytes.remove_prefix(part.size());
  }
  return Ok();
}

StatusOr<bool> FileContent::WriteWithinUnit(uint64_t offset, std::string_view bytes) {
  Buffer larger;
  bool must_seal = false;
  for (bool written = false; !written;) {
    must_seal = false;
    size_t wanted = 0;
    {
      const MutexLock lock(mutex_);
      if (larger.capacity() > open_.capacity()) open_.MoveInto(std::exchange(larger, {}));
      const size_t growth = open_.GrowthFor(offset, bytes.size());
      const size_t needed = open_.used() + growth;
      if (needed > kMaxUnitBytes) {
        must_seal = true;
      } else if (needed > open_.capacity()) {
        // A stream gets a whole unit's buffer at once; anything else grows fourfold.
        wanted = last_buffer_was_full_ ? kMaxUnitBytes
                                       : std::clamp(4 * open_.used(), needed, kMaxUnitBytes);
      } else {
        open_.Write(offset, bytes);
        store_.dirty_bytes_ += growth;
        must_seal = open_.is_complete(last_buffer_end_);
        written = true;
      }
    }
    if (must_seal) SealInBackground();
    if (wanted > 0) {
      larger = {};
      CFS_ASSIGN_OR_RETURN(larger, store_.TakeDirtyBuffer(wanted));
    }
  }
  return must_seal;
}

Status FileContent::Resize(uint64_t size) {
  if (size > kMaxFileBytes) return PosixError(EFBIG);
  if (size < size_) CFS_RETURN_IF_ERROR(Overlay(size, kNoEnd, {}));
  size_ = size;
  // Also what was loaded between the two steps, with the old size.
  prefetcher_.Drop(size, kNoEnd);
  return Ok();
}

Status FileContent::Replace(uint64_t begin, uint64_t end, const std::vector<Extent>& extents) {
  if (end > kMaxFileBytes) return PosixError(EFBIG);
  CFS_RETURN_IF_ERROR(Overlay(begin, end, extents));
  size_ = std::max<uint64_t>(size_, end);
  return Ok();
}

Status FileContent::Overlay(uint64_t begin, uint64_t end, const std::vector<Extent>& extents) {
  CFS_RETURN_IF_ERROR(CatchUp());
  CFS_ASSIGN_OR_RETURN(const uint64_t replaced, CountData(begin, end));
  ExtentChanges changes;
  changes.Assign(begin, end, {});
  uint64_t added = 0;
  for (const Extent& extent : extents) {
    store_.units().pins().Pin(*extent.slice.unit);
    changes.Assign(extent.begin, extent.end, extent.slice);
    added += extent.end - extent.begin;
  }
  // Buffers being sealed lie above the changes, and memory pressure can start one at any time.
  for (bool done = false; !done;) {
    CFS_RETURN_IF_ERROR(FinishSealing());
    const MutexLock lock(mutex_);
    if (!sealing_.empty()) continue;
    open_.Erase(begin, end);
    AddChanges(changes);
    done = true;
  }
  data_bytes_ += added - replaced;
  prefetcher_.Drop(begin, end);
  return Ok();
}

void FileContent::AddChanges(const ExtentChanges& changes) {
  const size_t before = changes_.size();
  changes_.AssignAll(changes);
  store_.sealed_changes_ += changes_.size() - before;
  if (undrafted_) undrafted_->AssignAll(changes);
  sealed_state_.reset();
}

std::shared_ptr<FileContent::Sealing> FileContent::CloseBuffer() {
  const MutexLock lock(mutex_);
  if (open_.capacity() == 0) return nullptr;
  last_buffer_was_full_ = open_.used() == kMaxUnitBytes;
  last_buffer_end_ = open_.end_offset();
  return sealing_.emplace_back(std::make_shared<Sealing>(Sealing{std::exchange(open_, {})}));
}

void FileContent::SealInBackground() {
  if (auto sealing = CloseBuffer()) {
    store_.workers().Submit(
        [self = shared_from_this(), sealing = std::move(sealing)] { self->Seal(*sealing); });
  }
}

void FileContent::Seal(Sealing& sealing) {
  const UnitPins::Carrier carrier(store_.units().pins());
  StatusOr<ExtentChanges> result = sealing.buffer.Seal(store_.units());
  {
    const MutexLock lock(mutex_);
    sealing.result = std::move(result);
    while (!sealing_.empty() && sealing_.front()->result && sealing_.front()->result->ok()) {
      AddChanges(**sealing_.front()->result);
      sealed_state_ = sealing_.front()->state_after;
      store_.dirty_bytes_ -= sealing_.front()->buffer.used();
      sealing_.erase(sealing_.begin());
    }
    sealed_.NotifyAll();
  }
  // A failure returns no memory, but those who wait for some must learn of it.
  store_.memory().WakeWaiters();
}

Status FileContent::FinishSealing() {
  std::shared_ptr<Sealing> retried;
  while (true) {
    {
      const MutexLock lock(mutex_);
      while (!sealing_.empty() && !sealing_.front()->result) sealed_.Wait(mutex_);
      if (sealing_.empty()) return Ok();
      if (sealing_.front() == retried) return retried->result->status();
      retried = sealing_.front();
      retried->result.reset();
    }
    Seal(*retried);
  }
}

Status FileContent::SealAll() {
  if (const auto sealing = CloseBuffer()) Seal(*sealing);
  return FinishSealing();
}

Status FileContent::CatchUp() {
  bool must_fold = false;
  {
    const MutexLock lock(mutex_);
    must_fold = changes_.size() > kFewChanges && store_.sealed_changes_ > kMaxSealedChanges;
    if (!must_fold && (sealing_.empty() || !sealing_.front()->result)) return Ok();
  }
  return must_fold ? FoldChanges() : FinishSealing();
}

Status FileContent::FoldChanges() {
  // With nothing dirty, no other thread can change the layers.
  CFS_RETURN_IF_ERROR(SealAll());
  const UnitPins::Carrier carrier(store_.units().pins());
  std::shared_ptr<const MapPage> root;
  const ExtentChanges* changes = nullptr;
  {
    const MutexLock lock(mutex_);
    if (changes_.empty()) return Ok();
    root = root_;
    changes = &changes_;
  }
  CFS_ASSIGN_OR_RETURN(MapPage folded, store_.maps().Apply(*root, *changes));
  const MutexLock lock(mutex_);
  root_ = std::make_shared<const MapPage>(std::move(folded));
  store_.sealed_changes_ -= std::exchange(changes_, {}).size();
  undrafted_.reset();
  return Ok();
}

bool FileContent::ChangesAreAShortTail() {
  const MutexLock lock(mutex_);
  if (root_->is_leaf || changes_.empty() || changes_.size() > kMaxTailExtents) return false;
  return changes_.first_offset() >= root_->extents.back().end;
}

StatusOr<StoredContent> FileContent::Store() {
  CFS_RETURN_IF_ERROR(SealAll());
  if (!ChangesAreAShortTail()) CFS_RETURN_IF_ERROR(FoldChanges());
  const MutexLock lock(mutex_);
  undrafted_.reset();
  MarkSavedState();
  return StoredContent{size_, data_bytes_, root_->Encode(), Encode(changes_)};
}

StatusOr<ContentDraft> FileContent::TakeDraft() {
  CFS_RETURN_IF_ERROR(SealAll());
  const MutexLock lock(mutex_);
  MarkSavedState();
  return TakeDraftOfChanges(size_, data_bytes_);
}

StatusOr<ContentDraft> FileContent::TakeBufferedDraft() {
  CFS_RETURN_IF_ERROR(FinishSealing());
  {
    const MutexLock lock(mutex_);
    if (sealing_.empty() && sealed_state_ &&
        open_.drafted_bytes() <= open_.used() + kMaxRedraftedBytes) {
      sealed_state_->time = MarkedState::kObsolete;
      ContentDraft draft = TakeDraftOfChanges(sealed_state_->size, sealed_state_->data_bytes);
      if (draft.restarts) open_.ResetDrafts();
      const size_t previous_bytes = open_.drafted_bytes();
      pb::DraftChanges changes;
      pb::BufferDraft& buffer = *changes.mutable_buffer();
      buffer.set_size(size_);
      buffer.set_data_bytes(data_bytes_);
      buffer.set_continues(previous_bytes > 0);
      for (WrittenRange& range : open_.TakeUndraftedRanges()) {
        pb::BufferDraft::Range& added = *buffer.add_ranges();
        added.set_offset(range.offset);
        added.set_data(std::move(range.data));
      }
      changes.AppendToString(&draft.changes);
      chain_buffer_bytes_ += open_.drafted_bytes() - previous_bytes;
      return draft;
    }
  }
  return TakeDraft();
}

void FileContent::MarkSavedState() {
  sealed_state_ = MarkedState{size_, data_bytes_, MarkedState::kObsolete};
}

void FileContent::MarkStateIfNoOpenBuffer() {
  if (open_.capacity() > 0) return;
  (sealing_.empty() ? sealed_state_ : sealing_.back()->state_after) =
      MarkedState{size_, data_bytes_};
}

void FileContent::MarkUnitBoundary(int64_t time) {
  const MutexLock lock(mutex_);
  MarkStateIfNoOpenBuffer();
  const auto set_missing_time = [time](std::optional<MarkedState>& state) {
    if (state && !state->time) state->time = time;
  };
  set_missing_time(sealed_state_);
  for (const auto& sealing : sealing_) set_missing_time(sealing->state_after);
}

std::optional<FileContent::SealedDraft> FileContent::TakeSealedDraft(int64_t min_time) {
  const MutexLock lock(mutex_);
  if (!sealed_state_ || sealed_state_->time <= min_time) return std::nullopt;
  return SealedDraft{TakeDraftOfChanges(sealed_state_->size, sealed_state_->data_bytes),
                     sealed_state_->time.value_or(min_time)};
}

bool FileContent::IsSealingStateAfter(int64_t min_time) {
  const MutexLock lock(mutex_);
  return std::ranges::any_of(sealing_, [&](const auto& buffer) {
    return buffer->state_after && buffer->state_after->time > min_time;
  });
}

ContentDraft FileContent::TakeDraftOfChanges(uint64_t size, uint64_t data_bytes) {
  // The journal keeps a chain back to its last restart, which releases the bytes of sealed buffers.
  if (chain_buffer_bytes_ >= kMaxUnitBytes / 2 && open_.drafted_bytes() == 0) undrafted_.reset();
  ContentDraft draft{.content = {.size = size, .data_bytes = data_bytes}, .restarts = !undrafted_};
  if (draft.restarts) {
    chain_buffer_bytes_ = 0;
    draft.content.map = root_->Encode();
    drafted_.roots.push_back(root_);
  }
  const ExtentChanges& changes = undrafted_ ? *undrafted_ : changes_;
  draft.changes = Encode(changes);
  drafted_.Add(changes);
  undrafted_.emplace();
  return draft;
}

Status FileContent::ApplyDraft(const ContentDraft& draft) {
  CFS_ASSIGN_OR_RETURN(const MapPage page, MapPage::Decode(draft.changes));
  size_ = draft.content.size;
  data_bytes_ = draft.content.data_bytes;
  ExtentChanges changes;
  for (const Extent& extent : page.extents) changes.Assign(extent.begin, extent.end, extent.slice);
  store_.Pin(page);
  const MutexLock lock(mutex_);
  AddChanges(changes);
  drafted_.roots = {root_};
  drafted_.Add(changes);
  return RestoreBuffer(draft.changes);
}

Status FileContent::RestoreBuffer(std::string_view changes) {
  pb::DraftChanges parsed;
  if (!parsed.ParseFromArray(changes.data(), static_cast<int>(changes.size())))
    return Damage("cannot parse a draft's changes");
  const pb::BufferDraft& draft = parsed.buffer();
  if (!draft.continues()) store_.dirty_bytes_ -= std::exchange(open_, {}).used();
  if (!parsed.has_buffer()) return Ok();
  for (const pb::BufferDraft::Range& range : draft.ranges()) {
    const uint64_t offset = range.offset();
    const std::string& data = range.data();
    if (draft.size() > kMaxFileBytes || offset > draft.size() ||
        data.size() > draft.size() - offset)
      return Damage("a journaled range is outside its file");
    const size_t growth = open_.GrowthFor(offset, data.size());
    const size_t required_bytes = open_.used() + growth;
    if (required_bytes > kMaxUnitBytes) return Damage("a journaled buffer exceeds the unit size");
    // Waiting for the budget could need a seal, and a vault must open on a full disk.
    if (required_bytes > open_.capacity()) {
      open_.MoveInto(
          Buffer::AllocateUnbudgeted(std::clamp(2 * open_.used(), required_bytes, kMaxUnitBytes)));
    }
    open_.Write(offset, data);
    store_.dirty_bytes_ += growth;
  }
  size_ = draft.size();
  data_bytes_ = draft.data_bytes();
  return Ok();
}

void FileContent::ForgetDrafts() {
  const MutexLock lock(mutex_);
  drafted_ = {};
  undrafted_.reset();
}

void FileContent::Holdings::Add(const ExtentChanges& changes) {
  changes.ForEach([&](uint64_t, uint64_t, const UnitSlice& slice) {
    if (slice.unit && (units.empty() || units.back() != TagOf(*slice.unit))) {
      units.push_back(TagOf(*slice.unit));
    }
  });
}

FileContent::Holdings FileContent::holdings() {
  const MutexLock lock(mutex_);
  Holdings all = drafted_;
  all.roots.push_back(root_);
  all.Add(changes_);
  for (const auto& sealing : sealing_) {
    if (sealing->result && sealing->result->ok()) all.Add(**sealing->result);
  }
  return all;
}

FileContent::Backlog FileContent::backlog() {
  const MutexLock lock(mutex_);
  Backlog backlog{.open_bytes = open_.capacity()};
  for (const auto& sealing : sealing_) {
    if (sealing->result) {
      backlog.failure.Update(sealing->result->status());
    } else {
      backlog.is_sealing = true;
    }
  }
  return backlog;
}

}  // namespace cipherfs
