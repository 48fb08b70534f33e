#include "fuse/replay_responder.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

#include "fuse/replies.h"

namespace cipherfs {
namespace {

template <auto Handler, class... Arguments>
void InterceptOperation(void (*&operation)(fuse_req_t, Arguments...)) {
  static const auto kRegularHandler = operation;
  operation = [](fuse_req_t request, Arguments... arguments) {
    ReplayResponder& responder = FileSystem::Of(request).replay_responder();
    if (!responder.IsReplayRequest(request) || !(responder.*Handler)(request, arguments...))
      kRegularHandler(request, arguments...);
  };
}

bool CreatesName(ReplayStep::Kind kind) {
  using enum ReplayStep::Kind;
  return kind == kCreateFile || kind == kCreateSpecialFile || kind == kCreateDirectory ||
         kind == kRename;
}

// ESTALE makes the kernel repeat the call with new lookups. It is for a call that used a cached
// dentry, which another thread may have added and whose timeout is not 0.
bool ReplyOkOrStale(fuse_req_t request, bool is_ok) {
  fuse_reply_err(request, is_ok ? 0 : ESTALE);
  return true;
}

}  // namespace

void ReplayResponder::InterceptOperations(fuse_lowlevel_ops& operations) {
  InterceptOperation<&ReplayResponder::Lookup>(operations.lookup);
  InterceptOperation<&ReplayResponder::GetAttributes>(operations.getattr);
  InterceptOperation<&ReplayResponder::SetAttributes>(operations.setattr);
  InterceptOperation<&ReplayResponder::Open>(operations.open);
  InterceptOperation<&ReplayResponder::Create>(operations.create);
  InterceptOperation<&ReplayResponder::MakeNode>(operations.mknod);
  InterceptOperation<&ReplayResponder::MakeDirectory>(operations.mkdir);
  InterceptOperation<&ReplayResponder::Unlink>(operations.unlink);
  InterceptOperation<&ReplayResponder::RemoveDirectory>(operations.rmdir);
  InterceptOperation<&ReplayResponder::Rename>(operations.rename);
  InterceptOperation<&ReplayResponder::RemoveXattr>(operations.removexattr);
}

bool ReplayResponder::IsReplayRequest(fuse_req_t request) const {
  const pid_t thread_id = thread_id_;
  return thread_id != 0 && fuse_req_ctx(request)->pid == thread_id;
}

std::optional<KernelInode> ReplayResponder::TakeProbedInode() {
  const MutexLock lock(mutex_);
  return std::exchange(probed_inode_, std::nullopt);
}

void ReplayResponder::BeginStep(const ReplayStep& step, KernelInode parent,
                                KernelInode source_parent) {
  const MutexLock lock(mutex_);
  state_ = {.step = &step, .parent = parent, .source_parent = source_parent};
}

void ReplayResponder::EndStep() {
  const MutexLock lock(mutex_);
  state_ = {};
}

std::optional<fuse_entry_param> ReplayResponder::FindExistingInode(const ReplayStep& step) {
  InodeTable& inodes = fs_.inodes();
  const bool uses_current_inode =
      step.is_directory || (step.kind == ReplayStep::Kind::kRename && !step.old_inode);
  if (!uses_current_inode && !step.old_inode) return std::nullopt;
  const uint64_t epoch = inodes.epoch();
  const StatusOr<Attributes> attributes = fs_.vault().GetAttributes(step.node);
  if (!attributes.ok()) return std::nullopt;
  if (!uses_current_inode) {
    if (!inodes.AddReferenceIfHeld(*step.old_inode)) return std::nullopt;
    return EntryOf(inodes, step.old_inode->inode, *attributes);
  }
  if (step.kind == ReplayStep::Kind::kRemoveDirectory && attributes->links > 0) return std::nullopt;
  fs_.BindMergedDirectory(*attributes);
  if (!inodes.Find(step.node)) return std::nullopt;
  const std::optional<KernelInode> inode = inodes.Remember(step.node, epoch);
  if (!inode) return std::nullopt;
  return EntryOf(inodes, *inode, *attributes);
}

fuse_entry_param ReplayResponder::MakePlaceholderEntry() const {
  const ReplayStep& step = *state_.step;
  const auto type = static_cast<uint32_t>(step.is_directory ? S_IFDIR : S_IFREG);
  fuse_entry_param entry =
      EntryOf(fs_.inodes(), state_.subject,
              {.node = step.node, .mode = type | S_IRWXU, .uid = geteuid(), .gid = getegid()});
  entry.attr.st_nlink = 1;
  return entry;
}

fuse_entry_param ReplayResponder::MakeSubjectEntry() {
  std::optional<fuse_entry_param> entry = FindExistingInode(*state_.step);
  state_.subject_is_placeholder = !entry;
  state_.subject = entry ? entry->ino : fs_.inodes().AddRetired(state_.step->node);
  if (!entry) entry = MakePlaceholderEntry();
  entry->entry_timeout = 0;
  return *entry;
}

bool ReplayResponder::Lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const MutexLock lock(mutex_);
  const ReplayStep* const step = state_.step;
  if (step == nullptr) return false;
  const bool is_entry = parent == state_.parent && name == step->entry.name;
  if (is_entry && CreatesName(step->kind)) {
    state_.returned_absent = true;
    ReplyEntry(request, {.ino = 0, .entry_timeout = 0});
  } else if (is_entry || (parent == state_.source_parent && name == step->source.name)) {
    ReplyEntry(request, MakeSubjectEntry());
  } else {
    return false;
  }
  return true;
}

