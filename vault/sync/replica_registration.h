#pragma once

#include <atomic>
#include <cstdint>

#include "storage/base/mutex.h"
#include "vault/ledger/ledger.h"
#include "vault/vault_directory.h"

namespace cipherfs {

// This directory's entry among the replicas of vault/tree/replicas.h. Thread-safe.
//
// A registration is *confirmed* once it was published and the store was listed afterwards. A
// collector also lists after it publishes, so either it waits for this replica, or this replica
// has seen what it retired. Until then another copy of the directory may answer in its name, so
// it evicts only its own new packs and adds no reference to content that it does not hold.
//
// The replica's id is its journal's. A copy of the files is recognised by the change time of a
// marker file, which no copying program can preserve. A copy of the whole disk is recognised when
// it fetches its twin's segment, which renames the journal.
class ReplicaRegistration {
 public:
  // Ends the registration if the directory is a copy.
  ReplicaRegistration(const UnlockedVault& directory, Ledger& ledger);

  // Zero unless registered.
  uint64_t id() const { return id_; }
  bool is_confirmed() const { return is_confirmed_; }
  bool is_pending() const { return id_ != 0 && !is_confirmed_; }
  bool must_hold_referenced_content() const { return has_synced_ && !is_confirmed_; }

  // Call before fetching from a store.
  void NoteSync() CFS_EXCLUDES(mutex_);
  // For a writer. Registers if `lacks_content`, and confirms a registration recorded no later than
  // `synced_time`. Returns whether it wrote a record or confirmed.
  StatusOr<bool> Update(bool lacks_content, uint64_t synced_time) CFS_EXCLUDES(mutex_);

  // Call before each answer. A program that restores a backup in place skips unchanged files, so
  // the marker must differ in every backup that is older than an answer.
  Status RenewMarker() CFS_EXCLUDES(mutex_);

 private:
  StatusOr<uint64_t> ReadMarkerTime() const;
  Status Save(uint64_t id, uint64_t marker_time, bool is_confirmed) CFS_REQUIRES(mutex_);
  Status ReplaceMarker(uint64_t id, bool is_confirmed) CFS_REQUIRES(mutex_);
  Status CreateId() CFS_REQUIRES(mutex_);

  const UnlockedVault& directory_;
  Ledger& ledger_;
  std::atomic<bool> has_synced_ = false;
  std::atomic<uint64_t> id_ = 0;
  std::atomic<bool> is_confirmed_ = false;
  Mutex mutex_;  // Held during I/O.
  uint64_t marker_time_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
