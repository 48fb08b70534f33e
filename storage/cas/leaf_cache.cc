#include "storage/cas/leaf_cache.h"

#include <utility>

namespace cipherfs {

bool LeafCache::IsVerified(const LeafName& name, const FileInfo& current) {
  const MutexLock lock(mutex_);
  ForgetIfChanged(name, current);
  return verified_.Find(name) != nullptr;
}

void LeafCache::AddVerified(const LeafName& name, const FileInfo& info) {
  const MutexLock lock(mutex_);
  ForgetIfChanged(name, info);
  verified_.Insert(name, std::make_shared<FileInfo>(info));
}

std::shared_ptr<const File> LeafCache::FindOpen(const LeafName& name) {
  const MutexLock lock(mutex_);
  const auto leaf = open_.Find(name);
  return leaf == nullptr ? nullptr : leaf->file;
}

void LeafCache::AddOpen(const LeafName& name, const FileInfo& info,
                        std::shared_ptr<const File> file, uint64_t generation) {
  const MutexLock lock(mutex_);
  if (generation != generation_) return;
  ForgetIfChanged(name, info);
  open_.Insert(name, std::make_shared<OpenLeaf>(OpenLeaf{info, std::move(file)}));
}

uint64_t LeafCache::generation() const {
  const MutexLock lock(mutex_);
  return generation_;
}

void LeafCache::Forget(const LeafName& name) {
  const MutexLock lock(mutex_);
  ForgetLocked(name);
}

uint64_t LeafCache::invalidations() const {
  const MutexLock lock(mutex_);
  return invalidations_;
}

void LeafCache::ForgetIfChanged(const LeafName& name, const FileInfo& current) {
  const auto verified = verified_.Find(name);
  const auto open = open_.Find(name);
  if ((verified != nullptr && *verified != current) || (open != nullptr && open->info != current)) {
    ForgetLocked(name);
  }
}

void LeafCache::ForgetLocked(const LeafName& name) {
  ++generation_;
  const bool was_verified = verified_.Erase(name);
  const bool was_open = open_.Erase(name);
  if (was_verified || was_open) ++invalidations_;
}

}  // namespace cipherfs
