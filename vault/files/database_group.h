#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/files/open_file.h"
#include "vault/types.h"

namespace cipherfs {

// An open SQLite database and its open sidecars (see sidecar_name.h). Only together are they a
// consistent state, so they get their versions in one transaction and are detached together.
// A change to the WAL alone thus conflicts with another device's change to the database, and each
// side keeps the database version that its WAL needs. Thread-safe.
class DatabaseGroup {
 public:
  struct Member {
    std::shared_ptr<OpenFile> file;
    std::string_view suffix = {};  // One of kSidecarSuffixes; empty for the database.
  };

  DatabaseGroup(OpenFiles& files, std::shared_ptr<OpenFile> database, Location location)
      : files_(files), database_(std::move(database)), location_(std::move(location)) {}

  const std::shared_ptr<OpenFile>& database() const { return database_; }
  // The database comes first. This is also the order in which their locks are taken.
  std::vector<Member> GetMembers() const CFS_EXCLUDES(mutex_);
  // Empty unless `file` is one of the sidecars.
  std::string_view GetSuffix(const OpenFile& file) const CFS_EXCLUDES(mutex_);
  void AddSidecar(Member sidecar) CFS_EXCLUDES(mutex_);
  // Returns whether `file` was the last sidecar.
  bool RemoveSidecar(const OpenFile& file) CFS_EXCLUDES(mutex_);

  // If the database or a log has changed, saves a version of every member that is not removed.
  Status SaveVersion();
  // If `member` is a log with a draft, gives the database a draft even if it is unchanged, so that
  // recovery also makes a version of both.
  Status SaveDatabaseDraftFor(OpenFile& member);

  // If `changes` replace a member or its name, adds all the members to them.
  void ExtendChanges(TreeChanges& changes) const;

 private:
  struct PendingVersion;

  // The caller holds the change_mutex_ of each of `members` or `versions`.
  StatusOr<std::vector<PendingVersion>> PrepareVersions(const std::vector<Member>& members);
  Status CommitVersions(std::vector<PendingVersion>& versions);

  OpenFiles& files_;
  const std::shared_ptr<OpenFile> database_;
  const Location location_;  // Of the database, when the first sidecar was opened.
  mutable Mutex mutex_;
  std::vector<Member> sidecars_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
