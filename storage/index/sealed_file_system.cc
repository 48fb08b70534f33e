#include "storage/index/sealed_file_system.h"

#include <rocksdb/version.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/index/database_env.h"
#include "storage/index/rocksdb_status.h"
#include "storage/index/sealed_file.h"

// Everything here derives from RocksDB's plain base classes and not its wrappers, so that a method
// left alone fails instead of reaching the disk in the clear.

namespace cipherfs {
namespace {

using rocksdb::FileOptions;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;

enum class Role : uint8_t {
  kTable,
  kManifest,
  kPointer,  // CURRENT, IDENTITY and the temporary files that are renamed to them.
  kWriteAheadLog,
  kOptions,  // Only ever read back by the opening that wrote it, so it stays in memory.
  kUnwanted,
};

std::string_view NameOf(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool IsDatabasePath(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1) == kDatabasePath;
}

Role RoleOf(std::string_view name) {
  // Older versions can do without, which makes opening faster.
  if (name.starts_with("OPTIONS-")) return ROCKSDB_MAJOR < 10 ? Role::kUnwanted : Role::kOptions;
  if (name.ends_with(".sst")) return Role::kTable;
  if (name.starts_with("MANIFEST-")) return Role::kManifest;
  if (name == kCurrentFileName || name == "IDENTITY" || name.ends_with(".dbtmp")) {
    return Role::kPointer;
  }
  return name.ends_with(".log") ? Role::kWriteAheadLog : Role::kUnwanted;
}

bool IsStored(std::string_view name) {
  const Role role = RoleOf(name);
  return role == Role::kTable || role == Role::kManifest || role == Role::kPointer;
}

// A file that gets renamed cannot be bound to its name.
std::string_view LabelOf(std::string_view name) {
  return RoleOf(name) == Role::kPointer ? "pointer" : name;
}

class TableReader final : public rocksdb::FSRandomAccessFile {
 public:
  explicit TableReader(SealedTable table) : table_(std::move(table)) {}

  IOStatus Read(uint64_t offset, size_t size, const IOOptions&, Slice* result, char* scratch,
                IODebugContext*) const override {
    const StatusOr<size_t> count = table_.ReadAt(offset, {scratch, size});
    *result = Slice(scratch, count.value_or(0));
    return ToRocksDb(count.status());
  }

 private:
  SealedTable table_;
};

class StreamReader final : public rocksdb::FSSequentialFile {
 public:
  explicit StreamReader(std::string plaintext) : plaintext_(std::move(plaintext)) {}

  IOStatus Read(size_t size, const IOOptions&, Slice* result, char* scratch,
                IODebugContext*) override {
    *result = Slice(scratch, plaintext_.copy(scratch, size, position_));
    return Skip(size);
  }
  IOStatus Skip(uint64_t size) override {
    position_ += std::min<uint64_t>(size, plaintext_.size() - position_);
    return IOStatus::OK();
  }

 private:
  std::string plaintext_;
  size_t position_ = 0;
};

class Writer final : public rocksdb::FSWritableFile {
 public:
  explicit Writer(std::unique_ptr<SealedWriter> writer) : writer_(std::move(writer)) {}

  using FSWritableFile::Append;
  IOStatus Append(const Slice& data, const IOOptions&, IODebugContext*) override {
    return ToRocksDb(writer_->Append(data.ToStringView()));
  }
  // RocksDB reads no file that it has not synced or closed, and a flush must not end a frame.
  IOStatus Flush(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  IOStatus Sync(const IOOptions&, IODebugContext*) override { return ToRocksDb(writer_->Sync()); }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return ToRocksDb(writer_->Drain()); }
  uint64_t GetFileSize(const IOOptions&, IODebugContext*) override {
    return writer_->plaintext_size();
  }

 private:
  std::unique_ptr<SealedWriter> writer_;
};

// Appends to `text`. Without one it takes nothing: RocksDB makes a write-ahead log even when every
// write bypasses it.
class UnstoredFile final : public rocksdb::FSWritableFile {
 public:
  explicit UnstoredFile(std::string* text) : text_(text) {}

  using FSWritableFile::Append;
  IOStatus Append(const Slice& data, const IOOptions&, IODebugContext*) override {
    if (text_ == nullptr) return IOStatus::NotSupported("the index has no write-ahead log");
    text_->append(data.ToStringView());
    return IOStatus::OK();
  }
  IOStatus Flush(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  IOStatus Sync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  uint64_t GetFileSize(const IOOptions&, IODebugContext*) override {
    return text_ == nullptr ? 0 : text_->size();
  }

 private:
  std::string* text_;
};

class Directory final : public rocksdb::FSDirectory {
 public:
  explicit Directory(AnchoredDirectory directory) : directory_(std::move(directory)) {}

