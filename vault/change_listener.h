#pragma once

#include <cstdint>
#include <string_view>

#include "vault/types.h"

namespace cipherfs {

// Whoever caches names and content above a vault's nodes and handles, as the kernel does for a
// mount. It hears of the changes that it did not make.
class ChangeListener {
 public:
  virtual ~ChangeListener() = default;

  // Before anyone can open a replaced file's new content. Must not block or call the vault.
  virtual void TreeChanged(TreeChanges changes) = 0;

  // The rest are called with no lock held, and never within a call that the listener made.

  // Returns once the changes so far show.
  virtual void AwaitChanges() = 0;
  // Returns once it has passed on the closes that its users have made. Its own calls may lead here.
  virtual void AwaitCloses() = 0;
  // Both hand over the writes that it still holds.
  virtual void FlushWrites(NodeId file) = 0;
  virtual void FlushAllWrites() = 0;
  // Both return once the archive shows it.
  virtual void SnapshotChanged(std::string_view name) = 0;
  enum class Past : uint8_t { kTimes, kTimesAndSnapshots };
  virtual void PastChanged(Past changed) = 0;
};

}  // namespace cipherfs
