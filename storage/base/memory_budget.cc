#include "storage/base/memory_budget.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>
#include <utility>

namespace cipherfs {
namespace {

constexpr size_t kPageBytes = 4 * kKiB;
constexpr size_t kSmallestMappedBytes = 128 * kKiB;
// Enough to seal a unit even while shared packs, which are never refused, cannot be written.
constexpr size_t kSealingShareBytes = 41 * kMiB;

std::atomic<size_t> all_mapped_bytes = 0;

// A power of two and 1/128 more, so that a unit's plaintext and its frames fit the same buffers.
size_t CapacityFor(size_t bytes) {
  const size_t base = std::bit_ceil(std::max(bytes - (bytes / 129), kPageBytes));
  return base + (base / 128);
}

MutableBytes NewBlock(size_t capacity) {
  if (capacity < kSmallestMappedBytes) return {new char[capacity], capacity};
  void* block = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  madvise(block, capacity, MADV_HUGEPAGE);
  all_mapped_bytes += capacity;
  return {static_cast<char*>(block), capacity};
}

}  // namespace

Buffer::Buffer(Buffer&& other) noexcept
    : budget_(std::exchange(other.budget_, nullptr)), block_(std::exchange(other.block_, {})) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer taken(std::move(other));
  std::swap(budget_, taken.budget_);
  std::swap(block_, taken.block_);
  return *this;
}

Buffer::~Buffer() {
  if (budget_ != nullptr) {
    budget_->Return(block_);
  } else {
    delete[] block_.data();
  }
}

Buffer Buffer::AllocateUnbudgeted(size_t bytes) {
  Buffer buffer;
  buffer.block_ = {new char[bytes], bytes};
  return buffer;
}

size_t MemoryBudget::mapped_bytes() { return all_mapped_bytes; }

MemoryBudget::MemoryBudget(size_t limit_bytes)
    : limit_bytes_(std::max(limit_bytes, kMinimumBytes)) {}

MemoryBudget::~MemoryBudget() { Trim(); }

size_t MemoryBudget::LimitFor(Use use) const {
  return use == Use::kPrefetch ? limit_bytes_ / 2 : limit_bytes_ - kSealingShareBytes;
}

std::optional<Buffer> MemoryBudget::TryTake(size_t bytes, Use use) {
  const size_t capacity = CapacityFor(bytes);
  const MutexLock lock(mutex_);
  if (taken_bytes_ + capacity > LimitFor(use)) return std::nullopt;
  return Allocate(capacity);
}

Buffer MemoryBudget::TakeForSealing(size_t bytes) {
  const size_t capacity = CapacityFor(bytes);
  const MutexLock lock(mutex_);
  while (taken_bytes_ + capacity > limit_bytes_) returned_.Wait(mutex_);
  return Allocate(capacity);
}

Buffer MemoryBudget::TakeRegardless(size_t bytes) {
  const MutexLock lock(mutex_);
  return Allocate(CapacityFor(bytes));
}

uint64_t MemoryBudget::generation() {
  const MutexLock lock(mutex_);
  return generation_;
}

void MemoryBudget::WaitPast(uint64_t generation) {
  const MutexLock lock(mutex_);
  while (generation_ == generation) returned_.Wait(mutex_);
}

void MemoryBudget::WakeWaiters() {
  const MutexLock lock(mutex_);
  ++generation_;
  returned_.NotifyAll();
}

void MemoryBudget::Trim() {
  const MutexLock lock(mutex_);
  TrimTo(0);
}

size_t MemoryBudget::taken_bytes() {
  const MutexLock lock(mutex_);
  return taken_bytes_;
}

Buffer MemoryBudget::Allocate(size_t capacity) {
  taken_bytes_ += capacity;
  if (capacity >= kSmallestMappedBytes) {
    const auto spare = std::find_if(spares_.rbegin(), spares_.rend(),
                                    [&](MutableBytes block) { return block.size() == capacity; });
    if (spare != spares_.rend()) {
      const MutableBytes block = *spare;
      spares_.erase(std::next(spare).base());
      spare_bytes_ -= capacity;
      return {*this, block};
    }
  }
  TrimTo(limit_bytes_ - std::min(taken_bytes_, limit_bytes_));
  return {*this, NewBlock(capacity)};
}

void MemoryBudget::TrimTo(size_t spare_bytes) {
  auto kept = spares_.begin();
  for (; spare_bytes_ > spare_bytes; ++kept) {
    munmap(kept->data(), kept->size());
    all_mapped_bytes -= kept->size();
    spare_bytes_ -= kept->size();
  }
  spares_.erase(spares_.begin(), kept);
}

void MemoryBudget::Return(MutableBytes block) {
  const MutexLock lock(mutex_);
  taken_bytes_ -= block.size();
  if (block.size() < kSmallestMappedBytes) {
    delete[] block.data();
  } else {
    spares_.push_back(block);
    spare_bytes_ += block.size();
  }
  ++generation_;
  returned_.NotifyAll();
}

}  // namespace cipherfs
