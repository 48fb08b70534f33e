#include "tests/support/simulated_disk.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace cipherfs {

SimulatedDisk::SimulatedDisk(uint64_t seed) : random_(seed) {
  nodes_[kRootInode].is_directory = true;
}

SimulatedDisk::SimulatedDisk(const SimulatedDisk& original, uint64_t seed) : random_(seed) {
  const MutexLock lock(original.mutex_);
  nodes_ = original.nodes_;
  next_inode_ = original.next_inode_;
  capacity_bytes_ = original.capacity_bytes_;
  for (auto& [inode, node] : nodes_) {
    node.descriptors = 0;
    node.lock_holder.reset();
  }
}

void SimulatedDisk::UpdateChangeTimes() {
  const MutexLock lock(mutex_);
  for (auto& [inode, node] : nodes_) node.changes = random_();
}

uint64_t SimulatedDisk::steps() const {
  const MutexLock lock(mutex_);
  return steps_;
}

void SimulatedDisk::CutPowerAfter(uint64_t count) {
  const MutexLock lock(mutex_);
  power_cut_step_ = steps_ + count;
}

bool SimulatedDisk::power_is_cut() const {
  const MutexLock lock(mutex_);
  return power_is_cut_;
}

void SimulatedDisk::Reboot() {
  const MutexLock lock(mutex_);
  std::map<uint64_t, Node> reachable;
  for (std::vector<uint64_t> named = {kRootInode}; !named.empty();) {
    const uint64_t inode = named.back();
    named.pop_back();
    if (const auto seen = reachable.find(inode); seen != reachable.end()) {
      ++seen->second.names;  // A chain of renames survived in part.
      continue;
    }
    Node& node = reachable[inode] = std::move(nodes_.at(inode));
    node.file.LosePower(random_);
    node.directory.LosePower(random_);
    node.names = 1;
    node.descriptors = 0;
    node.lock_holder.reset();
    for (const auto& [name, child] : node.directory.entries()) named.push_back(child);
  }
  nodes_ = std::move(reachable);
  descriptors_.clear();
  power_cut_step_.reset();
  power_is_cut_ = false;
  fault_.reset();
}

void SimulatedDisk::FailAt(uint64_t count, int error, Repeat repeat) {
  const MutexLock lock(mutex_);
  fault_ = {.step = steps_ + count, .error = error, .repeat = repeat};
}

void SimulatedDisk::StopFailing() {
  const MutexLock lock(mutex_);
  fault_.reset();
}

void SimulatedDisk::SetCapacity(uint64_t bytes) {
  const MutexLock lock(mutex_);
  capacity_bytes_ = bytes;
}

uint64_t SimulatedDisk::used_bytes() const {
  const MutexLock lock(mutex_);
  return UsedBytes();
}

size_t SimulatedDisk::open_descriptors() const {
  const MutexLock lock(mutex_);
  return descriptors_.size();
}

int SimulatedDisk::OpenRoot() {
  const MutexLock lock(mutex_);
  return power_is_cut_ ? -EIO : NewDescriptor(kRootInode, OpenMode::kSearch);
}

int SimulatedDisk::OpenAt(int directory, const std::string& name, OpenMode mode) {
  const MutexLock lock(mutex_);
  Node* parent = NodeOf(directory);
  if (parent == nullptr) return -EIO;
  if (mode == OpenMode::kCreate) {
    if (const int failure = AddNode(*parent, name, false)) return failure;
  }
  const std::optional<uint64_t> inode =
      name == "." ? descriptors_.at(directory).inode : parent->directory.Find(name);
  if (!inode) return -ENOENT;
  const bool wants_directory = mode == OpenMode::kSearch || mode == OpenMode::kDirectory;
  if (wants_directory && !nodes_.at(*inode).is_directory) return -ENOTDIR;
  return NewDescriptor(*inode, mode);
}

void SimulatedDisk::Close(int descriptor) {
  const MutexLock lock(mutex_);
  const auto closed = descriptors_.extract(descriptor);
  if (closed.empty()) return;
  Node& node = nodes_.at(closed.mapped().inode);
  --node.descriptors;
  if (node.lock_holder == descriptor) node.lock_holder.reset();
}

int SimulatedDisk::MakeDirectoryAt(int directory, const std::string& name, mode_t /*mode*/) {
  const MutexLock lock(mutex_);
  Node* parent = NodeOf(directory);
  return parent == nullptr ? -EIO : AddNode(*parent, name, true);
}

