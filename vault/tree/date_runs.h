#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "vault/tree/tree_view.h"

namespace cipherfs {

// Maintains the rows::kDateRun table. A run summarizes the records of one log whose ids share an
// hour, whose wall times share an hour, and whose clock skews have the same sign.
class DateRunTable {
 public:
  explicit DateRunTable(Index& index) : index_(index) {}

  Status AddRecord(const pb::Record& record);
  // Writes the run that is being extended to the index's buffer.
  void Flush();
  // Returns all runs, sorted by first id.
  StatusOr<std::vector<pb::DateRun>> ReadAll() const;

 private:
  Index& index_;
  // The run that is being extended, which is newer than its row. `key_` is empty if there is none.
  std::tuple<uint64_t, LogId, uint64_t, char> key_parts_;
  std::string key_;
  pb::DateRun run_;
};

}  // namespace cipherfs
