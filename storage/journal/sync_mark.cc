#include "storage/journal/sync_mark.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "storage/crypto/aead.h"
#include "storage/crypto/kdf.h"

namespace cipherfs {
namespace {

constexpr std::string_view kSyncMarkName = "journal.synced";
constexpr uint64_t kSyncMarkSlotCount = 2;
constexpr uint64_t kSyncMarkSlotSpacing = 4 * kKiB;
constexpr size_t kSyncMarkPositionBytes = 2 * sizeof(uint64_t);

// Each position has a key of its own, so the nonce is constant.
Aead MakeSyncMarkAead(const SecretKey& key, std::string_view position) {
  return Aead(DeriveKey(key, position, "cipherfs journal sync mark"));
}

}  // namespace

JournalPosition JournalSyncMark::Read(const AnchoredDirectory& directory, const SecretKey& key) {
  const StatusOr<File> file = directory.OpenFile(kSyncMarkName);
  JournalPosition newest;
  std::string slot(kSyncMarkPositionBytes + Aead::kTagBytes, '\0');
  for (uint64_t index = 0; file.ok() && index < kSyncMarkSlotCount; ++index) {
    if (file->ReadAt(index * kSyncMarkSlotSpacing, slot).value_or(0) != slot.size()) continue;
    const std::string_view bytes = slot;
    if (MakeSyncMarkAead(key, bytes.substr(0, kSyncMarkPositionBytes))
            .Open({}, {}, bytes.substr(kSyncMarkPositionBytes), &slot[kSyncMarkPositionBytes])) {
      newest = std::max(newest, {LoadBigEndian<uint64_t>(slot.data()),
                                 LoadBigEndian<uint64_t>(&slot[sizeof(uint64_t)])});
    }
  }
  return newest;
}

Status JournalSyncMark::Advance(JournalPosition synced) {
  const MutexLock lock(mutex_);
  if (synced <= stored_) return Ok();
  if (!file_) {
    directory_.Remove(kSyncMarkName).IgnoreError();
    CFS_ASSIGN_OR_RETURN(File created, directory_.CreateFile(kSyncMarkName));
    CFS_RETURN_IF_ERROR(directory_.Sync());
    file_ = std::move(created);
  }
  std::string slot;
  AppendBigEndian(synced.file, slot);
  AppendBigEndian(synced.length, slot);
  Aead aead = MakeSyncMarkAead(key_, slot);
  slot.resize(kSyncMarkPositionBytes + Aead::kTagBytes);
  aead.Seal({}, {}, {}, &slot[kSyncMarkPositionBytes]);
  CFS_RETURN_IF_ERROR(file_->WriteAt(next_slot_ * kSyncMarkSlotSpacing, slot));
  CFS_RETURN_IF_ERROR(file_->SyncData());
  next_slot_ = (next_slot_ + 1) % kSyncMarkSlotCount;
  stored_ = synced;
  return Ok();
}

void JournalSyncMark::DiscardBefore(uint64_t file_number) {
  const MutexLock lock(mutex_);
  if (stored_.file >= file_number) return;
  const bool exists = file_ || stored_.length > 0;
  file_.reset();
  // One that stays names a file that recovery does not read.
  if (exists) directory_.Remove(kSyncMarkName).IgnoreError();
  stored_ = {.file = file_number};
}

}  // namespace cipherfs