int SimulatedDisk::RenameAt(int directory, const std::string& from, const std::string& to,
                            IfExists if_exists) {
  const MutexLock lock(mutex_);
  Node* parent = NodeOf(directory);
  if (parent == nullptr) return -EIO;
  const std::optional<uint64_t> moved = parent->directory.Find(from);
  const std::optional<uint64_t> replaced = parent->directory.Find(to);
  if (!moved) return -ENOENT;
  if (replaced && if_exists == IfExists::kFail) return -EEXIST;
  if (replaced == moved) return 0;
  if (replaced && nodes_.at(*replaced).is_directory) {
    if (!nodes_.at(*moved).is_directory) return -EISDIR;
    if (!nodes_.at(*replaced).directory.entries().empty()) return -ENOTEMPTY;
  }
  if (const int failure = Step()) return failure;
  parent->directory.Apply({.removed = from, .added = to, .inode = *moved});
  ++nodes_.at(*moved).changes;
  if (replaced) --nodes_.at(*replaced).names;
  return 0;
}

int SimulatedDisk::MoveAt(int from_directory, const std::string& from, int to_directory,
                          const std::string& to) {
  const MutexLock lock(mutex_);
  Node* source = NodeOf(from_directory);
  Node* target = NodeOf(to_directory);
  if (source == nullptr || target == nullptr) return -EIO;
  const std::optional<uint64_t> moved = source->directory.Find(from);
  if (!moved) return -ENOENT;
  if (const int failure = Step()) return failure;
  if (const auto replaced = target->directory.Find(to)) --nodes_.at(*replaced).names;
  // A copy, so that each directory can forget its own file without regard to the other.
  nodes_[next_inode_].file = nodes_.at(*moved).file;
  target->directory.Apply({.added = to, .inode = next_inode_++});
  source->directory.Apply({.removed = from});
  --nodes_.at(*moved).names;
  return 0;
}

int SimulatedDisk::UnlinkAt(int directory, const std::string& name) {
  const MutexLock lock(mutex_);
  Node* parent = NodeOf(directory);
  if (parent == nullptr) return -EIO;
  const std::optional<uint64_t> inode = parent->directory.Find(name);
  if (!inode) return -ENOENT;
  if (nodes_.at(*inode).is_directory) return -EISDIR;
  if (const int failure = Step()) return failure;
  parent->directory.Apply({.removed = name});
  --nodes_.at(*inode).names;
  return 0;
}

int SimulatedDisk::StatAt(int directory, const std::string& name, FileInfo& info) {
  const MutexLock lock(mutex_);
  const Node* parent = NodeOf(directory);
  if (parent == nullptr) return -EIO;
  const std::optional<uint64_t> inode =
      name.empty() ? descriptors_.at(directory).inode : parent->directory.Find(name);
  if (!inode) return -ENOENT;
  const Node& node = nodes_.at(*inode);
  info = {.kind = node.is_directory ? FileInfo::Kind::kDirectory : FileInfo::Kind::kRegular,
          .inode = *inode,
          .size = node.file.content().size(),
          .change_nanos = node.changes};
  return 0;
}

int SimulatedDisk::List(int directory, std::vector<std::string>& names) {
  const MutexLock lock(mutex_);
  const Node* node = NodeOf(directory);
  if (node == nullptr) return -EIO;
  for (const auto& [name, inode] : node->directory.entries()) names.push_back(name);
  return 0;
}

ssize_t SimulatedDisk::Read(int file, uint64_t offset, MutableBytes out) {
  const MutexLock lock(mutex_);
  const Node* node = NodeOf(file);
  if (node == nullptr) return -EIO;
  const std::string_view content = node->file.content();
  if (offset >= content.size()) return 0;
  return static_cast<ssize_t>(content.copy(out.data(), out.size(), offset));
}

ssize_t SimulatedDisk::Write(int file, uint64_t offset, std::string_view bytes) {
  const MutexLock lock(mutex_);
  Node* node = NodeOf(file);
  if (node == nullptr) return -EIO;
  if (descriptors_.at(file).mode != OpenMode::kCreate) return -EBADF;
  const int failure = Step();
  const uint64_t room = RoomFor(*node, offset + bytes.size());
  bytes = bytes.substr(0, room - std::min(room, offset));
  if (failure != 0 && !bytes.empty()) bytes = bytes.substr(0, random_() % bytes.size());
  node->file.Write(offset, bytes);
  ++node->changes;
  if (failure != 0) return failure;
  return bytes.empty() ? -ENOSPC : static_cast<ssize_t>(bytes.size());
}

