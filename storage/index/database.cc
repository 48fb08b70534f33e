#include "storage/index/database.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <rocksdb/convenience.h>
#include <rocksdb/db.h>
#include <rocksdb/version.h>
#include <rocksdb/write_batch.h>

#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "storage/base/thread.h"
#include "storage/index/database_env.h"
#include "storage/index/database_options.h"
#include "storage/index/rocksdb_status.h"
#include "storage/index/sealed_file_system.h"

namespace cipherfs {
namespace {

// Batches only carry rows to the memtable; the flush is what makes a commit atomic.
constexpr size_t kBatchBytes = 256 * kKiB;

#if ROCKSDB_MAJOR >= 10
using OpenedDatabase = std::unique_ptr<rocksdb::DB>;
#else
using OpenedDatabase = rocksdb::DB*;
#endif

// RocksDB starts a timer thread as the last step of opening for writing, and throws if it cannot.
// That thread only flushes the info log, which is not kept, so the database works without it.
Status OpenWritableDatabase(const rocksdb::Options& options, OpenedDatabase& opened) {
  // The overload without column families would leak its handle, and closing asserts that none is
  // left.
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  const absl::Cleanup delete_handles = [&] {
    for (const rocksdb::ColumnFamilyHandle* handle : handles) delete handle;
  };
  try {
    return FromRocksDb(rocksdb::DB::Open(
        options, kDatabasePath, {{rocksdb::kDefaultColumnFamilyName, options}}, &handles, &opened));
  } catch (const std::system_error& error) {
    return opened != nullptr ? Ok() : ThreadStartError(error.code().value());
  }
}

void CloseDatabase(std::unique_ptr<rocksdb::DB> database) {
  if (!database) return;
  try {
    rocksdb::CancelAllBackgroundWork(database.get(), /*wait=*/false);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // It tried to join a timer thread that never started. That is thrown once, and would end the
    // process in the destructor.
  }
}

StatusOr<bool> HoldsDatabase(const AnchoredDirectory& directory) {
  const Status status = directory.Info(kCurrentFileName).status();
  if (SystemErrorOf(status) == ENOENT) return false;
  CFS_RETURN_IF_ERROR(status);
  return true;
}

Status WriteUnlogged(rocksdb::DB& database, rocksdb::WriteBatch& batch) {
  rocksdb::WriteOptions options;
  options.disableWAL = true;
  return FromRocksDb(database.Write(options, &batch));
}

Status FillMemtable(rocksdb::DB& database, const ChangeBuffer& changes) {
  rocksdb::WriteBatch batch;
  for (ChangeBuffer::Cursor at(changes); const ChangeBuffer::Change* change = at.current();
       at.Advance()) {
    CFS_RETURN_IF_ERROR(FromRocksDb(change->deleted ? batch.Delete(change->key)
                                                    : batch.Put(change->key, change->value())));
    if (batch.GetDataSize() >= kBatchBytes) {
      CFS_RETURN_IF_ERROR(WriteUnlogged(database, batch));
      batch.Clear();
    }
  }
  return batch.Count() == 0 ? Ok() : WriteUnlogged(database, batch);
}

}  // namespace

struct Database::Cursor {
  rocksdb::Slice upper_bound;  // RocksDB reads it anew at each seek.
  std::unique_ptr<rocksdb::Iterator> row;
};

StatusOr<std::unique_ptr<Database>> Database::Open(AnchoredDirectory directory,
                                                   const SecretKey& key, Random& random,
                                                   size_t memory_bytes) {
  CFS_RETURN_IF_ERROR(StartDatabaseThreads());
  StatusOr<File> lock = directory.TryLock();
  if (SystemErrorOf(lock.status()) == EWOULDBLOCK) {
    return Fail(Failure::kInUse, absl::StrCat(directory.path(), " is in use"));
  }
  CFS_RETURN_IF_ERROR(lock.status());
  std::unique_ptr<Database> database(
      new Database(std::move(directory), *std::move(lock), key, random, memory_bytes));
  CFS_RETURN_IF_ERROR(database->OpenToRead());
  if (database->rocksdb_) {
    database->durable_sequence_ = database->rocksdb_->GetLatestSequenceNumber();
  }
  CFS_RETURN_IF_ERROR(database->directory_.Verify());
  return database;
}

Status Database::Erase(const AnchoredDirectory& directory) {
  // CURRENT goes first, so that a crash leaves the whole index or an empty one.
  CFS_ASSIGN_OR_RETURN(const bool exists, HoldsDatabase(directory));
  if (exists) CFS_RETURN_IF_ERROR(directory.Remove(kCurrentFileName));
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  if (exists || !names.empty()) CFS_RETURN_IF_ERROR(directory.Sync());
  for (const std::string& name : names) {
    const Status removed = directory.Remove(name);
    if (SystemErrorOf(removed) != EISDIR) CFS_RETURN_IF_ERROR(removed);  // Not ours.
  }
  return directory.Verify();
}

Database::Database(AnchoredDirectory directory, File lock, const SecretKey& key, Random& random,
                   size_t memory_bytes)
    : directory_(std::move(directory)),
      lock_(std::move(lock)),
      env_(NewDatabaseEnv(NewSealedFileSystem(directory_, key, random))),
      options_(std::make_unique<rocksdb::Options>(DatabaseOptions(*env_, memory_bytes))) {}

Database::~Database() { Close(); }

StatusOr<std::optional<std::string>> Database::Get(std::string_view key) {
  const std::lock_guard lock(mutex_);
  CFS_RETURN_IF_ERROR(OpenToRead());
  if (state_ == State::kEmpty) return std::nullopt;
  std::string value;
  const rocksdb::Status status = rocksdb_->Get({}, key, &value);
  if (status.IsNotFound()) return std::nullopt;
  CFS_RETURN_IF_ERROR(FromRocksDb(status));
  return value;
}

Status Database::Scan(std::string_view begin, std::optional<std::string_view> end, Visitor visit) {
  const std::lock_guard lock(mutex_);
  CFS_RETURN_IF_ERROR(OpenToRead());
  if (state_ == State::kEmpty) return Ok();
  std::unique_ptr<Cursor> cursor;
  if (end && !idle_cursors_.empty()) {
    cursor = std::move(idle_cursors_.back());
    idle_cursors_.pop_back();
  } else {
    cursor = std::make_unique<Cursor>();
    rocksdb::ReadOptions options;
    if (end) options.iterate_upper_bound = &cursor->upper_bound;
    cursor->row.reset(rocksdb_->NewIterator(options));
  }
  cursor->upper_bound = end.value_or("");
  rocksdb::Iterator& row = *cursor->row;
  for (row.Seek(begin); row.Valid(); row.Next()) {
    if (!visit(row.key().ToStringView(), row.value().ToStringView())) break;
  }
  CFS_RETURN_IF_ERROR(FromRocksDb(row.status()));
  if (end) idle_cursors_.push_back(std::move(cursor));
  return Ok();
}

Status Database::Verify() {
  std::unique_lock lock(mutex_);
  CFS_RETURN_IF_ERROR(OpenToRead());
  rocksdb::DB* const database = rocksdb_.get();
  lock.unlock();
  return database == nullptr ? Ok() : FromRocksDb(database->VerifyChecksum());
}

Status Database::Commit(const ChangeBuffer& first, const ChangeBuffer& second) {
  if (first.empty() && second.empty()) return Ok();
  if (Status status = Write(first, second); !status.ok()) {
    const std::lock_guard lock(mutex_);
    Close();
    return status;
  }
  return directory_.Verify();
}

Status Database::Write(const ChangeBuffer& first, const ChangeBuffer& second) {
  CFS_ASSIGN_OR_RETURN(rocksdb::DB* const database, OpenToWrite());
  CFS_RETURN_IF_ERROR(FillMemtable(*database, first));
  CFS_RETURN_IF_ERROR(FillMemtable(*database, second));
  CFS_RETURN_IF_ERROR(FromRocksDb(database->Flush({})));
  const std::lock_guard lock(mutex_);
  durable_sequence_ = database->GetLatestSequenceNumber();
  idle_cursors_.clear();
  return Ok();
}

void Database::Close() {
  idle_cursors_.clear();
  CloseDatabase(std::move(rocksdb_));
  state_ = State::kClosed;
}

Status Database::OpenToRead() {
  if (state_ != State::kClosed) return Ok();
  CFS_ASSIGN_OR_RETURN(const bool exists, HoldsDatabase(directory_));
  if (exists || durable_sequence_ > 0) return OpenRocksDb(State::kReadOnly);
  state_ = State::kEmpty;
  return Ok();
}

StatusOr<rocksdb::DB*> Database::OpenToWrite() {
  std::unique_lock lock(mutex_);
  if (state_ == State::kWritable) {
    // A failed compaction blocks all writes, though the disk may have had room again for long.
    rocksdb::DB* const database = rocksdb_.get();
    rocksdb::WriteBatch nothing;
    lock.unlock();  // Even an empty write can stall.
    Status health = WriteUnlogged(*database, nothing);
    if (health.ok()) return database;
    if (!SystemErrorOf(health)) return health;
    lock.lock();
  }
  Close();
  // Holding nothing, it has nothing to lose, and no leftover can then get into the new database.
  if (durable_sequence_ == 0) CFS_RETURN_IF_ERROR(Erase(directory_));
  CFS_RETURN_IF_ERROR(OpenRocksDb(State::kWritable));
  return rocksdb_.get();
}

Status Database::OpenRocksDb(State state) {
  rocksdb::Options options = *options_;
  options.create_if_missing = state == State::kWritable && durable_sequence_ == 0;
  OpenedDatabase opened = nullptr;
  CFS_RETURN_IF_ERROR(state == State::kWritable ? OpenWritableDatabase(options, opened)
                                                : FromRocksDb(rocksdb::DB::OpenForReadOnly(
                                                      options, kDatabasePath, &opened)));
  std::unique_ptr<rocksdb::DB> database(std::exchange(opened, nullptr));
  if (database->GetLatestSequenceNumber() < durable_sequence_) {
    CloseDatabase(std::move(database));
    return Damage(absl::StrCat(directory_.path(), " went back to an earlier state while in use"));
  }
  rocksdb_ = std::move(database);
  state_ = state;
  return Ok();
}

}  // namespace cipherfs
