#pragma once

// SQLite finds the files that belong to a database by appending a suffix to the database's name.

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cipherfs {

inline constexpr std::string_view kWalSuffix = "-wal";
inline constexpr std::string_view kRollbackJournalSuffix = "-journal";
// An index of the WAL, which SQLite rebuilds. It holds no data, and readers write it too.
inline constexpr std::string_view kSharedMemorySuffix = "-shm";
// Unlink.operation when SQLite removes a rollback journal, which commits or ends a transaction.
inline constexpr uint32_t kTransactionEndOperation = UINT32_MAX;
inline constexpr std::array kSidecarSuffixes = {kWalSuffix, kRollbackJournalSuffix,
                                                kSharedMemorySuffix};

struct SidecarName {
  std::string_view database_name;  // Points into the parsed name.
  std::string_view suffix;         // One of kSidecarSuffixes.
};

inline std::optional<SidecarName> ParseSidecarName(std::string_view name) {
  for (const std::string_view suffix : kSidecarSuffixes) {
    if (name.size() > suffix.size() && name.ends_with(suffix))
      return SidecarName{name.substr(0, name.size() - suffix.size()), suffix};
  }
  return std::nullopt;
}

}  // namespace cipherfs
