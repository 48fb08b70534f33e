#pragma once

#include <absl/functional/function_ref.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/crypto/secret.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

class ChangeBuffer;
class Database;

// An ordered key-value store: RocksDB, encrypted and authenticated, under a sorted buffer of
// changes. Changes reach the disk only through Freeze and WriteFrozen, and then all or none of
// them do, so the owner decides which states a crash can leave.
//
// The owner serialises all calls, except that one of WriteFrozen, ScanWritten and Verify at a time
// may run beside any but Freeze, ReleaseFrozen and Replace.
class Index {
 public:
  // What RocksDB may use for its caches and write buffers together, provided that the frozen
  // changes take no more than 32 MiB.
  static constexpr size_t kDatabaseMemoryBytes = 40 * kMiB;

  // Makes an empty index if `directory` holds none. Fails with Damage if it cannot be trusted.
  // Needs no free space: nothing is written before the first WriteFrozen.
  static StatusOr<std::unique_ptr<Index>> Open(AnchoredDirectory directory, const SecretKey& key,
                                               Random& random);
  // Removes a closed index's files.
  static Status Erase(const AnchoredDirectory& directory);
  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;
  ~Index();

  StatusOr<std::optional<std::string>> Get(std::string_view key) const;
  void Put(std::string_view key, std::string_view value);
  void Delete(std::string_view key);

  // Visits, in order, the rows whose keys start with `prefix` and are not less than `from`, until
  // the visitor returns false. The visitor may read the index but not change it.
  using Visitor = absl::FunctionRef<bool(std::string_view key, std::string_view value)>;
  Status Scan(std::string_view prefix, std::string_view from, Visitor visit) const;

  // The memory taken by the changes made since the last Freeze.
  size_t buffered_bytes() const;
  // Sets the buffered changes aside, still readable. They join any that were not released.
  void Freeze();
  // Writes the frozen changes and the `extra` rows to RocksDB, atomically and durably. After a
  // failure all or none of them are stored, reads still work, and the call may be repeated.
  Status WriteFrozen(const std::vector<std::pair<std::string, std::string>>& extra = {});
  // Forgets the frozen changes, once they are written.
  void ReleaseFrozen();

  // Scan, of what WriteFrozen has stored only.
  Status ScanWritten(std::string_view prefix, std::string_view from, Visitor visit) const;
  // Reads all that is stored from the disk.
  Status Verify() const;
  // The first damage that any call has met, or OK. Thread-safe.
  Status damage() const CFS_EXCLUDES(damage_mutex_);
  // Closes this index, dropping its unwritten changes, and goes on as the one that `open` returns.
  // If that fails, so does every later call.
  Status Replace(absl::FunctionRef<StatusOr<std::unique_ptr<Index>>()> open);

 private:
  explicit Index(std::unique_ptr<Database> database);

  // Runs `use` on the database, and notes damage.
  Status Use(absl::FunctionRef<Status(Database&)> use) const CFS_EXCLUDES(damage_mutex_);

  // Each hides the ones after it.
  std::unique_ptr<ChangeBuffer> active_;
  std::unique_ptr<ChangeBuffer> frozen_;
  std::unique_ptr<Database> database_;  // Null after a failed Replace.
  // A name is looked up several times before it is made.
  mutable std::optional<std::string> last_miss_;

  mutable Mutex damage_mutex_;
  mutable Status damage_ CFS_GUARDED_BY(damage_mutex_);
};

}  // namespace cipherfs
