#pragma once

#include <sys/types.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/bytes.h"

namespace cipherfs {

struct DiskSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;       // Including what only root may use.
  uint64_t available_bytes = 0;  // For an ordinary user.
};

// Two equal values describe one file that has not changed in between.
struct FileInfo {
  enum class Kind : uint8_t { kRegular, kDirectory, kLink, kOther };

  Kind kind = Kind::kOther;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  uint64_t change_nanos = 0;
  bool is_sparse = false;  // It takes less space than `size`. Not compared, as ZFS updates it late.

  bool IsSameFile(const FileInfo& other) const {
    return device == other.device && inode == other.inode;
  }
  friend bool operator==(const FileInfo& a, const FileInfo& b) {
    return a.kind == b.kind && a.IsSameFile(b) && a.size == b.size &&
           a.change_nanos == b.change_nanos;
  }
};

// How this process reaches a directory.
struct AccessInfo {
  bool is_writable = true;
  // False for NFS, SMB, FUSE and any unknown file system, where a directory's lock does not
  // exclude other hosts and lookups may be stale.
  bool is_local = true;
  // Letters and digits that identify this boot and network namespace. Empty for a disk that no
  // other host can reach.
  std::string host_id = {};
};

// The system calls that storage makes, so that tests can race, fail and forget them. Thread-safe.
// A negative result is minus an errno, and never EINTR. No call follows a link.
class Disk {
 public:
  enum class OpenMode : uint8_t {
    kSearch,     // A directory that need not be readable; good only as a `directory` argument.
    kDirectory,  // A directory to list, sync or lock.
    kRead,       // Anything else. Does not wait for a FIFO or device.
    kCreate,     // A new file with mode 0600, to read and write.
  };
  enum class IfExists : uint8_t { kFail, kReplace };

  virtual ~Disk() = default;

  // These two return a descriptor that is closed on exec. The root is opened as kSearch.
  virtual int OpenRoot() = 0;
  virtual int OpenAt(int directory, const std::string& name, OpenMode mode) = 0;
  virtual void Close(int descriptor) = 0;

  virtual int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) = 0;
  // kFail gives EINVAL on a file system that cannot do it atomically.
  virtual int RenameAt(int directory, const std::string& from, const std::string& to,
                       IfExists if_exists) = 0;
  // Replaces `to`. Each of the two changes is durable once its directory is synced.
  virtual int MoveAt(int from_directory, const std::string& from, int to_directory,
                     const std::string& to) = 0;
  virtual int UnlinkAt(int directory, const std::string& name) = 0;
  // An empty name stands for the descriptor itself, which may then be a file.
  virtual int StatAt(int directory, const std::string& name, FileInfo& info) = 0;
  // A directory by its absolute path, at one stroke. Fails if any component is a link. It is only a
  // short cut, so a disk need not have it.
  virtual int StatDirectory(const std::string& /*path*/, FileInfo& /*info*/) { return -ENOSYS; }
  // Appends every name but "." and "..".
  virtual int List(int directory, std::vector<std::string>& names) = 0;

  // These two return a count, which may be short.
  virtual ssize_t Read(int file, uint64_t offset, MutableBytes out) = 0;
  virtual ssize_t Write(int file, uint64_t offset, std::string_view bytes) = 0;
  // Turns O_DIRECT on or off.
  virtual int SetDirect(int file, bool direct) = 0;
  // Reserves space for the first `size` bytes, and grows a shorter file with zeros.
  virtual int Allocate(int file, uint64_t size) = 0;
  virtual int SyncData(int file) = 0;
  virtual int SyncDirectory(int directory) = 0;

  virtual int Space(int descriptor, DiskSpace& space) = 0;
  // An exclusive flock that does not wait.
  virtual int TryLock(int descriptor) = 0;
  // A lock of the open file description that does not wait, which file servers honour too. It is
  // exclusive for a kCreate descriptor and shared for a kRead one. EWOULDBLOCK on a conflict.
  virtual int TryRecordLock(int /*file*/) { return -ENOLCK; }
  virtual AccessInfo GetAccessInfo(int /*directory*/) { return {}; }

  virtual int WorkingDirectory(std::string& path) = 0;
  // Where the links in an absolute path lead at the moment. For messages, never for I/O.
  virtual std::string ResolveLinks(const std::string& path) = 0;
};

Disk& SystemDisk();

}  // namespace cipherfs