  IOStatus Fsync(const IOOptions&, IODebugContext*) override {
    return ToRocksDb(directory_.Sync());
  }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

 private:
  AnchoredDirectory directory_;
};

class SealedFileSystem final : public rocksdb::FileSystem {
 public:
  SealedFileSystem(AnchoredDirectory directory, const SecretKey& key, Random& random)
      : directory_(std::move(directory)), key_(key), random_(random) {}

  const char* Name() const override { return "SealedFileSystem"; }

  IOStatus NewSequentialFile(const std::string& path, const FileOptions&,
                             std::unique_ptr<rocksdb::FSSequentialFile>* result,
                             IODebugContext*) override {
    StatusOr<std::string> plaintext = ReadStream(NameOf(path), IfManifest::kSync);
    if (!plaintext.ok()) return ToRocksDb(plaintext.status());
    *result = std::make_unique<StreamReader>(*std::move(plaintext));
    return IOStatus::OK();
  }

  IOStatus NewRandomAccessFile(const std::string& path, const FileOptions&,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* result,
                               IODebugContext*) override {
    StatusOr<SealedTable> table = OpenTable(NameOf(path));
    if (!table.ok()) return ToRocksDb(table.status());
    *result = std::make_unique<TableReader>(*std::move(table));
    return IOStatus::OK();
  }

  IOStatus NewWritableFile(const std::string& path, const FileOptions&,
                           std::unique_ptr<rocksdb::FSWritableFile>* result,
                           IODebugContext*) override {
    const std::string_view name = NameOf(path);
    const Role role = RoleOf(name);
    if (role == Role::kUnwanted) return IOStatus::NotSupported(path);
    if (!IsStored(name)) {
      *result =
          std::make_unique<UnstoredFile>(role == Role::kOptions ? &options_.emplace() : nullptr);
      return IOStatus::OK();
    }
    StatusOr<std::unique_ptr<SealedWriter>> writer = Create(name);
    if (!writer.ok()) return ToRocksDb(writer.status());
    *result = std::make_unique<Writer>(*std::move(writer));
    return IOStatus::OK();
  }

  IOStatus ReuseWritableFile(const std::string& path, const std::string&, const FileOptions&,
                             std::unique_ptr<rocksdb::FSWritableFile>*, IODebugContext*) override {
    return IOStatus::NotSupported(path);
  }

  IOStatus NewLogger(const std::string&, const IOOptions&, std::shared_ptr<rocksdb::Logger>* result,
                     IODebugContext*) override {
    *result = NewSilentLogger();
    return IOStatus::OK();
  }

  IOStatus NewDirectory(const std::string&, const IOOptions&,
                        std::unique_ptr<rocksdb::FSDirectory>* result, IODebugContext*) override {
    *result = std::make_unique<Directory>(directory_);
    return IOStatus::OK();
  }

  IOStatus FileExists(const std::string& path, const IOOptions&, IODebugContext*) override {
    if (IsDatabasePath(path)) return IOStatus::OK();
    if (!IsStored(NameOf(path))) return IOStatus::NotFound();
    const Status status = directory_.Info(NameOf(path)).status();
    return SystemErrorOf(status) == ENOENT ? IOStatus::NotFound() : ToRocksDb(status);
  }

  IOStatus GetChildren(const std::string& path, const IOOptions&, std::vector<std::string>* result,
                       IODebugContext*) override {
    if (!IsDatabasePath(path)) return IOStatus::NotFound();
    StatusOr<std::vector<std::string>> names = directory_.List();
    if (!names.ok()) return ToRocksDb(names.status());
    *result = *std::move(names);
    std::erase_if(*result, [](const std::string& name) { return !IsStored(name); });
    return IOStatus::OK();
  }

  // The base class's GetChildrenFileAttributes also gets its plaintext sizes from here.
  IOStatus GetFileSize(const std::string& path, const IOOptions&, uint64_t* result,
                       IODebugContext*) override {
    const StatusOr<uint64_t> size = PlaintextSize(NameOf(path));
    *result = size.value_or(0);
    return ToRocksDb(size.status());
  }

  IOStatus DeleteFile(const std::string& path, const IOOptions&, IODebugContext*) override {
    if (!IsStored(NameOf(path))) return IOStatus::OK();
    return ToRocksDb(directory_.Remove(NameOf(path)));
  }

  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions&,
                      IODebugContext*) override {
    return ToRocksDb(Rename(NameOf(from), NameOf(to)));
  }

