// Requests that find, make and remove names.

#include <cerrno>
#include <cstdio>
#include <span>

#include "fuse/replies.h"

namespace cipherfs {
namespace {

Location At(FileSystem& fs, fuse_ino_t parent, const char* name) {
  return {.directory = fs.inodes().NodeOf(parent), .name = name};
}

Status ReplyArchived(FileSystem& fs, fuse_req_t request, const Archive::Entry& found) {
  const KernelInode inode = fs.inodes().Remember(found.scope, found.attributes.node);
  ReplyEntry(request, EntryOf(fs.inodes(), inode, found.scope, found.attributes));
  return Ok();
}

Status ReplyAbsent(fuse_req_t request, double cache_seconds) {
  ReplyEntry(request, {.ino = 0, .entry_timeout = cache_seconds});
  return Ok();
}

Status Lookup(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name) {
  const auto [directory, scope] = fs.inodes().TargetOf(parent);
  if (scope) {
    CFS_ASSIGN_OR_RETURN(const auto found, fs.archive().Lookup(*scope, directory, name));
    if (found) return ReplyArchived(fs, request, *found);
    return ReplyAbsent(request, scope->is_settled() ? kCacheSeconds : 0);
  }
  while (true) {
    const uint64_t epoch = fs.inodes().epoch();
    CFS_ASSIGN_OR_RETURN(const auto found, fs.vault().Lookup(directory, name));
    if (!found && directory == kRootNode && name == kArchiveName) {
      return ReplyArchived(fs, request, fs.archive().Top());
    }
    if (!found) return ReplyAbsent(request, CacheSecondsOf(name));
    fs.BindMergedDirectory(*found);
    if (const auto inode = fs.inodes().Remember(found->node, epoch)) {
      ReplyEntry(request, EntryOf(fs.inodes(), *inode, name, *found));
      fs.walks().NoteLookup(directory);
      return Ok();
    }
  }
}

void Forget(fuse_req_t request, fuse_ino_t inode, uint64_t references) {
  FileSystem::Of(request).inodes().Forget(inode, references);
  fuse_reply_none(request);
}

void ForgetMany(fuse_req_t request, size_t count, fuse_forget_data* forgets) {
  for (const fuse_forget_data& forget : std::span(forgets, count)) {
    FileSystem::Of(request).inodes().Forget(forget.ino, forget.nlookup);
  }
  fuse_reply_none(request);
}

Status ReplyMade(FileSystem& fs, fuse_req_t request, const StatusOr<Attributes>& made) {
  CFS_RETURN_IF_ERROR(fs.FinishDirectoryChange(made.status()));
  ReplyEntry(request, EntryOf(fs.inodes(), *fs.inodes().Remember(made->node, std::nullopt), *made));
  return Ok();
}

Status MakeNode(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
                mode_t mode, dev_t device) {
  fs.delete_operations().NoteCreation(fuse_req_ctx(request)->pid);
  NewNode node = NewNodeFor(request, mode);
  node.device = device;
  return ReplyMade(fs, request, fs.vault().Create(At(fs, parent, name), node));
}

Status MakeDirectory(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
                     mode_t mode) {
  return MakeNode(fs, request, parent, name, S_IFDIR | (mode & ALLPERMS), 0);
}

Status MakeSymlink(FileSystem& fs, fuse_req_t request, const char* target, fuse_ino_t parent,
                   const char* name) {
  CFS_RETURN_IF_ERROR(RequirePresent(fs, parent));
  NewNode node = NewNodeFor(request, S_IFLNK | ACCESSPERMS);
  node.link_target = target;
  return ReplyMade(fs, request, fs.vault().Create(At(fs, parent, name), node));
}

Status ReadLink(FileSystem& fs, fuse_req_t request, fuse_ino_t inode) {
  const auto [node, scope] = fs.inodes().TargetOf(inode);
  CFS_ASSIGN_OR_RETURN(const std::string target,
                       scope ? fs.archive().ReadLink(*scope, node) : fs.vault().ReadLink(node));
  fuse_reply_readlink(request, target.c_str());
  return Ok();
}

Status Link(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, fuse_ino_t parent,
            const char* name) {
  CFS_RETURN_IF_ERROR(RequirePresent(fs, parent));
  fs.FlushKernelPages(inode);
  return ReplyMade(fs, request, fs.vault().Link(fs.inodes().NodeOf(inode), At(fs, parent, name)));
}

// The kernel does not send a file's dirty pages before it renames it.
Status FlushSource(FileSystem& fs, fuse_ino_t parent, const char* name) {
  if (!fs.has_writers()) return Ok();
  CFS_ASSIGN_OR_RETURN(const auto found, fs.vault().Lookup(fs.inodes().NodeOf(parent), name));
  if (found) fs.FlushWrites(found->node);
  return Ok();
}

uint32_t GetDeleteOperation(FileSystem& fs, fuse_req_t request, const Location& location,
                            std::optional<NodeId> removed_directory = {}) {
  const DeleteOperations::Removal removal = fs.delete_operations().NoteRemoval(
      fuse_req_ctx(request)->pid, location, removed_directory,
      [&](NodeId directory) { return fs.vault().GetParent(directory).value_or(kRootNode); });
  for (const NodeId ancestor : removal.cached_ancestors)
    fs.DropAttributes(fs.inodes().Find(ancestor), /*with_pages=*/true);
  return removal.operation;
}

Status Unlink(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name) {
  const Location location = At(fs, parent, name);
  const uint32_t operation = GetDeleteOperation(fs, request, location);
  return ReplyIfOk(request, fs.FinishDirectoryChange(fs.vault().Unlink(location, operation)));
}

Status RemoveDirectory(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name) {
  const Location location = At(fs, parent, name);
  CFS_ASSIGN_OR_RETURN(const auto found, fs.vault().Lookup(location.directory, name));
  const uint32_t operation =
      GetDeleteOperation(fs, request, location, found ? std::optional(found->node) : std::nullopt);
  return ReplyIfOk(request,
                   fs.FinishDirectoryChange(fs.vault().RemoveDirectory(location, operation)));
}

Status Rename(FileSystem& fs, fuse_req_t request, fuse_ino_t parent, const char* name,
              fuse_ino_t new_parent, const char* new_name, unsigned flags) {
  CFS_RETURN_IF_ERROR(RequirePresent(fs, new_parent));
  RenameMode mode = RenameMode::kReplace;
  if (flags == RENAME_NOREPLACE) {
    mode = RenameMode::kNoReplace;
  } else if (flags == RENAME_EXCHANGE) {
    mode = RenameMode::kExchange;
  } else if (flags != 0) {
    return PosixError(EINVAL);
  }
  CFS_RETURN_IF_ERROR(FlushSource(fs, parent, name));
  if (mode == RenameMode::kExchange) CFS_RETURN_IF_ERROR(FlushSource(fs, new_parent, new_name));
  return ReplyIfOk(request, fs.FinishDirectoryChange(fs.vault().Rename(
                                At(fs, parent, name), At(fs, new_parent, new_name), mode)));
}

}  // namespace

void AddNameOperations(fuse_lowlevel_ops& operations) {
  operations.lookup = Callback<Lookup>::Run;
  operations.forget = Forget;
  operations.forget_multi = ForgetMany;
  operations.mknod = Callback<MakeNode>::RunChange;
  operations.mkdir = Callback<MakeDirectory>::RunChange;
  operations.symlink = Callback<MakeSymlink>::Run;
  operations.readlink = Callback<ReadLink>::Run;
  operations.link = Callback<Link>::RunChange;
  operations.unlink = Callback<Unlink>::RunChange;
  operations.rmdir = Callback<RemoveDirectory>::RunChange;
  operations.rename = Callback<Rename>::RunChange;
}

}  // namespace cipherfs
