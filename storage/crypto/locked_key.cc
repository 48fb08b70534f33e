#include "storage/crypto/locked_key.h"

#include <sys/mman.h>

#include <new>
#include <set>

#include "storage/base/mutex.h"

namespace cipherfs {
namespace {

// The kernel rounds this up to a page.
constexpr size_t kMappedBytes = sizeof(SecretKey);

struct LivePages {
  Mutex mutex;
  std::set<void*> addresses CFS_GUARDED_BY(mutex);
};

LivePages& Pages() {
  static auto* const pages = new LivePages;  // Outlives every static that holds a key.
  return *pages;
}

// Failure is tolerated: many containers allow no locked memory at all.
void TryToLock(void* page) { mlock(page, kMappedBytes); }

void* MapPage() {
  void* page =
      mmap(nullptr, kMappedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  madvise(page, kMappedBytes, MADV_DONTDUMP);
  TryToLock(page);
  LivePages& pages = Pages();
  const MutexLock lock(pages.mutex);
  pages.addresses.insert(page);
  return page;
}

void WipeAndUnmap(SecretKey* key) {
  void* page = key;
  std::destroy_at(key);
  LivePages& pages = Pages();
  const MutexLock lock(pages.mutex);
  pages.addresses.erase(page);
  munmap(page, kMappedBytes);
}

}  // namespace

LockedKey::LockedKey(const SecretKey& key) : key_(new (MapPage()) SecretKey(key), WipeAndUnmap) {}

void RelockKeysAfterFork() {
  LivePages& pages = Pages();
  const MutexLock lock(pages.mutex);
  for (void* page : pages.addresses) TryToLock(page);
}

}  // namespace cipherfs
