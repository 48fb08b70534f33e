#pragma once

#include <absl/container/flat_hash_map.h>

#include <cerrno>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/disk/disk.h"
#include "storage/disk/file.h"

namespace cipherfs {

// Shows `lower` with changes that never reach it, and that end with this object. Names are kept in
// memory. New files are unnamed files in $TMPDIR or /var/tmp or, failing that, in memory, so give
// it only ciphertext. Syncs and locks do nothing. Thread-safe.
class OverlayDisk final : public Disk {
 public:
  explicit OverlayDisk(Disk& lower) : lower_(lower) {}

  int OpenRoot() override;
  int OpenAt(int directory, const std::string& name, OpenMode mode) override;
  void Close(int descriptor) override;
  int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) override;
  int RenameAt(int directory, const std::string& from, const std::string& to,
               IfExists if_exists) override;
  int MoveAt(int from_directory, const std::string& from, int to_directory,
             const std::string& to) override;
  int UnlinkAt(int directory, const std::string& name) override;
  int StatAt(int directory, const std::string& name, FileInfo& info) override;
  int List(int directory, std::vector<std::string>& names) override;
  ssize_t Read(int file, uint64_t offset, MutableBytes out) override;
  ssize_t Write(int file, uint64_t offset, std::string_view bytes) override;
  int Allocate(int file, uint64_t size) override;
  int Space(int descriptor, DiskSpace& space) override;
  int StatDirectory(const std::string& path, FileInfo& info) override {
    return lower_.StatDirectory(path, info);
  }
  int SetDirect(int /*file*/, bool /*direct*/) override { return -EINVAL; }
  int SyncData(int /*file*/) override { return 0; }
  int SyncDirectory(int /*directory*/) override { return 0; }
  int TryLock(int /*descriptor*/) override { return 0; }
  int WorkingDirectory(std::string& path) override { return lower_.WorkingDirectory(path); }
  std::string ResolveLinks(const std::string& path) override { return lower_.ResolveLinks(path); }

 private:
  struct Node {
    std::optional<File> backing;  // In `lower_`, or a temporary file. A new directory has none.
    FileInfo info;                // As of its opening.
  };
  using NodePointer = std::shared_ptr<const Node>;
  // A directory's names that differ from `lower_`. Null stands for a removed name.
  using ChangedNames = std::map<std::string, NodePointer>;

  // These three return 0 or minus an errno. `descriptor` may itself be minus an errno.
  static int MakeNode(Disk& disk, int descriptor, NodePointer& node);
  int OpenNode(const Node& directory, const std::string& name, OpenMode mode, NodePointer& node)
      CFS_EXCLUDES(mutex_);
  int AddName(int directory, const std::string& name, NodePointer node) CFS_EXCLUDES(mutex_);

  int AddDescriptor(const NodePointer& node) CFS_EXCLUDES(mutex_);
  NodePointer GetNode(int descriptor) CFS_EXCLUDES(mutex_);
  ChangedNames& GetChangedNames(const Node& directory) CFS_REQUIRES(mutex_);
  // Empty if `lower_` decides.
  std::optional<NodePointer> FindChange(const Node& directory, const std::string& name)
      CFS_EXCLUDES(mutex_);

  Disk& lower_;
  Mutex mutex_;
  absl::flat_hash_map<int, NodePointer> descriptors_ CFS_GUARDED_BY(mutex_);
  // By the directory's device and inode.
  std::map<std::pair<uint64_t, uint64_t>, ChangedNames> changes_ CFS_GUARDED_BY(mutex_);
  int next_descriptor_ CFS_GUARDED_BY(mutex_) = 0;
  uint64_t new_directory_count_ CFS_GUARDED_BY(mutex_) = 0;
};

}  // namespace cipherfs
