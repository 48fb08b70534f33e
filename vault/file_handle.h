#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "storage/units/pack.h"
#include "vault/types.h"

namespace cipherfs {

class Engine;
class OpenFile;
struct ReadWindow;

struct OpenOptions {
  bool write = false;
  // Writes leave the file's times alone, for a caller that keeps them itself, as the kernel does.
  bool caller_sets_times = false;
  // Either reads earlier content, and gives ENOENT if that was retired.
  std::optional<VersionId> version = {};
  Moment at = {};

  bool reads_the_past() const { return version || at.is_past(); }
};

// An open regular file. Thread-safe, but for Close. Handles to one file see each other's writes at
// once. Must be closed or destroyed before its vault is closed.
class FileHandle {
 public:
  FileHandle(Engine& engine, std::shared_ptr<OpenFile> file, const OpenOptions& options);
  ~FileHandle();
  FileHandle(const FileHandle&) = delete;
  FileHandle& operator=(const FileHandle&) = delete;

  // Returns less than out.size() only at the end of the file. Sequential reads are prefetched.
  StatusOr<size_t> Read(uint64_t offset, MutableBytes out);
  // Fails where Read would fetch the bytes from a store, and neither prefetches nor reports damage.
  StatusOr<size_t> ReadIfHeld(uint64_t offset, MutableBytes out);
  // The next part of a Read, without a copy: it lies in `scratch` only if it was not
  // prefetched. Empty at the end of the file.
  StatusOr<SharedBytes> View(uint64_t offset, MutableBytes scratch);
  // As lseek's SEEK_DATA and SEEK_HOLE, ENXIO included.
  StatusOr<uint64_t> Seek(uint64_t offset, bool data);
  uint64_t size() const;

  Status Write(uint64_t offset, std::string_view bytes);
  Status Resize(uint64_t size);
  // As fallocate: with `zero`, makes the range a hole; unless `keep_size`, grows the file to its
  // end. No space is set aside, since every write goes to new units.
  Status Allocate(uint64_t offset, uint64_t length, bool zero, bool keep_size);
  // Shares the source's extents instead of copying bytes. May copy less than `length`, but copies
  // nothing only at the source's end.
  StatusOr<uint64_t> CopyFrom(FileHandle& source, uint64_t source_offset, uint64_t offset,
                              uint64_t length);

  StatusOr<Attributes> GetAttributes();
  Status SetAttributes(const AttributeChanges& changes);

  // Makes the file, and every completed operation on the vault's names, durable.
  Status Sync();
  // Returns the error that keeps the file's accepted writes from being stored, if there is one.
  Status CheckWritesStorable();
  // The last writer's Close saves a version. If that fails the vault keeps trying.
  Status Close();

  bool can_write() const { return options_.write; }

 private:
  template <class Function>
  Status Change(uint64_t disk_bytes, Function change);

  Engine& engine_;
  std::shared_ptr<OpenFile> file_;
  const OpenOptions options_;
  std::atomic<bool> may_reference_content_ = false;  // That which the file had when it was opened.
  const std::unique_ptr<ReadWindow> window_;
};

}  // namespace cipherfs
