#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/maintenance/collect.h"

namespace cipherfs {

struct PurgeSummary {
  static constexpr size_t kMaxSharers = 100;

  uint64_t versions = 0;

  CollectSummary collected;
  // What could not be erased, because other files need it or it is open.
  uint64_t remaining_bytes = 0;
  std::vector<std::string> sharers;  // The keys of the first of those files.
  bool is_open = false;
  // The keys of the first files that exist under another name and lost earlier versions.
  std::vector<std::string> lost_history;
};

// Removes what is at `key`, hides the history of all paths at or beneath it and of their files'
// earlier names, from snapshots too, and collects that content. A SQLite database's logs go with
// it. A file beneath `key` that exists outside it keeps its versions. Names and attributes stay in
// the log. After a failure, call it again.
StatusOr<PurgeSummary> Purge(Vault& vault, std::string_view key,
                             const ProgressSink& progress = IgnoreProgress,
                             const NewCredentials& credentials = {});

}  // namespace cipherfs
