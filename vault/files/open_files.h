#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/ticker.h"
#include "vault/change_listener.h"
#include "vault/file_handle.h"
#include "vault/files/open_file.h"

namespace cipherfs {

// The open files, one for all the handles of a node. Thread-safe.
class OpenFiles {
 public:
  static constexpr std::chrono::milliseconds kDraftTimerPeriod{100};

  OpenFiles(Ledger& ledger, ContentStore& contents, Clock& clock)
      : ledger_(ledger), contents_(contents), clock_(clock) {}

  // A file of the past is private to its handle.
  StatusOr<std::shared_ptr<OpenFile>> Open(NodeId node, const OpenOptions& options)
      CFS_EXCLUDES(mutex_);
  // The last writer's release saves a version. If that fails, the file is kept and tried again.
  Status Release(const std::shared_ptr<OpenFile>& file, bool wrote) CFS_EXCLUDES(mutex_);
  // Takes a file that recovery found, as if its last writer had just gone.
  Status Adopt(const std::shared_ptr<OpenFile>& file) CFS_EXCLUDES(mutex_);
  // Runs `unlink`, which removes a name of `node`, a database's sidecar. A database version
  // may depend on the sidecar, so the database's changes are saved first.
  Status UnlinkSidecar(NodeId node, absl::FunctionRef<Status()> unlink) CFS_EXCLUDES(mutex_);

  std::shared_ptr<OpenFile> Find(NodeId node) CFS_EXCLUDES(mutex_);
  // If it is open and changed.
  Status SaveVersionOf(NodeId node) CFS_EXCLUDES(mutex_);

  // Runs `read` on the tree while no file can come or go. It passes the attributes that it finds
  // through `amend`, which adds the changes of open files.
  using Amend = absl::FunctionRef<void(Attributes&)>;
  Status WithAttributes(absl::FunctionRef<Status(Amend amend)> read) CFS_EXCLUDES(mutex_);
  // Commits `edit`, which changes the tree behind the listener's back, and tells the listener.
  // Detaches the handles of the files that it gives new content.
  Status Replace(absl::FunctionRef<Status(Transaction&)> edit, std::optional<DraftChain> ends = {})
      CFS_EXCLUDES(mutex_);
  // Replace, for a caller that is not the listener and holds no lock. Returns once it shows there.
  Status ReplaceAndShow(absl::FunctionRef<Status(Transaction&)> edit) CFS_EXCLUDES(mutex_);

  // The same, for changes that are not a transaction's.
  void Show(TreeChanges changes) CFS_EXCLUDES(mutex_);
  // For such a caller too: makes a version of all that has been written to the file, or to any.
  Status SaveWrites(NodeId node) CFS_EXCLUDES(mutex_);
  Status SaveAllWrites() CFS_EXCLUDES(mutex_);
  // Waits for the versions of files whose last writer has gone.
  void AwaitClosedFiles() CFS_EXCLUDES(mutex_);

  void SetListener(std::shared_ptr<ChangeListener> listener) CFS_EXCLUDES(mutex_);
  // Null if there is none.
  std::shared_ptr<ChangeListener> listener() CFS_EXCLUDES(mutex_);

  // The files that have gone too long without a version.
  std::vector<std::shared_ptr<OpenFile>> Overdue() CFS_EXCLUDES(mutex_);
  // Saves a version, and lets go of the file if it has no handles.
  Status Save(const std::shared_ptr<OpenFile>& file) CFS_EXCLUDES(mutex_);
  // Goes on past a failure, and returns the first.
  Status SaveAll() CFS_EXCLUDES(mutex_);
  // Gets the files whose release failed into the catalog, if only as drafts.
  Status SaveClosed() CFS_EXCLUDES(mutex_);
  // The callback of draft_timer(): makes every change older than OpenFile::kDraftDelayNanos
  // durable, without a version. Returns whether newer ones remain. A file that fails is tried
  // again, and its writer gets the error from its next call.
  bool SaveDueDrafts() CFS_EXCLUDES(mutex_);
  // Has SaveDueDrafts flush the journal in time for a version whose oldest change was made at the
  // monotonic time `change_time`.
  void ScheduleSync(int64_t change_time);
  Ticker& draft_timer() { return draft_timer_; }
  bool has_changes() CFS_EXCLUDES(mutex_);
  std::vector<NodeId> ListFilesWithWriters() CFS_EXCLUDES(mutex_);
  bool has_writers() CFS_EXCLUDES(mutex_);

  Ledger& ledger() const { return ledger_; }
  Clock& clock() const { return clock_; }

 private:
  static constexpr int64_t kNoUnsyncedChange = std::numeric_limits<int64_t>::max();

  struct Use {
    size_t handles = 0;
    size_t writers = 0;
  };

  // In the order of their ids, so that a run can be repeated.
  std::vector<std::shared_ptr<OpenFile>> Select(bool (OpenFile::*wanted)() const)
      CFS_EXCLUDES(mutex_);
  // Adds `file` to a group if it is named as the sidecar of a file that has a writer.
  Status JoinDatabaseGroup(const std::shared_ptr<OpenFile>& file) CFS_REQUIRES(mutex_);
  // Whether it is a rollback journal whose database still has a writer.
  bool IsJournalInUse(const OpenFile& file) CFS_REQUIRES(mutex_);
  // Returns the database if `file` was its last sidecar, and else null.
  std::shared_ptr<OpenFile> LeaveDatabaseGroup(OpenFile& file) CFS_REQUIRES(mutex_);
  void Announce(TreeChanges changes) CFS_REQUIRES(mutex_);
  Status DropIfUnused(const std::shared_ptr<OpenFile>& file) CFS_EXCLUDES(mutex_);

  Ledger& ledger_;
  ContentStore& contents_;
  Clock& clock_;

  Mutex mutex_;
  absl::flat_hash_map<std::shared_ptr<OpenFile>, Use> uses_ CFS_GUARDED_BY(mutex_);
  absl::flat_hash_map<NodeId, std::shared_ptr<OpenFile>> current_ CFS_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<OpenFile>> closed_unsaved_ CFS_GUARDED_BY(mutex_);
  // Each counts as a handle of its database.
  std::vector<std::shared_ptr<DatabaseGroup>> groups_ CFS_GUARDED_BY(mutex_);
  std::shared_ptr<ChangeListener> listener_ CFS_GUARDED_BY(mutex_);
  std::atomic<int64_t> oldest_unsynced_change_ = kNoUnsyncedChange;
  Ticker draft_timer_;  // Last, so that its thread ends first.
};

}  // namespace cipherfs
