#include "vault/content/prefetcher.h"

#include <algorithm>

#include "vault/content/file_content.h"

namespace cipherfs {
namespace {

// The kernel's read-ahead requests can arrive this far out of order.
constexpr uint64_t kSlackBytes = Prefetcher::kChunkBytes;
// A shorter run may be one random read, which the kernel has split and rounded up.
constexpr uint64_t kMinRunBytes = kMiB;

uint64_t ChunkStart(uint64_t offset) { return offset - (offset % Prefetcher::kChunkBytes); }

}  // namespace

std::optional<SharedBytes> Prefetcher::Read(ReadWindow& window, uint64_t offset, size_t size,
                                            uint64_t file_size) {
  if (file_size <= kMinRunBytes) return std::nullopt;
  size = std::min<uint64_t>(size, ChunkStart(offset) + kChunkBytes - offset);
  size_t queued = 0;
  {
    const MutexLock lock(mutex_);
    was_read_ = true;
    queued = Advance(window, offset, offset + size, file_size);
  }
  for (; queued > 0; --queued) {
    store_.workers().Submit([this, file = file_.shared_from_this()] {
      const MutexLock lock(mutex_);
      LoadNext(0);
    });
  }

  const MutexLock lock(mutex_);
  const auto found = chunks_.find(ChunkStart(offset));
  if (found == chunks_.end()) return std::nullopt;
  const std::shared_ptr<Chunk> chunk = found->second;
  while (chunk->state != Chunk::State::kDone) {
    // The reader joins the fetch by itself, and so can be interrupted.
    if (chunk->state == Chunk::State::kFetching) return std::nullopt;
    // Rather than wait for a worker, do the work.
    if (!LoadNext(chunk->offset)) loaded_.Wait(mutex_);
  }
  if (offset >= chunk->offset + chunk->size) return std::nullopt;
  const std::string_view loaded(chunk->buffer.data(), chunk->size);
  return SharedBytes{.bytes = loaded.substr(offset - chunk->offset, size), .owner = chunk};
}

size_t Prefetcher::Advance(ReadWindow& window, uint64_t offset, uint64_t end, uint64_t file_size) {
  if (offset + kSlackBytes < window.run_end || offset > window.run_end + kSlackBytes) {
    DropLocked(window.run_begin, window.scheduled_end);
    window = {.run_begin = offset, .run_end = offset};
  }
  window.run_end = std::max(window.run_end, end);
  const uint64_t run = window.run_end - window.run_begin;
  if (run < kMinRunBytes) return 0;
  DropLocked(std::max(window.run_begin, offset - std::min(offset, 4 * kSlackBytes)),
             ChunkStart(offset - std::min(offset, kSlackBytes)));

  const uint64_t next = RoundUp(window.run_end, kChunkBytes);
  if (window.scheduled_end < next || !chunks_.contains(next)) window.scheduled_end = next;
  const uint64_t target =
      std::min(file_size, window.run_end + std::min<uint64_t>(run, max_window_bytes_));
  size_t queued = 0;
  for (; window.scheduled_end < target; window.scheduled_end += kChunkBytes) {
    if (chunks_.contains(window.scheduled_end)) continue;
    auto buffer = store_.memory().TryTake(kChunkBytes, MemoryBudget::Use::kPrefetch);
    if (!buffer) break;
    chunks_.emplace(window.scheduled_end,
                    std::make_shared<Chunk>(
                        Chunk{.buffer = *std::move(buffer), .offset = window.scheduled_end}));
    ++queued;
  }
  return queued;
}

bool Prefetcher::LoadNext(uint64_t offset) {
  const auto next = std::find_if(chunks_.lower_bound(offset), chunks_.end(), [](const auto& slot) {
    return slot.second->state == Chunk::State::kQueued;
  });
  if (next == chunks_.end()) return false;
  const std::shared_ptr<Chunk> chunk = next->second;
  chunk->state = Chunk::State::kLoading;
  mutex_.Unlock();
  const StatusOr<size_t> size =
      file_.Read(chunk->offset, {chunk->buffer.data(), kChunkBytes}, IfAbsent::kFail);
  mutex_.Lock();
  const bool is_absent = FailureOf(size.status()) == Failure::kUnreachable;
  chunk->size = size.value_or(0);
  chunk->state = is_absent ? Chunk::State::kFetching : Chunk::State::kDone;
  loaded_.NotifyAll();
  if (is_absent) {
    max_window_bytes_ = kMaxWindowBytes;
    mutex_.Unlock();
    store_.fetchers().Submit(
        [this, file = file_.shared_from_this(), wanted = std::weak_ptr(chunk)] {
          if (const std::shared_ptr<Chunk> still_wanted = wanted.lock()) Fetch(*still_wanted);
        });
    mutex_.Lock();
  }
  return true;
}

void Prefetcher::Fetch(Chunk& chunk) {
  const size_t size = file_.Read(chunk.offset, {chunk.buffer.data(), kChunkBytes}).value_or(0);
  const MutexLock lock(mutex_);
  chunk.size = size;
  chunk.state = Chunk::State::kDone;
}

bool Prefetcher::DropLocked(uint64_t begin, uint64_t end) {
  bool dropped = false;
  for (auto at = chunks_.lower_bound(ChunkStart(begin));
       begin < end && at != chunks_.end() && at->first < end; at = chunks_.erase(at)) {
    if (at->second->state == Chunk::State::kQueued) at->second->state = Chunk::State::kDone;
    dropped = true;
  }
  return dropped;
}

bool Prefetcher::Drop(uint64_t begin, uint64_t end) {
  const MutexLock lock(mutex_);
  return DropLocked(begin, end);
}

void Prefetcher::Release(const ReadWindow& window) {
  const MutexLock lock(mutex_);
  DropLocked(window.run_begin, window.scheduled_end);
}

bool Prefetcher::DropIfIdle() {
  const MutexLock lock(mutex_);
  if (!std::exchange(was_read_, false)) DropLocked(0, kNoEnd);
  return !chunks_.empty();
}

}  // namespace cipherfs
