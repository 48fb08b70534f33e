#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "storage/base/lru_cache.h"
#include "storage/base/mutex.h"
#include "storage/cas/leaf_name.h"
#include "storage/disk/file.h"

namespace cipherfs {

// What a Cas remembers: which leaves had the right hash, and descriptors for range reads.
// Thread-safe.
class LeafCache {
 public:
  LeafCache(size_t max_verified, size_t max_open) : verified_(max_verified), open_(max_open) {}

  // Whether the file now under `name` is the one that was verified. Forgets any other.
  bool IsVerified(const LeafName& name, const FileInfo& current);
  void AddVerified(const LeafName& name, const FileInfo& info);

  // Null if absent.
  std::shared_ptr<const File> FindOpen(const LeafName& name);
  // Take `generation` before opening the file, so that a leaf removed since is not admitted.
  void AddOpen(const LeafName& name, const FileInfo& info, std::shared_ptr<const File> file,
               uint64_t generation);
  uint64_t generation() const;

  void Forget(const LeafName& name);
  // How often something remembered was dropped for a reason other than room.
  uint64_t invalidations() const;

 private:
  struct OpenLeaf {
    FileInfo info;
    std::shared_ptr<const File> file;
  };

  void ForgetIfChanged(const LeafName& name, const FileInfo& current) CFS_REQUIRES(mutex_);
  void ForgetLocked(const LeafName& name) CFS_REQUIRES(mutex_);

  mutable Mutex mutex_;
  LruCache<LeafName, FileInfo> verified_ CFS_GUARDED_BY(mutex_);
  LruCache<LeafName, OpenLeaf> open_ CFS_GUARDED_BY(mutex_);
  uint64_t generation_ CFS_GUARDED_BY(mutex_) = 0;
  uint64_t invalidations_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
