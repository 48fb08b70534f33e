#include "storage/disk/overlay_disk.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <climits>
#include <cstdlib>

namespace cipherfs {
namespace {

// Returns a descriptor of SystemDisk(), or minus an errno.
int OpenUnnamedFile() {
  const char* directory = secure_getenv("TMPDIR");
  int descriptor = open(directory != nullptr ? directory : "/var/tmp",
                        O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor < 0) descriptor = memfd_create("cipherfs-overlay", MFD_CLOEXEC);
  return descriptor < 0 ? -errno : descriptor;
}

}  // namespace

int OverlayDisk::MakeNode(Disk& disk, int descriptor, NodePointer& node) {
  if (descriptor < 0) return descriptor;
  const auto made = std::make_shared<Node>(Node{File(disk, descriptor, {}), {}});
  node = made;
  return disk.StatAt(descriptor, "", made->info);
}

int OverlayDisk::AddDescriptor(const NodePointer& node) {
  const MutexLock lock(mutex_);
  do {
    next_descriptor_ = (next_descriptor_ % INT_MAX) + 1;
  } while (descriptors_.contains(next_descriptor_));
  descriptors_.emplace(next_descriptor_, node);
  return next_descriptor_;
}

OverlayDisk::NodePointer OverlayDisk::GetNode(int descriptor) {
  const MutexLock lock(mutex_);
  return descriptors_.at(descriptor);
}

OverlayDisk::ChangedNames& OverlayDisk::GetChangedNames(const Node& directory) {
  return changes_[{directory.info.device, directory.info.inode}];
}

std::optional<OverlayDisk::NodePointer> OverlayDisk::FindChange(const Node& directory,
                                                                const std::string& name) {
  const MutexLock lock(mutex_);
  const ChangedNames& changed = GetChangedNames(directory);
  if (const auto found = changed.find(name); found != changed.end()) return found->second;
  return directory.backing ? std::nullopt : std::optional(NodePointer());
}

int OverlayDisk::OpenNode(const Node& directory, const std::string& name, OpenMode mode,
                          NodePointer& node) {
  const std::optional<NodePointer> change = FindChange(directory, name);
  if (!change)
    return MakeNode(lower_, lower_.OpenAt(directory.backing->descriptor(), name, mode), node);
  node = *change;
  if (!node) return -ENOENT;
  return mode == OpenMode::kRead || node->info.kind == FileInfo::Kind::kDirectory ? 0 : -ENOTDIR;
}

int OverlayDisk::AddName(int directory, const std::string& name, NodePointer node) {
  FileInfo info;
  if (const int found = StatAt(directory, name, info); found != -ENOENT)
    return found == 0 ? -EEXIST : found;
  const MutexLock lock(mutex_);
  NodePointer& entry = GetChangedNames(*descriptors_.at(directory))[name];
  if (entry) return -EEXIST;
  entry = std::move(node);
  return 0;
}

int OverlayDisk::OpenRoot() {
  NodePointer node;
  const int result = MakeNode(lower_, lower_.OpenRoot(), node);
  return result < 0 ? result : AddDescriptor(node);
}

int OverlayDisk::OpenAt(int directory, const std::string& name, OpenMode mode) {
  if (name == ".") return AddDescriptor(GetNode(directory));
  NodePointer node;
  int result = 0;
  if (mode == OpenMode::kCreate) {
    result = MakeNode(SystemDisk(), OpenUnnamedFile(), node);
    if (result == 0) result = AddName(directory, name, node);
  } else {
    result = OpenNode(*GetNode(directory), name, mode, node);
  }
  return result < 0 ? result : AddDescriptor(node);
}

void OverlayDisk::Close(int descriptor) {
  const MutexLock lock(mutex_);
  descriptors_.erase(descriptor);
}

int OverlayDisk::MakeDirectoryAt(int directory, const std::string& name, mode_t /*mode*/) {
  const auto node = std::make_shared<Node>();
  {
    const MutexLock lock(mutex_);
    node->info = {
        .kind = FileInfo::Kind::kDirectory, .device = UINT64_MAX, .inode = ++new_directory_count_};
  }
  return AddName(directory, name, node);
}

int OverlayDisk::RenameAt(int directory, const std::string& from, const std::string& to,
                          IfExists if_exists) {
  FileInfo info;
  if (if_exists == IfExists::kFail && StatAt(directory, to, info) == 0) return -EEXIST;
  return MoveAt(directory, from, directory, to);
}

int OverlayDisk::MoveAt(int from_directory, const std::string& from, int to_directory,
                        const std::string& to) {
  NodePointer node;
  if (const int result = OpenNode(*GetNode(from_directory), from, OpenMode::kRead, node);
      result < 0)
    return result;
  const MutexLock lock(mutex_);
  GetChangedNames(*descriptors_.at(from_directory))[from] = nullptr;
  GetChangedNames(*descriptors_.at(to_directory))[to] = std::move(node);
  return 0;
}

int OverlayDisk::UnlinkAt(int directory, const std::string& name) {
  FileInfo info;
  if (const int result = StatAt(directory, name, info); result < 0) return result;
  if (info.kind == FileInfo::Kind::kDirectory) return -EISDIR;
  const MutexLock lock(mutex_);
  GetChangedNames(*descriptors_.at(directory))[name] = nullptr;
  return 0;
}

int OverlayDisk::StatAt(int directory, const std::string& name, FileInfo& info) {
  NodePointer node = GetNode(directory);
  if (!name.empty()) {
    const std::optional<NodePointer> change = FindChange(*node, name);
    if (!change) return lower_.StatAt(node->backing->descriptor(), name, info);
    node = *change;
  }
  if (!node) return -ENOENT;
  if (node->backing) return node->backing->disk().StatAt(node->backing->descriptor(), "", info);
  info = node->info;
  return 0;
}

int OverlayDisk::List(int directory, std::vector<std::string>& names) {
  const NodePointer node = GetNode(directory);
  std::vector<std::string> lower_names;
  if (node->backing) {
    if (const int result = lower_.List(node->backing->descriptor(), lower_names); result < 0)
      return result;
  }
  const MutexLock lock(mutex_);
  const ChangedNames& changed = GetChangedNames(*node);
  for (std::string& name : lower_names) {
    if (!changed.contains(name)) names.push_back(std::move(name));
  }
  for (const auto& [name, child] : changed) {
    if (child) names.push_back(name);
  }
  return 0;
}

ssize_t OverlayDisk::Read(int file, uint64_t offset, MutableBytes out) {
  const NodePointer node = GetNode(file);
  return node->backing ? node->backing->disk().Read(node->backing->descriptor(), offset, out)
                       : -EISDIR;
}

// Files of `lower_` are open for reading only, so these two cannot change them.
ssize_t OverlayDisk::Write(int file, uint64_t offset, std::string_view bytes) {
  const NodePointer node = GetNode(file);
  return node->backing ? node->backing->disk().Write(node->backing->descriptor(), offset, bytes)
                       : -EBADF;
}

int OverlayDisk::Allocate(int file, uint64_t size) {
  const NodePointer node = GetNode(file);
  return node->backing ? node->backing->disk().Allocate(node->backing->descriptor(), size) : -EBADF;
}

int OverlayDisk::Space(int descriptor, DiskSpace& space) {
  const NodePointer node = GetNode(descriptor);
  space = {};
  return node->backing ? node->backing->disk().Space(node->backing->descriptor(), space) : 0;
}

}  // namespace cipherfs
