#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "storage/base/clock.h"
#include "storage/base/procfs.h"
#include "storage/disk/disk.h"
#include "storage/disk/sharing_disk.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinkHops = 40;  // The kernel's limit.

// Repeats an interrupted call, and turns a failure into minus errno.
template <class Call>
auto Invoke(Call call) -> decltype(call()) {
  while (true) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) return -errno;
  }
}

int FlagsFor(Disk::OpenMode mode) {
  constexpr int kAlways = O_CLOEXEC | O_NOFOLLOW;
  switch (mode) {
    case Disk::OpenMode::kSearch:
      return kAlways | O_PATH | O_DIRECTORY;
    case Disk::OpenMode::kDirectory:
      return kAlways | O_RDONLY | O_DIRECTORY;
    case Disk::OpenMode::kRead:
      return kAlways | O_RDONLY | O_NONBLOCK | O_NOCTTY;
    case Disk::OpenMode::kCreate:
      return kAlways | O_RDWR | O_CREAT | O_EXCL;
  }
  return kAlways;
}

FileInfo::Kind KindOf(mode_t mode) {
  if (S_ISREG(mode)) return FileInfo::Kind::kRegular;
  if (S_ISDIR(mode)) return FileInfo::Kind::kDirectory;
  return S_ISLNK(mode) ? FileInfo::Kind::kLink : FileInfo::Kind::kOther;
}

bool IsLocalFileSystem(int directory) {
  constexpr uint32_t kBcachefsMagic = 0xca451a4e;
  constexpr uint32_t kExfatMagic = 0x2011bab0;
  constexpr uint32_t kNtfs3Magic = 0x7366746e;
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr auto kLocalTypes = std::to_array<uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC,
       OVERLAYFS_SUPER_MAGIC, ECRYPTFS_SUPER_MAGIC, MSDOS_SUPER_MAGIC, kBcachefsMagic, kExfatMagic,
       kNtfs3Magic, kZfsMagic});
  struct statfs found = {};
  return Invoke([&] { return fstatfs(directory, &found); }) == 0 &&
         std::ranges::contains(kLocalTypes, static_cast<uint32_t>(found.f_type));
}

std::string ReadHostId() {
  const std::string id = ReadBootId();
  struct stat network = {};
  if (!id.empty() && stat("/proc/self/ns/net", &network) == 0)
    return id + std::to_string(network.st_ino);
  // Without procfs, each process counts as a host of its own.
  return "pid" + std::to_string(getpid()) + "at" +
         std::to_string(std::chrono::system_clock::now().time_since_epoch().count());
}

class KernelDisk final : public Disk {
 public:
  explicit KernelDisk(mode_t file_mode) : file_mode_(file_mode) {}

  int OpenRoot() override { return OpenAt(AT_FDCWD, "/", OpenMode::kSearch); }

  int OpenAt(int directory, const std::string& name, OpenMode mode) override {
    return Invoke([&] { return openat(directory, name.c_str(), FlagsFor(mode), file_mode_); });
  }

  void Close(int descriptor) override { close(descriptor); }

