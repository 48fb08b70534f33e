#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/crypto/secret.h"
#include "storage/disk/anchored_directory.h"
#include "storage/index/change_buffer.h"

namespace rocksdb {
class DB;
class Env;
struct Options;
}  // namespace rocksdb

namespace cipherfs {

// The part of the index that is on disk. Reads may run beside one Commit.
//
// RocksDB is opened read-only until the first commit, because opening it to write takes several
// syncs and some free space. A failed commit goes back to that, which discards the memtable and
// RocksDB's record of the error, so the next commit starts from what is on disk.
class Database {
 public:
  using Visitor = absl::FunctionRef<bool(std::string_view key, std::string_view value)>;

  static StatusOr<std::unique_ptr<Database>> Open(AnchoredDirectory directory, const SecretKey& key,
                                                  Random& random, size_t memory_bytes);
  static Status Erase(const AnchoredDirectory& directory);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  StatusOr<std::optional<std::string>> Get(std::string_view key);
  // Visits keys from `begin` up to but excluding `end`. The visitor may read.
  Status Scan(std::string_view begin, std::optional<std::string_view> end, Visitor visit);
  // Reads every table from the disk. No Commit may run beside it.
  Status Verify();
  // Applies `first` and then `second`, atomically and durably.
  Status Commit(const ChangeBuffer& first, const ChangeBuffer& second);

 private:
  enum class State : uint8_t { kClosed, kEmpty, kReadOnly, kWritable };

  struct Cursor;

  Database(AnchoredDirectory directory, File lock, const SecretKey& key, Random& random,
           size_t memory_bytes);

  // These three need `mutex_`.
  void Close();
  Status OpenToRead();
  Status OpenRocksDb(State state);

  StatusOr<rocksdb::DB*> OpenToWrite();
  Status Write(const ChangeBuffer& first, const ChangeBuffer& second);

  const AnchoredDirectory directory_;
  const File lock_;
  const std::unique_ptr<rocksdb::Env> env_;
  const std::unique_ptr<const rocksdb::Options> options_;

  // Held by reads and while RocksDB is reopened, not while it is written. Recursive for visitors.
  std::recursive_mutex mutex_;
  State state_ = State::kClosed;
  std::unique_ptr<rocksdb::DB> rocksdb_;
  // Kept until the next commit, as making an iterator costs more than a short scan.
  std::vector<std::unique_ptr<Cursor>> idle_cursors_;
  // A reopened database must have got at least this far, or commits would build on a rollback.
  uint64_t durable_sequence_ = 0;
};

}  // namespace cipherfs
