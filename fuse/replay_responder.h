#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>
#include <string_view>

#include "fuse/inode_table.h"
#include "fuse/libfuse.h"
#include "fuse/replay_step.h"
#include "storage/base/mutex.h"

namespace cipherfs {

class FileSystem;

// Answers the requests that the replay thread's system calls cause, as if the current step's change
// had not happened yet, and never passes a change to the vault.
//
// Each entry that it returns has a timeout of 0, so no other thread can use one without asking
// again. Where no inode in use has to take part, it returns a placeholder: a new, retired inode.
// Thread-safe.
class ReplayResponder {
 public:
  explicit ReplayResponder(FileSystem& fs) : fs_(fs) {}

  // Routes the replay thread's requests in `operations` to the mount's responder.
  static void InterceptOperations(fuse_lowlevel_ops& operations);

  // 0 means that no replay thread is running.
  void SetThread(pid_t thread_id) { thread_id_ = thread_id; }
  bool IsReplayRequest(fuse_req_t request) const;

  // Returns the inode of the replay thread's last GETATTR, and forgets it.
  std::optional<KernelInode> TakeProbedInode() CFS_EXCLUDES(mutex_);
  // `step` must stay valid until EndStep. The inodes are those of its two parent directories.
  void BeginStep(const ReplayStep& step, KernelInode parent, KernelInode source_parent)
      CFS_EXCLUDES(mutex_);
  void EndStep() CFS_EXCLUDES(mutex_);

 private:
  struct StepState {
    const ReplayStep* step = nullptr;
    KernelInode parent = 0;
    KernelInode source_parent = 0;
    KernelInode subject = 0;  // The inode that was last returned for the step's node.
    bool subject_is_placeholder = false;
    bool returned_absent = false;  // For the name that the step creates.
  };

  // Each returns false, without a reply, to pass the request to the regular handler.
  bool Lookup(fuse_req_t request, fuse_ino_t parent, const char* name);
  bool GetAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);
  bool SetAttributes(fuse_req_t request, fuse_ino_t inode, struct stat* attributes, int fields,
                     fuse_file_info* info);
  bool Open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info);
  bool Create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
              fuse_file_info* info);
  bool MakeNode(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode, dev_t device);
  bool MakeDirectory(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode);
  bool Unlink(fuse_req_t request, fuse_ino_t parent, const char* name);
  bool RemoveDirectory(fuse_req_t request, fuse_ino_t parent, const char* name);
  bool Rename(fuse_req_t request, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
              const char* new_name, unsigned flags);
  bool RemoveXattr(fuse_req_t request, fuse_ino_t inode, const char* name);

  // Both add a reference to the inode that they return.
  fuse_entry_param MakeSubjectEntry() CFS_REQUIRES(mutex_);
  std::optional<fuse_entry_param> FindExistingInode(const ReplayStep& step);
  fuse_entry_param MakePlaceholderEntry() const CFS_REQUIRES(mutex_);
  void ReplyCreated(fuse_req_t request, fuse_file_info* info) CFS_EXCLUDES(mutex_);

  FileSystem& fs_;
  std::atomic<pid_t> thread_id_ = 0;
  // The replay thread makes one request at a time, so this is uncontended, and may be held across
  // calls of the vault.
  Mutex mutex_;
  StepState state_ CFS_GUARDED_BY(mutex_);
  std::optional<KernelInode> probed_inode_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
