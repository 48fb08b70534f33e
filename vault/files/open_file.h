#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "storage/base/clock.h"
#include "storage/base/mutex.h"
#include "vault/content/file_content.h"
#include "vault/types.h"

namespace cipherfs {

class DatabaseGroup;
class Ledger;
class OpenFiles;
class Transaction;
struct UnfinishedFile;

// A file that has handles, or changes not yet in a version: when drafts and versions are made of
// it. Thread-safe.
class OpenFile {
 public:
  // How long a file that stays open may go without a version.
  static constexpr int64_t kVersionIntervalNanos = 30 * Timestamp::kNanosPerSecond;
  // How long a change may go without a draft. The rest of a second is for the timer's period,
  // sealing and the journal flush.
  static constexpr int64_t kDraftDelayNanos = 700'000'000;

  OpenFile(OpenFiles& files, NodeId node, std::optional<VersionId> version,
           std::shared_ptr<FileContent> content);
  OpenFile(OpenFiles& files, DraftChain chain, const UnfinishedFile& recovered);

  NodeId node() const { return node_; }
  FileContent& content() const { return *content_; }

  // Runs one change of the content, alone. With `stamp`, it sets the file's times.
  Status Change(bool stamp, absl::FunctionRef<Status(FileContent&)> change)
      CFS_EXCLUDES(change_mutex_);
  // Runs what must not overlap a change, but makes none.
  Status Exclusively(absl::FunctionRef<Status(FileContent&)> use) CFS_EXCLUDES(change_mutex_);
  // Passes `changes` to `commit`, less the times that the coming version will carry instead.
  Status SetAttributes(AttributeChanges changes,
                       absl::FunctionRef<Status(const AttributeChanges&)> commit)
      CFS_EXCLUDES(change_mutex_);

  // Each does nothing if there is nothing new, or if the file has been removed.
  Status SaveDraft() CFS_EXCLUDES(change_mutex_);
  Status SaveVersion() CFS_EXCLUDES(change_mutex_);
  // SaveDraft for the timer, if is_draft_due. It splits no unit: it leaves the newest changes of a
  // fast sequential writer to the next draft, and journals a copy of any other's dirty bytes.
  Status SaveDueDraft() CFS_EXCLUDES(change_mutex_);
  // Call before a write that reaches a multiple of kMaxUnitBytes. Returns true if the periodic
  // version should be saved at that offset, because it would otherwise split the next unit.
  bool NoteUnitBoundary() CFS_EXCLUDES(state_mutex_);
  // Commits `link` and, with it, a version if there is anything new.
  Status SaveVersionAfter(absl::FunctionRef<Status(Transaction&)> link) CFS_EXCLUDES(change_mutex_);
  // Forgets the changes of a removed file that has no handles left; returns whether it did.
  StatusOr<bool> DiscardIfRemoved() CFS_EXCLUDES(change_mutex_);

  // The file has been replaced from outside its handles: they keep the old content, and what they
  // write becomes a conflict.
  void Detach() { detached_ = true; }
  bool is_detached() const { return detached_; }

  // Null unless it is a database with open sidecars, or one of those. The group then saves it.
  std::shared_ptr<DatabaseGroup> group() const CFS_EXCLUDES(state_mutex_);
  void set_group(const std::shared_ptr<DatabaseGroup>& group) CFS_EXCLUDES(state_mutex_);

  // A version that is saved while the file has writers is an autosave.
  void SetHasWriters(bool has_writers) {
    has_writers_ = has_writers;
    if (has_writers) is_recovered_ = false;
  }
  bool has_writers() const { return has_writers_; }

  bool is_changed() const CFS_EXCLUDES(state_mutex_);
  bool is_overdue() const CFS_EXCLUDES(state_mutex_);
  bool has_undrafted_changes() const CFS_EXCLUDES(state_mutex_);
  bool is_draft_due() const CFS_EXCLUDES(state_mutex_);
  // Adds what the tree does not know yet.
  void Amend(Attributes& attributes) const CFS_EXCLUDES(state_mutex_);

 private:
  friend class DatabaseGroup;

  struct Changes {
    int64_t since = 0;
    std::optional<Timestamp> mtime = {};
    std::optional<Timestamp> ctime = {};
    // The monotonic time of the oldest change that the draft timer has yet to save.
    std::optional<int64_t> undrafted_since = {};
  };

  StatusOr<bool> IsRemoved() const;
  Status CommitDraft(const Changes& pending, ContentDraft content) CFS_REQUIRES(change_mutex_);
  Status SaveFullDraft() CFS_REQUIRES(change_mutex_);
  void SetUndraftedSince(std::optional<int64_t> time) CFS_EXCLUDES(state_mutex_);
  Status CommitVersion(const Changes& pending, absl::FunctionRef<Status(Transaction&)> first)
      CFS_REQUIRES(change_mutex_);
  // Records that the last autosave is what the writers left.
  Status MarkAutosaveClosed() CFS_REQUIRES(change_mutex_);
  Status EndChain() CFS_REQUIRES(change_mutex_);
  std::optional<Changes> changes() const CFS_EXCLUDES(state_mutex_);
  void set_changes(const std::optional<Changes>& changes) CFS_EXCLUDES(state_mutex_);

  OpenFiles& files_;
  Ledger& ledger_;
  Clock& clock_;
  const NodeId node_;
  const std::shared_ptr<FileContent> content_;
  std::atomic<bool> detached_ = false;
  std::atomic<bool> has_writers_ = false;
  std::atomic<bool> is_recovered_ = false;  // Its writer never closed it.

  Mutex change_mutex_;
  std::optional<VersionId> parent_ CFS_GUARDED_BY(change_mutex_);
  std::optional<DraftChain> chain_ CFS_GUARDED_BY(change_mutex_);
  std::optional<VersionId> open_autosave_ CFS_GUARDED_BY(change_mutex_);
  uint64_t drafts_ CFS_GUARDED_BY(change_mutex_) = 0;
  bool undrafted_ CFS_GUARDED_BY(change_mutex_) = false;

  mutable Mutex state_mutex_;  // So that stat never waits for a write.
  std::optional<Changes> changes_ CFS_GUARDED_BY(state_mutex_);
  std::optional<int64_t> last_boundary_time_ CFS_GUARDED_BY(state_mutex_);
  std::weak_ptr<DatabaseGroup> group_ CFS_GUARDED_BY(state_mutex_);
};

}  // namespace cipherfs