int SimulatedDisk::SetDirect(int /*file*/, bool /*direct*/) { return -EINVAL; }

int SimulatedDisk::Allocate(int file, uint64_t size) {
  const MutexLock lock(mutex_);
  Node* node = NodeOf(file);
  if (node == nullptr) return -EIO;
  if (descriptors_.at(file).mode != OpenMode::kCreate) return -EBADF;
  if (const int failure = Step()) return failure;
  if (RoomFor(*node, size) < size) return -ENOSPC;
  node->file.GrowTo(size);
  ++node->changes;
  return 0;
}

int SimulatedDisk::SyncData(int file) {
  const MutexLock lock(mutex_);
  Node* node = NodeOf(file);
  if (node == nullptr) return -EIO;
  const int failure = Step();
  if (failure == 0) {
    node->file.Sync();
  } else if (!power_is_cut_) {
    node->file.LoseUnsyncedWrites();
  }
  return failure;
}

int SimulatedDisk::SyncDirectory(int directory) {
  const MutexLock lock(mutex_);
  Node* node = NodeOf(directory);
  if (node == nullptr) return -EIO;
  if (descriptors_.at(directory).mode != OpenMode::kDirectory) return -EBADF;
  if (const int failure = Step()) return failure;
  for (const uint64_t inode : node->directory.Sync()) {
    const auto found = nodes_.find(inode);
    if (found != nodes_.end() && found->second.names == 0 && found->second.descriptors == 0) {
      nodes_.erase(found);
    }
  }
  return 0;
}

int SimulatedDisk::Space(int descriptor, DiskSpace& space) {
  const MutexLock lock(mutex_);
  if (NodeOf(descriptor) == nullptr) return -EIO;
  const uint64_t free_bytes = capacity_bytes_ - std::min(capacity_bytes_, UsedBytes());
  space = {.total_bytes = capacity_bytes_, .free_bytes = free_bytes, .available_bytes = free_bytes};
  return 0;
}

int SimulatedDisk::TryLock(int descriptor) {
  const MutexLock lock(mutex_);
  Node* node = NodeOf(descriptor);
  if (node == nullptr) return -EIO;
  if (node->lock_holder.value_or(descriptor) != descriptor) return -EWOULDBLOCK;
  node->lock_holder = descriptor;
  return 0;
}

int SimulatedDisk::WorkingDirectory(std::string& path) {
  path = "/";
  return 0;
}

SimulatedDisk::Node* SimulatedDisk::NodeOf(int descriptor) {
  const auto found = descriptors_.find(descriptor);
  return power_is_cut_ || found == descriptors_.end() ? nullptr : &nodes_.at(found->second.inode);
}

int SimulatedDisk::Step() {
  const uint64_t step = steps_++;
  if (step == power_cut_step_) {
    power_is_cut_ = true;
    return -EIO;
  }
  if (!fault_ || step < fault_->step) return 0;
  return step == fault_->step || fault_->repeat == Repeat::kFromThenOn ? -fault_->error : 0;
}

int SimulatedDisk::NewDescriptor(uint64_t inode, OpenMode mode) {
  ++nodes_.at(inode).descriptors;
  descriptors_[next_descriptor_] = {.inode = inode, .mode = mode};
  return next_descriptor_++;
}

int SimulatedDisk::AddNode(Node& parent, const std::string& name, bool is_directory) {
  if (parent.directory.Find(name)) return -EEXIST;
  if (const int failure = Step()) return failure;
  nodes_[next_inode_].is_directory = is_directory;
  parent.directory.Apply({.added = name, .inode = next_inode_++});
  return 0;
}

uint64_t SimulatedDisk::UsedBytes() const {
  uint64_t used = 0;
  for (const auto& [inode, node] : nodes_) {
    if (node.names > 0 || node.descriptors > 0) {
      used += RoundUp(node.file.content().size(), kBlockBytes);
    }
  }
  return used;
}

uint64_t SimulatedDisk::RoomFor(const Node& node, uint64_t wanted) const {
  const uint64_t held = RoundUp(node.file.content().size(), kBlockBytes);
  if (wanted <= held) return wanted;
  const uint64_t free_bytes = capacity_bytes_ - std::min(capacity_bytes_, UsedBytes());
  return std::min(wanted, held + (free_bytes / kBlockBytes * kBlockBytes));
}

}  // namespace cipherfs
