// Requests on open directories. They keep no state: an offset says all.

#include <linux/fuse.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "fuse/replies.h"

namespace cipherfs {
namespace {

constexpr size_t kSmallestEntryBytes = sizeof(fuse_direntplus) + 8;
constexpr size_t kMaxEntriesPerReply = 1024;

Status OpenDirectory(FileSystem& fs, fuse_req_t request, fuse_ino_t, fuse_file_info* info) {
  if (fs.capabilities().can_skip_opendir) return PosixError(ENOSYS);
  info->keep_cache = 1;
  info->cache_readdir = 1;
  fuse_reply_open(request, info);
  return Ok();
}

// One reply to READDIRPLUS, and the references that it hands to the kernel.
class Listing {
 public:
  Listing(FileSystem& fs, fuse_req_t request, size_t room)
      : fs_(fs), request_(request), room_(room) {}
  ~Listing() {
    for (const KernelInode inode : references_) fs_.inodes().Forget(inode, 1);
  }
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  bool HasRoomFor(const std::string& name) const { return bytes_.size() + SizeOf(name) <= room_; }

  bool empty() const { return bytes_.empty(); }
  size_t max_entries() const { return std::min(room_ / kSmallestEntryBytes, kMaxEntriesPerReply); }

  // With no kernel inode, the kernel takes only the name, type and inode number.
  void Add(const std::string& name, const fuse_entry_param& entry, uint64_t next_offset) {
    if (entry.ino != 0) references_.push_back(entry.ino);
    const size_t size = SizeOf(name);
    bytes_.resize(bytes_.size() + size);
    fuse_add_direntry_plus(request_, &bytes_[bytes_.size() - size], size, name.c_str(), &entry,
                           static_cast<off_t>(next_offset));
  }

  void Reply() {
    if (fuse_reply_buf(request_, bytes_.data(), bytes_.size()) == 0) references_.clear();
  }

 private:
  size_t SizeOf(const std::string& name) const {
    return fuse_add_direntry_plus(request_, nullptr, 0, name.c_str(), nullptr, 0);
  }

  FileSystem& fs_;
  fuse_req_t request_;
  const size_t room_;
  std::string bytes_;
  std::vector<KernelInode> references_;
};

void AddDots(uint64_t offset, uint64_t self, uint64_t parent, Listing& listing) {
  const auto dot = [](uint64_t number) {
    fuse_entry_param entry{};
    entry.attr.st_ino = number;
    entry.attr.st_mode = S_IFDIR;
    return entry;
  };
  if (offset < 1) listing.Add(".", dot(self), 1);
  if (offset < 2) listing.Add("..", dot(parent), DirectoryCursors::kFirstEntryOffset);
}

Status ListPresent(FileSystem& fs, pid_t thread_id, NodeId directory, uint64_t offset,
                   Listing& listing) {
  const uint64_t self = InodeNumber(directory);
  if (offset < DirectoryCursors::kFirstEntryOffset) {
    CFS_ASSIGN_OR_RETURN(const NodeId parent, fs.vault().GetParent(directory));
    AddDots(offset, fs.inodes().GetIdentity(0, directory).inode_number,
            fs.inodes().GetIdentity(0, parent).inode_number, listing);
  }
  CFS_ASSIGN_OR_RETURN(const std::string after,
                       fs.cursors().PositionOf(self, offset, [&](const auto& matches) {
                         return fs.vault().FindPosition(directory, matches);
                       }));
  const uint64_t epoch = fs.inodes().epoch();
  CFS_ASSIGN_OR_RETURN(std::vector<DirectoryEntry> entries,
                       fs.vault().List(directory, after, listing.max_entries()));
  fs.walks().NoteListing(directory, entries);
  if (offset == 0 && !entries.empty())
    fs.delete_operations().NoteListingStart(thread_id, directory, entries.front().name);
  for (DirectoryEntry& entry : entries) {
    if (!listing.HasRoomFor(entry.name)) break;
    fs.BindMergedDirectory(entry.attributes);
    const KernelInode inode = fs.inodes().Remember(entry.attributes.node, epoch).value_or(0);
    listing.Add(entry.name, EntryOf(fs.inodes(), inode, entry.name, entry.attributes),
                fs.cursors().OffsetOf(self, std::move(entry.position)));
  }
  return Ok();
}

Status ListArchived(FileSystem& fs, const Scope& scope, NodeId directory, uint64_t offset,
                    Listing& listing) {
  const auto number_of = [&](NodeId node) {
    return Archive::InodeNumberOf(scope, {.node = node, .mode = S_IFDIR});
  };
  const uint64_t self = number_of(directory);
  if (offset < DirectoryCursors::kFirstEntryOffset) {
    CFS_ASSIGN_OR_RETURN(const NodeId parent, fs.vault().GetParent(directory, scope.at));
    AddDots(offset, self, number_of(parent), listing);
  }
  CFS_ASSIGN_OR_RETURN(const std::string after,
                       fs.cursors().PositionOf(self, offset, [&](const auto& matches) {
                         return fs.archive().FindPosition(scope, directory, matches);
                       }));
  CFS_ASSIGN_OR_RETURN(std::vector<Archive::Entry> entries,
                       fs.archive().List(scope, directory, after, listing.max_entries()));
  for (Archive::Entry& entry : entries) {
    if (!listing.HasRoomFor(entry.name)) break;
    // The kernel would have to ask again about what is not settled.
    const KernelInode inode =
        entry.scope.is_settled() ? fs.inodes().Remember(entry.scope, entry.attributes.node) : 0;
    listing.Add(entry.name, EntryOf(fs.inodes(), inode, entry.scope, entry.attributes),
                fs.cursors().OffsetOf(self, std::move(entry.position)));
  }
  return Ok();
}

Status ReadDirectory(FileSystem& fs, fuse_req_t request, fuse_ino_t inode, size_t room,
                     off_t signed_offset, fuse_file_info*) {
  const auto [directory, scope] = fs.inodes().TargetOf(inode);
  const auto offset = static_cast<uint64_t>(signed_offset);
  Listing listing(fs, request, room);
  CFS_RETURN_IF_ERROR(
      scope ? ListArchived(fs, *scope, directory, offset, listing)
            : ListPresent(fs, fuse_req_ctx(request)->pid, directory, offset, listing));
  // An empty reply completes the kernel's cache of the listing, unless its pages are gone.
  if (listing.empty() && !scope && fs.delete_operations().NoteListingEnd(directory))
    fs.DropAttributes(inode, /*with_pages=*/true);
  listing.Reply();
  return Ok();
}

Status SyncDirectory(FileSystem& fs, fuse_req_t request, fuse_ino_t, int, fuse_file_info*) {
  return ReplyIfOk(request, fs.vault().Sync());
}

}  // namespace

void AddDirectoryOperations(fuse_lowlevel_ops& operations) {
  operations.opendir = Callback<OpenDirectory>::Run;
  operations.readdirplus = Callback<ReadDirectory>::Run;
  operations.fsyncdir = Callback<SyncDirectory>::Run;
}

}  // namespace cipherfs
