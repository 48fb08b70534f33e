#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

// The saved versions of a path, whichever files held them: editors save by putting a new file in
// the old one's place.
namespace cipherfs {

class Vault;

struct HistoryEntry {
  NodeId file;
  VersionId version;
  std::vector<VersionId> parents;  // Within that file.
  uint64_t size = 0;
  Timestamp mtime;
  Timestamp saved;
  bool is_head = false;  // It shows at the path now, if only as a conflict copy.
  std::string token;     // For the entries after this one.
};

struct HistoryPage {
  std::vector<HistoryEntry> entries;
  std::optional<std::string> next;  // Absent on the last page.
};

// The versions that are not retired, newest first, paged as in paths/listing.h. ENOENT if the path
// has neither such a version nor anything at it now, and EISDIR if it has only a directory.
StatusOr<HistoryPage> ListHistory(Vault& vault, std::string_view key, size_t limit,
                                  std::string_view token = {});

// Searches the files that have had the path. ENOENT if the version is unknown or retired. The
// result has no token.
StatusOr<HistoryEntry> FindInHistory(Vault& vault, std::string_view key, VersionId version);

}  // namespace cipherfs
