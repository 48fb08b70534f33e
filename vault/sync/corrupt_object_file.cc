#include "vault/sync/corrupt_object_file.h"

#include "storage/crypto/sha256.h"
#include "vault/layout.h"
#include "vault/tree/packs.h"

namespace cipherfs {

CorruptObjectFile::CorruptObjectFile(const AnchoredDirectory& directory, const StoreUrl& store,
                                     Holdings& holdings)
    : directory_(directory),
      name_(std::string(layout::kCorruptObjectsPrefix) +
            Sha256::Of(store.ToText()).Hex().substr(0, 16)),
      holdings_(holdings) {
  constexpr size_t kMaxListBytes = 64 * kMiB;
  const std::string digests = directory_.ReadFile(name_, kMaxListBytes).value_or("");
  const MutexLock lock(mutex_);
  saved_.insert_range(SplitDigests(digests));
  for (const Digest& object : saved_) holdings.MarkCorrupt(object);
}

Status CorruptObjectFile::Save() {
  const MutexLock lock(mutex_);
  std::set<Digest> corrupt = holdings_.GetCorrupt();
  if (corrupt == saved_) return Ok();
  std::string digests;
  for (const Digest& object : corrupt) digests.append(object.view());
  CFS_RETURN_IF_ERROR(digests.empty() ? directory_.Remove(name_)
                                      : directory_.ReplaceFile(name_, digests));
  saved_ = std::move(corrupt);
  return Ok();
}

}  // namespace cipherfs