bool ReplayResponder::GetAttributes(fuse_req_t request, fuse_ino_t inode, fuse_file_info*) {
  const MutexLock lock(mutex_);
  probed_inode_ = inode;
  if (inode != state_.subject || !state_.subject_is_placeholder) return false;
  const fuse_entry_param entry = MakePlaceholderEntry();
  fuse_reply_attr(request, &entry.attr, entry.attr_timeout);
  return true;
}

bool ReplayResponder::SetAttributes(fuse_req_t request, fuse_ino_t inode, struct stat* attributes,
                                    int fields, fuse_file_info* info) {
  if (info != nullptr && info->fh != 0 && (fields & FUSE_SET_ATTR_MTIME) != 0) {
    // The kernel is writing back the times of a file that a program has open. It sends a new mtime
    // only once, so that must be saved.
    const StatusOr<Attributes> saved = FileSystem::HandleOf(*info).GetAttributes();
    const Timestamp mtime{.seconds = attributes->st_mtim.tv_sec,
                          .nanos = static_cast<uint32_t>(attributes->st_mtim.tv_nsec)};
    if (saved.ok() && saved->mtime != mtime) return false;
  } else if ((fields & FUSE_SET_ATTR_MTIME) != 0 && !fs_.inodes().IsRetired(inode)) {
    // Succeeding would make the kernel keep the replay's mtime for a current inode.
    return ReplyOkOrStale(request, false);
  }
  if (!GetAttributes(request, inode, info)) ReplyAttributes(request, inode, info);
  return true;
}

bool ReplayResponder::Open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* info) {
  const MutexLock lock(mutex_);
  // The kernel may write a file's dirty pages through any handle, and this one has no FileHandle.
  if (inode != state_.subject || !state_.subject_is_placeholder)
    return ReplyOkOrStale(request, false);
  info->fh = 0;
  fuse_reply_open(request, info);
  return true;
}

void ReplayResponder::ReplyCreated(fuse_req_t request, fuse_file_info* info) {
  const MutexLock lock(mutex_);
  if (state_.step == nullptr) {
    fuse_reply_err(request, EPERM);
    return;
  }
  const fuse_entry_param entry = MakeSubjectEntry();
  if (info == nullptr) {
    ReplyEntry(request, entry);
    return;
  }
  info->fh = 0;
  if (fuse_reply_create(request, &entry, info) != 0) fs_.inodes().Forget(entry.ino, 1);
}

bool ReplayResponder::Create(fuse_req_t request, fuse_ino_t, const char*, mode_t,
                             fuse_file_info* info) {
  ReplyCreated(request, info);
  return true;
}

bool ReplayResponder::MakeNode(fuse_req_t request, fuse_ino_t, const char*, mode_t, dev_t) {
  ReplyCreated(request, nullptr);
  return true;
}

bool ReplayResponder::MakeDirectory(fuse_req_t request, fuse_ino_t, const char*, mode_t) {
  ReplyCreated(request, nullptr);
  return true;
}

bool ReplayResponder::Unlink(fuse_req_t request, fuse_ino_t, const char*) {
  const MutexLock lock(mutex_);
  return ReplyOkOrStale(request, state_.subject != 0);
}

bool ReplayResponder::RemoveDirectory(fuse_req_t request, fuse_ino_t, const char*) {
  const MutexLock lock(mutex_);
  // The kernel marks the inode dead, so the directory needs a new one if it is shown again.
  if (state_.subject != 0 && !state_.subject_is_placeholder) fs_.inodes().Retire(state_.step->node);
  return ReplyOkOrStale(request, state_.subject != 0);
}

bool ReplayResponder::Rename(fuse_req_t request, fuse_ino_t, const char*, fuse_ino_t, const char*,
                             unsigned) {
  const MutexLock lock(mutex_);
  return ReplyOkOrStale(request, state_.subject != 0 && state_.returned_absent);
}

// chown removes a file's capabilities.
bool ReplayResponder::RemoveXattr(fuse_req_t request, fuse_ino_t, const char*) {
  fuse_reply_err(request, 0);
  return true;
}

}  // namespace cipherfs
