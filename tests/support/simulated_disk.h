#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/disk/disk.h"
#include "tests/support/simulated_node.h"

namespace cipherfs {

// A file system in memory that promises only what POSIX does: content is durable after its file is
// synced, and a name after its directory is. It starts with an empty "/", which is also the working
// directory, and has no links or permissions. Thread-safe.
//
// A step is a call that changes something: create, mkdir, rename, unlink, write, allocate or sync.
class SimulatedDisk final : public Disk {
 public:
  enum class Repeat : uint8_t { kOnce, kFromThenOn };

  static constexpr uint64_t kBlockBytes = 4096;

  explicit SimulatedDisk(uint64_t seed);
  // What a process would find after the one using `original` was killed: the same files, synced or
  // not, and the same capacity, but no descriptors, locks or planned faults. Shares file content.
  SimulatedDisk(const SimulatedDisk& original, uint64_t seed);

  // As copying the files to another directory would.
  void UpdateChangeTimes();

  // The steps attempted so far.
  uint64_t steps() const;

  // Lets `count` more steps through. The next one, and any call after it, fails with EIO.
  void CutPowerAfter(uint64_t count);
  bool power_is_cut() const;
  // Comes back from a power cut, which happens now if it has not yet. Unsynced writes, sizes and
  // names are dropped, torn and reordered. Old descriptors fail, and planned faults are forgotten.
  void Reboot();

  // Lets `count` more steps through and fails the next. A failed write may store its beginning, and
  // a file's failed sync loses its unsynced writes.
  void FailAt(uint64_t count, int error, Repeat repeat = Repeat::kOnce);
  void StopFailing();

  // Files take whole blocks while they are named or open; growing past this is ENOSPC.
  void SetCapacity(uint64_t bytes);
  uint64_t used_bytes() const;
  size_t open_descriptors() const;

  int OpenRoot() override;
  int OpenAt(int directory, const std::string& name, OpenMode mode) override;
  void Close(int descriptor) override;
  int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) override;
  int RenameAt(int directory, const std::string& from, const std::string& to,
               IfExists if_exists) override;
  int MoveAt(int from_directory, const std::string& from, int to_directory,
             const std::string& to) override;
  int UnlinkAt(int directory, const std::string& name) override;
  int StatAt(int directory, const std::string& name, FileInfo& info) override;
  int List(int directory, std::vector<std::string>& names) override;
  ssize_t Read(int file, uint64_t offset, MutableBytes out) override;
  ssize_t Write(int file, uint64_t offset, std::string_view bytes) override;
  int SetDirect(int file, bool direct) override;
  int Allocate(int file, uint64_t size) override;
  int SyncData(int file) override;
  int SyncDirectory(int directory) override;
  int Space(int descriptor, DiskSpace& space) override;
  int TryLock(int descriptor) override;
  int WorkingDirectory(std::string& path) override;
  std::string ResolveLinks(const std::string& path) override { return path; }

 private:
  static constexpr uint64_t kRootInode = 1;

  struct Node {
    bool is_directory = false;
    SimulatedFile file;
    SimulatedDirectory directory;
    uint64_t changes = 0;
    int names = 1;
    int descriptors = 0;
    std::optional<int> lock_holder;
  };
  struct Descriptor {
    uint64_t inode = 0;
    OpenMode mode = OpenMode::kRead;
  };
  struct Fault {
    uint64_t step = 0;
    int error = 0;
    Repeat repeat = Repeat::kOnce;
  };

  // Null, meaning EIO, without power or for a descriptor from before a reboot.
  Node* NodeOf(int descriptor) CFS_REQUIRES(mutex_);
  // Counts a step, and returns minus the errno that it is to fail with, or 0.
  int Step() CFS_REQUIRES(mutex_);
  int NewDescriptor(uint64_t inode, OpenMode mode) CFS_REQUIRES(mutex_);
  int AddNode(Node& parent, const std::string& name, bool is_directory) CFS_REQUIRES(mutex_);
  uint64_t UsedBytes() const CFS_REQUIRES(mutex_);
  // The size that the file can reach, if that is less than `wanted`.
  uint64_t RoomFor(const Node& node, uint64_t wanted) const CFS_REQUIRES(mutex_);

  mutable Mutex mutex_;
  std::mt19937_64 random_ CFS_GUARDED_BY(mutex_);
  std::map<uint64_t, Node> nodes_ CFS_GUARDED_BY(mutex_);
  std::map<int, Descriptor> descriptors_ CFS_GUARDED_BY(mutex_);
  uint64_t next_inode_ CFS_GUARDED_BY(mutex_) = kRootInode + 1;
  int next_descriptor_ CFS_GUARDED_BY(mutex_) = 0;
  uint64_t capacity_bytes_ CFS_GUARDED_BY(mutex_) = 1024 * kGiB;
  uint64_t steps_ CFS_GUARDED_BY(mutex_) = 0;
  std::optional<uint64_t> power_cut_step_ CFS_GUARDED_BY(mutex_);
  bool power_is_cut_ CFS_GUARDED_BY(mutex_) = false;
  std::optional<Fault> fault_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
