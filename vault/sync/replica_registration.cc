#include "vault/sync/replica_registration.h"

#include <algorithm>
#include <string>

#include "vault/layout.h"
#include "vault/ledger/journal_identity.h"
#include "vault/tree/replicas.h"
#include "vault/tree/transaction.h"

namespace cipherfs {
namespace {

// id (8) | the marker's change time (8) | is confirmed (1). Absent until the first sync.
constexpr std::string_view kReplicaSetting = "replica";
constexpr size_t kReplicaSettingBytes = 17;
// In place of the change time, so that a crash does not make the directory look like a copy.
constexpr uint64_t kMarkerBeingReplaced = UINT64_MAX;

}  // namespace

ReplicaRegistration::ReplicaRegistration(const UnlockedVault& directory, Ledger& ledger)
    : directory_(directory), ledger_(ledger) {
  const auto value = directory_.settings().Get(kReplicaSetting).value_or(std::nullopt);
  if (!value || value->size() != kReplicaSettingBytes) return;
  const MutexLock lock(mutex_);
  has_synced_ = true;
  const auto id = LoadBigEndian<uint64_t>(value->data());
  marker_time_ = LoadBigEndian<uint64_t>(value->data() + sizeof(id));
  if (id == 0 || id != JournalIdentityOf(directory_).journal()) return;
  if (marker_time_ == kMarkerBeingReplaced ||
      ReadMarkerTime().value_or(~marker_time_) == marker_time_) {
    id_ = id;
    is_confirmed_ = value->back() != 0;
  } else {
    // So that the original does not take this copy's segments for its own. A failure, as on a
    // read-only disk, also stops those segments.
    ledger_.RenameJournal().IgnoreError();
  }
}

StatusOr<uint64_t> ReplicaRegistration::ReadMarkerTime() const {
  CFS_ASSIGN_OR_RETURN(const FileInfo marker, directory_.directory().Info(layout::kReplicaMarker));
  return marker.change_nanos;
}

Status ReplicaRegistration::Save(uint64_t id, uint64_t marker_time, bool is_confirmed) {
  std::string value;
  AppendBigEndian(id, value);
  AppendBigEndian(marker_time, value);
  value.push_back(is_confirmed ? 1 : 0);
  if (!is_confirmed) is_confirmed_ = false;
  CFS_RETURN_IF_ERROR(directory_.settings().Set(kReplicaSetting, value));
  has_synced_ = true;
  id_ = id;
  marker_time_ = marker_time;
  is_confirmed_ = is_confirmed;
  return Ok();
}

void ReplicaRegistration::NoteSync() {
  if (has_synced_) return;
  const MutexLock lock(mutex_);
  if (!has_synced_) Save(0, 0, false).IgnoreError();  // The next round tries again.
}

Status ReplicaRegistration::ReplaceMarker(uint64_t id, bool is_confirmed) {
  CFS_RETURN_IF_ERROR(directory_.directory().ReplaceFile(layout::kReplicaMarker, {}));
  CFS_ASSIGN_OR_RETURN(const uint64_t marker_time, ReadMarkerTime());
  return Save(id, marker_time, is_confirmed);
}

Status ReplicaRegistration::CreateId() {
  CFS_RETURN_IF_ERROR(ledger_.RenameJournal());
  return ReplaceMarker(JournalIdentityOf(directory_).journal(), /*is_confirmed=*/false);
}

Status ReplicaRegistration::RenewMarker() {
  const MutexLock lock(mutex_);
  if (id_ == 0) return Ok();
  CFS_RETURN_IF_ERROR(Save(id_, kMarkerBeingReplaced, is_confirmed_));
  return ReplaceMarker(id_, is_confirmed_);
}

StatusOr<bool> ReplicaRegistration::Update(bool lacks_content, uint64_t synced_time) {
  const MutexLock lock(mutex_);
  if (id_ == 0 && !lacks_content) return false;
  if (id_ != 0 && marker_time_ == kMarkerBeingReplaced)
    CFS_RETURN_IF_ERROR(ReplaceMarker(id_, is_confirmed_));
  const auto membership = directory_.membership();
  CFS_ASSIGN_OR_RETURN(const std::vector<RegisteredReplica> replicas,
                       ledger_.Read([&](Tree& tree) { return ListReplicas(tree, *membership); }));
  auto own = std::ranges::find(replicas, id_.load(), &RegisteredReplica::id);
  if (id_ == 0 || id_ != JournalIdentityOf(directory_).journal() ||
      (own != replicas.end() && own->is_forgotten)) {
    CFS_RETURN_IF_ERROR(lacks_content ? CreateId() : Save(0, 0, false));
    if (!lacks_content) return false;
    own = replicas.end();
  }
  if (own == replicas.end()) {
    // After the id is saved, so that no crash leaves a registration that nobody answers for.
    CFS_RETURN_IF_ERROR(ledger_.Write([&](Transaction& transaction) {
      SetReplicaRecord(directory_.identity().signing.public_key(), id_, false, transaction.Add());
      return transaction.Commit();
    }));
    return true;
  }
  if (is_confirmed_ || own->record_time > synced_time) return false;
  CFS_RETURN_IF_ERROR(Save(id_, marker_time_, true));
  return true;
}

}  // namespace cipherfs
