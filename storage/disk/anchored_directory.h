#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/disk/disk.h"
#include "storage/disk/file.h"

namespace cipherfs {

// A directory held by descriptor and reached without following any link, so that renaming it or
// anything above it cannot redirect I/O. Thread-safe; copies share the descriptor. Every `name` is
// one path component.
//
// Open, ReadFile and ReplaceFile end with Verify(). A caller that builds a transaction from the
// other calls ends it the same way.
class AnchoredDirectory {
 public:
  // Missing ancestors are made with mode 0777. The umask applies to all.
  enum class IfMissing : uint8_t {
    kFail,
    kCreate,        // With mode 0700.
    kCreateShared,  // With mode 0777.
  };

  // A link anywhere in `path` is ENOTDIR, with a message that gives the path to use instead.
  static StatusOr<AnchoredDirectory> Open(Disk& disk, std::string_view path, IfMissing if_missing);
  StatusOr<AnchoredDirectory> Child(std::string_view name, IfMissing if_missing) const;

  // Fails with ENOTDIR or ESTALE unless path() still leads to this directory.
  Status Verify() const;
  // Absolute, and fixed when the directory was opened.
  const std::string& path() const;

  // For reading. A link is ELOOP; anything else but a regular file is damage.
  StatusOr<File> OpenFile(std::string_view name) const;
  // For writing; fails if the name exists. The name is durable after Sync().
  StatusOr<File> CreateFile(std::string_view name) const;
  // Refuses a file longer than `max_bytes` as damage, before allocating.
  StatusOr<std::string> ReadFile(std::string_view name, size_t max_bytes) const;
  // Atomically and durably gives `name` this content.
  Status ReplaceFile(std::string_view name, std::string_view bytes) const;
  // Removes what a crash in ReplaceFile left. Call it only while nobody else can be writing here.
  Status SweepTemporaries() const;

  // These three are durable after Sync(). Rename with kFail gives EEXIST if `to` is taken.
  Status Remove(std::string_view name) const;
  Status Rename(std::string_view from, std::string_view to, Disk::IfExists if_exists) const;
  Status Move(std::string_view name, const AnchoredDirectory& to, std::string_view new_name) const;

  // Describes a link itself, not its target.
  StatusOr<FileInfo> Info(std::string_view name) const;
  // In byte order.
  StatusOr<std::vector<std::string>> List() const;
  Status Sync() const;
  StatusOr<DiskSpace> Space() const;
  AccessInfo GetAccessInfo() const;
  uint64_t inode_number() const;
  // An exclusive flock on the directory that lasts while the result is open. EWOULDBLOCK if taken.
  StatusOr<File> TryLock() const;

 private:
  struct Anchor;

  static StatusOr<AnchoredDirectory> Adopt(File handle, std::shared_ptr<const Anchor> parent);
  // Quick, but false may only mean that the disk cannot tell, and gives no reason.
  static bool IsInPlace(const Anchor& anchor);
  static StatusOr<File> WalkAgain(const Anchor& anchor);
  StatusOr<File> OpenAs(std::string_view name, Disk::OpenMode mode) const;
  Status Check(int result, std::string_view verb, std::string_view name = {}) const;
  Disk& disk() const;
  int descriptor() const;

  std::shared_ptr<const Anchor> anchor_;
};

}  // namespace cipherfs
