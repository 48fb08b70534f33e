#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class ContentStore;
class OpenFiles;
struct ConflictFile;
struct ConflictSide;
struct MergeTask;
enum class ConflictScope : uint8_t;

// Resolves the conflicts that need no user, by writing ordinary records: it removes copies with
// equal content, keeps SQLite's logs with their databases and git's commits reachable. Any number
// of devices may do so concurrently. The caller serialises the calls, and keeps garbage collection
// from running during them.
class ConflictResolver {
 public:
  struct Request {
    uint64_t applied_segment_count = 0;  // Conflicts are searched again when it has changed.
    // The device whose versions justify a download. A Partial device passes its own name, so that
    // it downloads nothing for the conflicts of others.
    std::optional<std::string> fetch_for_author = {};
  };

  ConflictResolver(OpenFiles& files, ContentStore& contents) : files_(files), contents_(contents) {}

  // A conflict whose content cannot be read now stays, and the next call tries it again.
  // Returns whether it made records.
  StatusOr<bool> Run(const Request& request, const ProgressSink& progress);

 private:
  Status RunQueuedTasks(const Request& request, const ProgressSink& progress);
  Status RunTask(const MergeTask& task, const Request& request, const ProgressSink& progress);
  Status ResolveConflictCopies(ConflictScope scope, const Request& request,
                               const ProgressSink& progress);
  Status ResolveConflict(const Location& location, const Request& request,
                         const ProgressSink& progress);
  // Passes on the status of a step that returns whether it made records.
  Status RecordResult(const StatusOr<bool>& has_made_records);
  Status RemoveDuplicates(const Location& location, const Request& request,
                          const ProgressSink& progress);
  StatusOr<bool> CompareSides(const ConflictSide& duplicate, const ConflictSide& kept,
                              const Request& request, const ProgressSink& progress);
  StatusOr<bool> CompareFiles(const ConflictFile& first, const ConflictFile& second,
                              const Request& request, const ProgressSink& progress);

  OpenFiles& files_;
  ContentStore& contents_;
  bool has_made_records_ = false;  // In this run.
  // The counts of segments and of conflicts after the last search for conflict copies.
  std::optional<std::pair<uint64_t, uint64_t>> finished_at_;
  absl::flat_hash_set<std::pair<RecordId, RecordId>> different_versions_;
};

}  // namespace cipherfs