  // The index locks its directory itself.
  IOStatus LockFile(const std::string&, const IOOptions&, rocksdb::FileLock** lock,
                    IODebugContext*) override {
    *lock = &lock_;
    return IOStatus::OK();
  }
  IOStatus UnlockFile(rocksdb::FileLock*, const IOOptions&, IODebugContext*) override {
    return IOStatus::OK();
  }

  IOStatus CreateDirIfMissing(const std::string& path, const IOOptions&, IODebugContext*) override {
    if (IsDatabasePath(path)) return IOStatus::OK();
    return IOStatus::NotSupported();
  }
  IOStatus IsDirectory(const std::string& path, const IOOptions&, bool* result,
                       IODebugContext*) override {
    *result = IsDatabasePath(path);
    return IOStatus::OK();
  }
  IOStatus GetAbsolutePath(const std::string& path, const IOOptions&, std::string* result,
                           IODebugContext*) override {
    *result = path;
    return IOStatus::OK();
  }

  IOStatus CreateDir(const std::string& path, const IOOptions&, IODebugContext*) override {
    return IOStatus::NotSupported(path);
  }
  IOStatus DeleteDir(const std::string& path, const IOOptions&, IODebugContext*) override {
    return IOStatus::NotSupported(path);
  }
  IOStatus GetFileModificationTime(const std::string& path, const IOOptions&, uint64_t*,
                                   IODebugContext*) override {
    return IOStatus::NotSupported(path);
  }
  IOStatus GetTestDirectory(const IOOptions&, std::string*, IODebugContext*) override {
    return IOStatus::NotSupported();
  }

 private:
  enum class IfManifest : uint8_t { kSync, kOnlyRead };

  StatusOr<std::string> ReadStream(std::string_view name, IfManifest if_manifest) const {
    if (RoleOf(name) == Role::kOptions) return options_.value_or("");
    CFS_ASSIGN_OR_RETURN(const File file, directory_.OpenFile(name));
    // A process killed before its sync leaves a state that the owner would take for durable. A disk
    // that cannot sync must stay readable all the same.
    if (RoleOf(name) == Role::kManifest && if_manifest == IfManifest::kSync) {
      file.SyncData().IgnoreError();
    }
    return ReadSealedStream(file, key_, LabelOf(name));
  }

  StatusOr<SealedTable> OpenTable(std::string_view name) const {
    CFS_ASSIGN_OR_RETURN(File file, directory_.OpenFile(name));
    return SealedTable::Open(std::move(file), key_, LabelOf(name));
  }

  StatusOr<std::unique_ptr<SealedWriter>> Create(std::string_view name) {
    StatusOr<File> file = directory_.CreateFile(name);
    if (SystemErrorOf(file.status()) == EEXIST) {  // Left by a run that never recorded it.
      CFS_RETURN_IF_ERROR(directory_.Remove(name));
      file = directory_.CreateFile(name);
    }
    CFS_RETURN_IF_ERROR(file.status());
    const auto layout = RoleOf(name) == Role::kTable ? SealedLayout::kTable : SealedLayout::kStream;
    return std::make_unique<SealedWriter>(*std::move(file), layout, key_, LabelOf(name), random_);
  }

  StatusOr<uint64_t> PlaintextSize(std::string_view name) const {
    if (RoleOf(name) == Role::kTable) {
      CFS_ASSIGN_OR_RETURN(const File file, directory_.OpenFile(name));
      CFS_ASSIGN_OR_RETURN(const uint64_t file_size, file.Size());
      return SealedTable::PlaintextSize(file_size, file.path());
    }
    CFS_ASSIGN_OR_RETURN(const std::string plaintext, ReadStream(name, IfManifest::kOnlyRead));
    return plaintext.size();
  }

  Status Rename(std::string_view from, std::string_view to) const {
    if (!IsStored(from)) return Ok();
    // RocksDB counts on the new manifest's name reaching the disk before CURRENT points to it.
    if (to == kCurrentFileName) CFS_RETURN_IF_ERROR(directory_.Sync());
    return directory_.Rename(from, to, Disk::IfExists::kReplace);
  }

  const AnchoredDirectory directory_;
  const SecretKey key_;
  Random& random_;
  rocksdb::FileLock lock_;
  std::optional<std::string> options_;
};

}  // namespace

std::shared_ptr<rocksdb::FileSystem> NewSealedFileSystem(AnchoredDirectory directory,
                                                         const SecretKey& key, Random& random) {
  return std::make_shared<SealedFileSystem>(std::move(directory), key, random);
}

}  // namespace cipherfs
