#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "fuse/capabilities.h"
#include "fuse/change_notifier.h"
#include "fuse/delete_operations.h"
#include "fuse/directory_cursors.h"
#include "fuse/inode_table.h"
#include "fuse/libfuse.h"
#include "fuse/lost_writes.h"
#include "fuse/replay_responder.h"
#include "fuse/session_options.h"
#include "fuse/walk_prefetcher.h"
#include "storage/base/worker_pool.h"
#include "vault/vault.h"

namespace cipherfs {

// What the handlers of one mount's requests share. Thread-safe.
class FileSystem final : public ChangeListener {
 public:
  explicit FileSystem(Vault& vault, const SessionOptions& options = {});

  static FileSystem& Of(fuse_req_t request) {
    return *static_cast<FileSystem*>(fuse_req_userdata(request));
  }
  static fuse_lowlevel_ops Operations();

  Vault& vault() { return vault_; }
  const Archive& archive() const { return archive_; }
  InodeTable& inodes() { return inodes_; }
  DeleteOperations& delete_operations() { return delete_operations_; }
  DirectoryCursors& cursors() { return cursors_; }
  WalkPrefetcher& walks() { return walks_; }
  LostWrites& lost_writes() { return lost_writes_; }
  ReplayResponder& replay_responder() { return replay_responder_; }
  const Capabilities& capabilities() const { return capabilities_; }

  // Before the first request. The session must outlive the requests.
  void SetSession(fuse_session* session) { session_ = session; }
  // Before the first TreeChanged. Starts the thread that notifies the kernel.
  Status StartNotifier() { return notifier_.StartFirstThread(); }
  // Once requests are being answered. Lets the notifier make system calls on the mount.
  void EnableReplay(MountLocation mount);
  // Marks the requests of `thread_id` as replayed changes, until this is called with 0.
  void SetReplayThread(pid_t thread_id);
  // It must last until EndNotifications.
  void SetLoop(RequestLoop& loop) { loop_ = &loop; }
  // Waits for the notifications under way, and sends no more. Each can wait for a request, so this
  // must come before requests stop being answered.
  void EndNotifications() CFS_EXCLUDES(notify_mutex_);

  // Runs `send`, which may wait for requests, unless notifications have ended.
  void Notify(absl::FunctionRef<void()> send) CFS_EXCLUDES(notify_mutex_);
  // These three do nothing for an inode that the kernel lacks.
  void DropName(std::optional<KernelInode> parent, std::string_view name);
  void ExpireName(KernelInode parent, const std::string& name);
  // Returns whether the kernel has the inode.
  bool DropAttributes(std::optional<KernelInode> inode, bool with_pages);
  // Call before giving the kernel a directory. If it holds one that is merged with it, that inode
  // becomes this directory's, so that its dentry stays valid.
  void BindMergedDirectory(const Attributes& attributes);
  // Returns `status`, which is a directory change's. With dirsync, first makes the change durable.
  Status FinishDirectoryChange(const Status& status);

  void TreeChanged(TreeChanges changes) override;
  void AwaitChanges() override { notifier_.Drain(); }
  void AwaitCloses() override;
  void FlushWrites(NodeId file) override;
  void FlushAllWrites() override;
  void SnapshotChanged(std::string_view name) override;
  void PastChanged(Past changed) override;
  // Has the kernel send a file's dirty pages from `offset` on, and waits for them.
  void FlushKernelPages(KernelInode inode, off_t offset = 0) CFS_EXCLUDES(handles_mutex_);
  void FlushAllKernelPages(const std::string& mount_point) CFS_EXCLUDES(handles_mutex_);
  bool has_writers() CFS_EXCLUDES(handles_mutex_);
  // The kernel now holds a size and pages that the vault lacks. It is made to drop them at close.
  // The file's open writers get `error` from close until [begin, end) is written again.
  void NoteFailedWrite(KernelInode inode, uint64_t begin, uint64_t end, int error)
      CFS_EXCLUDES(handles_mutex_);
  // Returns that error for one handle, or 0.
  int GetLostWriteError(const fuse_file_info& info) CFS_EXCLUDES(handles_mutex_);

  // ESTALE for a retired inode, which makes the kernel look the name up again.
  StatusOr<std::unique_ptr<FileHandle>> Open(KernelInode inode, bool write);
  // The result goes into fuse_file_info::fh.
  uint64_t AddHandle(KernelInode inode, std::unique_ptr<FileHandle> handle)
      CFS_EXCLUDES(handles_mutex_);
  static FileHandle& HandleOf(const fuse_file_info& info) {
    return *reinterpret_cast<FileHandle*>(info.fh);
  }
  Status CloseHandle(const fuse_file_info& info) CFS_EXCLUDES(handles_mutex_);
  // The kernel sends no RELEASE once it is unmounted.
  Status CloseAllHandles() CFS_EXCLUDES(handles_mutex_);
  bool has_handles() CFS_EXCLUDES(handles_mutex_);

 private:
  struct Held {
    KernelInode inode = 0;
    std::unique_ptr<FileHandle> handle;
    uint64_t sequence_number = 0;
  };

  struct Writers {
    size_t handles = 0;
    bool failed = false;
  };

  std::vector<KernelInode> WrittenInodes() CFS_EXCLUDES(handles_mutex_);
  // On the first open of a small file, gives the kernel its content unasked, which saves a request.
  void PrimePageCache(KernelInode inode, FileHandle& handle);

  Vault& vault_;
  const Archive archive_;
  const SessionOptions options_;
  InodeTable inodes_;
  DeleteOperations delete_operations_{SystemClock()};
  DirectoryCursors cursors_;
  WalkPrefetcher walks_{*this};
  LostWrites lost_writes_;
  ReplayResponder replay_responder_{*this};
  ChangeNotifier change_notifier_{*this};  // Used by the jobs of `notifier_`.
  Capabilities capabilities_;              // Set by the first request.

  Mutex handles_mutex_;
  absl::flat_hash_map<uint64_t, Held> handles_ CFS_GUARDED_BY(handles_mutex_);
  absl::flat_hash_map<KernelInode, Writers> writers_ CFS_GUARDED_BY(handles_mutex_);
  uint64_t opened_handle_count_ CFS_GUARDED_BY(handles_mutex_) = 0;
  std::array<Mutex, 16> priming_mutexes_;  // By inode.
  Mutex binding_mutex_;  // Keeps two lookups from swapping the same directories twice.
  fuse_session* session_ = nullptr;
  std::atomic<RequestLoop*> loop_ = nullptr;

  Mutex notify_mutex_;
  CondVar notified_;
  bool may_notify_ CFS_GUARDED_BY(notify_mutex_) = true;
  size_t notifying_ CFS_GUARDED_BY(notify_mutex_) = 0;
  // Dropping a name waits for its directory's lock, which requests hold, so no handler does it.
  WorkerPool notifier_{1};
};

// Each fills in its part of the table.
void AddNameOperations(fuse_lowlevel_ops& operations);
void AddAttributeOperations(fuse_lowlevel_ops& operations);
void AddDirectoryOperations(fuse_lowlevel_ops& operations);
void AddFileOperations(fuse_lowlevel_ops& operations);

}  // namespace cipherfs
