#pragma once

#include <string>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

// The records that a revoked device wrote past its revocation's cut, and that this one has applied.

class Engine;

// For a reader, once after each revocation: undoes those that no remaining writer's segment leads
// to. Returns whether there were any. No segment may be taken in meanwhile.
StatusOr<bool> WithdrawUnvouchedRecords(Engine& engine);

struct LateChanges {
  static constexpr size_t kMaxKeys = 100;

  uint64_t records = 0;
  std::vector<std::string> keys;  // The first of the paths that they touch.
};
StatusOr<LateChanges> FindLateChanges(Engine& engine);

}  // namespace cipherfs
