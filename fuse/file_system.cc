#include "fuse/file_system.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <ranges>
#include <string>
#include <utility>

#include "fuse/request_loop.h"
#include "storage/crypto/random.h"

namespace cipherfs {
namespace {

// As much as the kernel's first read of a file would ask for.
constexpr size_t kMaxPrimedBytes = 128 * kKiB;

}  // namespace

FileSystem::FileSystem(Vault& vault, const SessionOptions& options)
    : vault_(vault),
      archive_(vault),
      options_(options),
      inodes_(static_cast<uint32_t>(SystemRandom().NewNumber())) {}

fuse_lowlevel_ops FileSystem::Operations() {
  fuse_lowlevel_ops operations{};
  operations.init = [](void* self, fuse_conn_info* connection) {
    FileSystem& fs = *static_cast<FileSystem*>(self);
    fs.capabilities_ = Negotiate(*connection, RequestLoop::CurrentRequest());
    // libfuse ends the session unless this equals the mount option.
    connection->max_read = fs.options_.max_read_bytes;
  };
  AddNameOperations(operations);
  AddAttributeOperations(operations);
  AddDirectoryOperations(operations);
  AddFileOperations(operations);
  ReplayResponder::InterceptOperations(operations);
  return operations;
}

void FileSystem::EnableReplay(MountLocation mount) {
  notifier_.Submit([this, mount = std::move(mount)] { change_notifier_.SetMountLocation(mount); });
}

void FileSystem::SetReplayThread(pid_t thread_id) {
  replay_responder_.SetThread(thread_id);
  Notify([&] {
    if (RequestLoop* const loop = loop_) loop->SetInternalThread(thread_id);
  });
}

void FileSystem::Notify(absl::FunctionRef<void()> send) {
  const MutexLock lock(notify_mutex_);
  if (!may_notify_) return;
  ++notifying_;
  notify_mutex_.Unlock();
  send();
  notify_mutex_.Lock();
  --notifying_;
  notified_.NotifyAll();
}

void FileSystem::EndNotifications() {
  const MutexLock lock(notify_mutex_);
  may_notify_ = false;
  while (notifying_ > 0) notified_.Wait(notify_mutex_);
}

// A failure of these notifications means that the kernel had nothing cached.
void FileSystem::DropName(std::optional<KernelInode> parent, std::string_view name) {
  if (!parent) return;
  const std::string terminated(name);  // libfuse sends the byte after it too.
  Notify([&] {
    fuse_lowlevel_notify_inval_entry(session_, *parent, terminated.c_str(), name.size());
  });
}

void FileSystem::ExpireName(KernelInode parent, const std::string& name) {
  Notify([&] { ExpireEntry(session_, parent, name); });
}

bool FileSystem::DropAttributes(std::optional<KernelInode> inode, bool with_pages) {
  if (!inode) return false;
  int result = -ENOENT;
  Notify(
      [&] { result = fuse_lowlevel_notify_inval_inode(session_, *inode, with_pages ? 0 : -1, 0); });
  return result == 0;
}

void FileSystem::BindMergedDirectory(const Attributes& attributes) {
  if (!S_ISDIR(attributes.mode) || inodes_.Find(attributes.node)) return;
  const StatusOr<std::vector<NodeId>> members = vault_.GetMergedDirectories(attributes.node);
  if (!members.ok() || members->size() == 1) return;
  const MutexLock lock(binding_mutex_);
  const auto known = std::ranges::find_if(
      *members, [&](NodeId member) { return inodes_.Find(member).has_value(); });
  if (known != members->end()) inodes_.SwapNodes(*known, attributes.node);
}

Status FileSystem::FinishDirectoryChange(const Status& status) {
  return status.ok() && options_.syncs_directory_changes ? vault_.Sync() : status;
}

void FileSystem::TreeChanged(TreeChanges changes) {
  RetiredInodes retired_inodes;
  for (const NodeId file : changes.replaced_files) {
    if (const std::optional<InodeReference> retired = inodes_.Retire(file))
      retired_inodes.emplace(file, *retired);
  }
  notifier_.Submit([this, changes = std::move(changes), retired = std::move(retired_inodes)] {
    // The vault may be closed once notifications have ended.
    Notify([&] { change_notifier_.NotifyKernel(changes, retired); });
  });
}

void FileSystem::SnapshotChanged(std::string_view name) {
  const std::optional<KernelInode> snapshots = inodes_.Find({Scope::Kind::kSnapshots}, kRootNode);
  DropName(snapshots, name);
  DropAttributes(snapshots, true);
}

void FileSystem::PastChanged(Past changed) {
  const bool snapshots_too = changed == Past::kTimesAndSnapshots;
  const std::vector<KernelInode> retired = inodes_.RetireMoments(snapshots_too);
  const std::optional<KernelInode> top = inodes_.Find(Scope(), kRootNode);
  DropName(top, "at");
  if (snapshots_too) DropName(top, "snapshots");
  for (const KernelInode inode : retired) DropAttributes(inode, true);
}

void FileSystem::AwaitCloses() {
  RequestLoop* const loop = loop_;
  if (loop == nullptr) return;
  RequestLoop::AwaitOtherRequests([&] { Notify([&] { loop->AwaitCloses(WrittenInodes()); }); });
}

void FileSystem::FlushWrites(NodeId file) {
  if (const std::optional<KernelInode> inode = inodes_.Find(file)) FlushKernelPages(*inode);
}

void FileSystem::FlushKernelPages(KernelInode inode, off_t offset) {
  {
    const MutexLock lock(handles_mutex_);
    if (!writers_.contains(inode)) return;
  }
  RequestLoop::AwaitOtherRequests(
      [&] { Notify([&] { fuse_lowlevel_notify_inval_inode(session_, inode, offset, 0); }); });
}

std::vector<KernelInode> FileSystem::WrittenInodes() {
  const MutexLock lock(handles_mutex_);
  const auto inodes = std::views::keys(writers_);
  return {inodes.begin(), inodes.end()};
}

void FileSystem::FlushAllWrites() {
  for (const KernelInode inode : WrittenInodes()) FlushKernelPages(inode);
}

void FileSystem::FlushAllKernelPages(const std::string& mount_point) {
  if (!has_writers()) return;
  // syncfs sends pages in large requests, and the files' times, but may not wait for the pages.
  Notify([&] {
    const int root = open(mount_point.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0) return;
    syncfs(root);
    close(root);
  });
  FlushAllWrites();
}

bool FileSystem::has_writers() {
  const MutexLock lock(handles_mutex_);
  return !writers_.empty();
}

void FileSystem::NoteFailedWrite(KernelInode inode, uint64_t begin, uint64_t end, int error) {
  const MutexLock lock(handles_mutex_);
  const auto found = writers_.find(inode);
  if (found == writers_.end()) return;
  found->second.failed = true;
  if (begin < end) lost_writes_.AddRange(inode, begin, end, error, opened_handle_count_);
}

int FileSystem::GetLostWriteError(const fuse_file_info& info) {
  const MutexLock lock(handles_mutex_);
  const Held& held = handles_.at(info.fh);
  return lost_writes_.GetError(held.inode, held.sequence_number);
}

StatusOr<std::unique_ptr<FileHandle>> FileSystem::Open(KernelInode inode, bool write) {
  const auto [node, scope] = inodes_.TargetOf(inode);
  if (scope && write) return PosixError(EROFS);
  const OpenOptions options{.write = write, .caller_sets_times = capabilities_.writeback_cache};
  CFS_ASSIGN_OR_RETURN(auto handle,
                       scope ? archive_.Open(*scope, node) : vault_.OpenFile(node, options));
  if (inodes_.IsRetired(inode)) return PosixError(ESTALE);
  PrimePageCache(inode, *handle);
  return handle;
}

void FileSystem::PrimePageCache(KernelInode inode, FileHandle& handle) {
  // Whoever else opens or truncates the file waits here, or these bytes could cover newer ones.
  const MutexLock lock(priming_mutexes_[inode % priming_mutexes_.size()]);
  if (inodes_.MarkCached(inode) || handle.can_write()) return;
  const uint64_t size = handle.size();
  if (size == 0 || size > kMaxPrimedBytes) return;
  thread_local std::string scratch(kMaxPrimedBytes, '\0');
  const StatusOr<size_t> read = handle.ReadIfHeld(0, {scratch.data(), size});
  if (!read.ok()) return;  // The program's own read will fetch it, or fail.
  fuse_bufvec content{.count = 1, .buf = {{.size = *read, .mem = scratch.data(), .fd = -1}}};
  fuse_lowlevel_notify_store(session_, inode, 0, &content, FUSE_BUF_NO_SPLICE);
}

uint64_t FileSystem::AddHandle(KernelInode inode, std::unique_ptr<FileHandle> handle) {
  const auto number = reinterpret_cast<uint64_t>(handle.get());
  const MutexLock lock(handles_mutex_);
  if (handle->can_write()) ++writers_[inode].handles;
  handles_.emplace(number, Held{inode, std::move(handle), ++opened_handle_count_});
  return number;
}

Status FileSystem::CloseHandle(const fuse_file_info& info) {
  Held held;
  bool kernel_is_wrong = false;
  {
    const MutexLock lock(handles_mutex_);
    held = std::move(handles_.extract(info.fh).mapped());
    if (held.handle->can_write() && --writers_[held.inode].handles == 0) {
      kernel_is_wrong = writers_.extract(held.inode).mapped().failed;
      lost_writes_.RemoveRange(held.inode, 0, std::numeric_limits<uint64_t>::max());
    }
  }
  if (kernel_is_wrong) {
    const NodeId file = inodes_.NodeOf(held.inode);
    TreeChanged({{file}, vault_.GetNames(file).value_or(std::vector<Location>())});
  }
  return held.handle->Close();
}

Status FileSystem::CloseAllHandles() {
  const MutexLock lock(handles_mutex_);
  Status status;
  for (const auto& [number, held] : handles_) status.Update(held.handle->Close());
  handles_.clear();
  writers_.clear();
  return status;
}

bool FileSystem::has_handles() {
  const MutexLock lock(handles_mutex_);
  return !handles_.empty();
}

}  // namespace cipherfs