  int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) override {
    return Invoke([&] { return mkdirat(directory, name.c_str(), mode); });
  }

  int RenameAt(int directory, const std::string& from, const std::string& to,
               IfExists if_exists) override {
    const unsigned flags = if_exists == IfExists::kFail ? RENAME_NOREPLACE : 0;
    return Invoke([&] { return renameat2(directory, from.c_str(), directory, to.c_str(), flags); });
  }

  int MoveAt(int from_directory, const std::string& from, int to_directory,
             const std::string& to) override {
    return Invoke([&] { return renameat(from_directory, from.c_str(), to_directory, to.c_str()); });
  }

  int UnlinkAt(int directory, const std::string& name) override {
    return Invoke([&] { return unlinkat(directory, name.c_str(), 0); });
  }

  int StatAt(int directory, const std::string& name, FileInfo& info) override {
    struct stat found = {};
    const int result = Invoke([&] {
      return fstatat(directory, name.c_str(), &found, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
    });
    info = {
        .kind = KindOf(found.st_mode),
        .device = found.st_dev,
        .inode = found.st_ino,
        .size = static_cast<uint64_t>(found.st_size),
        .change_nanos = (static_cast<uint64_t>(found.st_ctim.tv_sec) * Timestamp::kNanosPerSecond) +
                        static_cast<uint64_t>(found.st_ctim.tv_nsec),
        .is_sparse = found.st_blocks * S_BLKSIZE < found.st_size,
    };
    return result;
  }

  int StatDirectory(const std::string& path, FileInfo& info) override {
    const open_how how{.flags = static_cast<uint64_t>(FlagsFor(OpenMode::kSearch)),
                       .resolve = RESOLVE_NO_SYMLINKS};
    const auto directory = static_cast<int>(
        Invoke([&] { return syscall(SYS_openat2, AT_FDCWD, path.c_str(), &how, sizeof(how)); }));
    if (directory < 0) return directory;
    const int result = StatAt(directory, "", info);
    Close(directory);
    return result;
  }

  int List(int directory, std::vector<std::string>& names) override {
    // A descriptor of its own, because concurrent listings must not share a position.
    const int descriptor = OpenAt(directory, ".", OpenMode::kDirectory);
    if (descriptor < 0) return descriptor;
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(descriptor), closedir);
    if (!stream) {
      const int error = errno;
      close(descriptor);
      return -error;
    }
    while (true) {
      errno = 0;
      const dirent* entry = readdir(stream.get());
      if (entry == nullptr) return -errno;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
  }

  ssize_t Read(int file, uint64_t offset, MutableBytes out) override {
    return Invoke([&] { return pread(file, out.data(), out.size(), static_cast<off_t>(offset)); });
  }

  ssize_t Write(int file, uint64_t offset, std::string_view bytes) override {
    return Invoke(
        [&] { return pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
  }

  int SetDirect(int file, bool direct) override {
    return Invoke([&] { return fcntl(file, F_SETFL, direct ? O_DIRECT : 0); });
  }

  int Allocate(int file, uint64_t size) override {
    return Invoke([&] { return fallocate(file, 0, 0, static_cast<off_t>(size)); });
  }

  int SyncData(int file) override {
    return Invoke([&] { return fdatasync(file); });
  }

  int SyncDirectory(int directory) override {
    return Invoke([&] { return fsync(directory); });
  }

  int Space(int descriptor, DiskSpace& space) override {
    struct statvfs found = {};
    const int result = Invoke([&] { return fstatvfs(descriptor, &found); });
    space = {.total_bytes = found.f_blocks * found.f_frsize,
             .free_bytes = found.f_bfree * found.f_frsize,
             .available_bytes = found.f_bavail * found.f_frsize};
    return result;
  }

  int TryLock(int descriptor) override {
    const int result = Invoke([&] { return flock(descriptor, LOCK_EX | LOCK_NB); });
    // NFS gives a read-only descriptor only a shared lock, which still conflicts with a writer's.
    return result != -EBADF ? result : Invoke([&] { return flock(descriptor, LOCK_SH | LOCK_NB); });
  }

  int TryRecordLock(int file) override {
    struct flock lock = {};
    lock.l_type = (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY ? F_RDLCK : F_WRLCK;
    lock.l_start = INT32_MAX - 1;  // Past the content, because SMB's locks are mandatory.
    lock.l_len = 1;
    const int result = Invoke([&] { return fcntl(file, F_OFD_SETLK, &lock); });
    return result == -EACCES ? -EWOULDBLOCK : result;
  }

  AccessInfo GetAccessInfo(int directory) override {
    const int result = Invoke([&] { return faccessat(directory, ".", W_OK, AT_EACCESS); });
    // A seccomp filter can give EPERM for the call itself, so that proves nothing.
    return {.is_writable = result != -EROFS && result != -EACCES,
            .is_local = IsLocalFileSystem(directory),
            .host_id = ReadHostId()};
  }

  int WorkingDirectory(std::string& path) override {
    std::error_code error;
    path = fs::current_path(error);
    return -error.value();
  }

  std::string ResolveLinks(const std::string& path) override {
    std::error_code error;
    fs::path resolved;
    for (const fs::path& part : fs::path(path)) {
      resolved /= part;
      // weakly_canonical alone would leave a link whose target does not exist yet.
      for (int hop = 0; hop < kMaxLinkHops && fs::is_symlink(resolved, error); ++hop) {
        const fs::path target = resolved.parent_path() / fs::read_symlink(resolved, error);
        resolved = fs::weakly_canonical(target, error);
        if (error) resolved = target;
      }
    }
    return resolved;
  }

 private:
  const mode_t file_mode_;
};

}  // namespace

Disk& SystemDisk() {
  static KernelDisk disk(0600);
  return disk;
}

Disk& SharingSystemDisk() {
  static KernelDisk disk(0666);
  return disk;
}

}  // namespace cipherfs
