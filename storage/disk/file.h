#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "storage/disk/disk.h"

namespace cipherfs {

// An open descriptor on a Disk. Thread-safe. Failures are SystemErrors that name the path.
class File {
 public:
  File() = default;
  File(Disk& disk, int descriptor, std::string path);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // Returns less than out.size() only at the end of the file.
  StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const;
  Status WriteAt(uint64_t offset, std::string_view bytes) const;
  // Both go from offset 0, past the page cache if the bytes are many and page-aligned and the file
  // system has O_DIRECT. No other call on this file may run beside them.
  StatusOr<size_t> ReadWhole(MutableBytes out) const;
  Status WriteWhole(std::string_view bytes) const;
  // Reserves disk space for the first `size` bytes, where the file system can. A shorter file then
  // grows with zeros.
  Status Allocate(uint64_t size) const;
  // Whether `size` bytes are backed by disk blocks. False after Allocate on a file system that
  // lacks fallocate, or on ZFS, where it only makes a sparse file.
  bool IsAllocated(uint64_t size) const;
  // Makes content and size durable (fdatasync).
  Status SyncData() const;
  StatusOr<uint64_t> Size() const;
  StatusOr<FileInfo> Info() const;
  // An exclusive flock that lasts while this is open. EWOULDBLOCK if taken.
  Status TryLock() const;

  Disk& disk() const { return *disk_; }
  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }

 private:
  // Returns how many of the first bytes `transfer`, which is given their count, has moved.
  StatusOr<size_t> TryDirect(std::string_view bytes, std::string_view verb,
                             absl::FunctionRef<ssize_t(size_t)> transfer) const;
  Status Check(ssize_t result, std::string_view verb) const;

  Disk* disk_ = nullptr;
  int descriptor_ = -1;
  std::string path_;
};

// Reads all of a file. Refuses one longer than `max_bytes` as damage, before allocating.
StatusOr<std::string> ReadWholeFile(const File& file, size_t max_bytes);

}  // namespace cipherfs
