#include "vault/content/content_store.h"

#include "vault/content/file_content.h"

namespace cipherfs {

StatusOr<Buffer> ContentStore::TakeDirtyBuffer(size_t bytes) {
  while (true) {
    const uint64_t generation = memory_.generation();
    if (auto buffer = memory_.TryTake(bytes, MemoryBudget::Use::kDirty)) return *std::move(buffer);
    CFS_RETURN_IF_ERROR(RelievePressure());
    memory_.WaitPast(generation);
  }
}

Status ContentStore::RelievePressure() {
  std::shared_ptr<FileContent> largest;
  size_t largest_bytes = 0;
  bool memory_is_coming = false;
  Status failure;
  for (const auto& file : Files()) {
    const FileContent::Backlog backlog = file->backlog();
    memory_is_coming |= file->prefetcher().Drop(0, kNoEnd) || backlog.is_sealing;
    failure.Update(backlog.failure);
    if (backlog.failure.ok() && backlog.open_bytes > largest_bytes) {
      largest = file;
      largest_bytes = backlog.open_bytes;
    }
  }
  if (memory_is_coming) return Ok();
  if (!largest) return failure;
  largest->SealInBackground();
  return Ok();
}

bool ContentStore::DropIdlePrefetch() {
  bool any_left = false;
  for (const auto& file : Files()) any_left |= file->prefetcher().DropIfIdle();
  return any_left;
}

void ContentStore::Pin(const MapPage& page) {
  for (const Extent& extent : page.extents) {
    if (!page.is_leaf) {
      units_.pins().PinPage(*extent.slice.unit);
    } else if (extent.slice.unit) {
      units_.pins().Pin(*extent.slice.unit);
    }
  }
}

Status ContentStore::Pin(const StoredContent& content) {
  for (const std::string* bytes : {&content.map, &content.tail}) {
    CFS_ASSIGN_OR_RETURN(const MapPage page, MapPage::Decode(*bytes));
    Pin(page);
  }
  return Ok();
}

void ContentStore::Register(const std::shared_ptr<FileContent>& file) {
  const MutexLock lock(mutex_);
  files_.emplace(file.get(), file);
}

void ContentStore::Unregister(const FileContent* file) {
  const MutexLock lock(mutex_);
  files_.erase(file);
}

std::vector<std::shared_ptr<FileContent>> ContentStore::Files() {
  std::vector<std::shared_ptr<FileContent>> files;
  const MutexLock lock(mutex_);
  for (const auto& [address, weak] : files_) {
    if (auto file = weak.lock()) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace cipherfs
