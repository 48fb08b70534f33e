#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/disk/disk.h"

namespace cipherfs {

// Passes calls on to another disk, and lets a test count them, fail them, or act just before one.
class HookedDisk final : public Disk {
 public:
  enum class Call : uint8_t {
    kOpen,
    kCreate,
    kMakeDirectory,
    kRename,
    kRenameOver,
    kUnlink,
    kStat,
    kList,
    kRead,
    kWrite,
    kSetDirect,
    kAllocate,
    kSyncData,
    kSyncDirectory,
    kSpace,
    kLock,
  };
  // Returns an errno to fail the call with, or 0. `name` is empty for calls that take none.
  using Hook = std::function<int(Call call, const std::string& name)>;

  explicit HookedDisk(Disk& inner) : inner_(inner) {}

  // Replaces the previous hook. A hook may use this disk, and runs on the thread that calls.
  void SetHook(Hook hook);
  // Sets a hook that runs `action` before the next such call, once.
  void BeforeNext(Call call, std::function<void()> action);
  // Sets a hook that fails all such calls.
  void FailEvery(Call call, int error);

  int Count(Call call) const;
  uint64_t bytes_read() const { return bytes_read_; }
  void ResetCounts();
  int open_descriptors() const { return open_descriptors_; }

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
  int WorkingDirectory(std::string& path) override { return inner_.WorkingDirectory(path); }
  std::string ResolveLinks(const std::string& path) override { return inner_.ResolveLinks(path); }

 private:
  int Intercept(Call call, const std::string& name = {});
  int Opened(int descriptor);

  Disk& inner_;
  std::atomic<uint64_t> bytes_read_ = 0;
  std::atomic<int> open_descriptors_ = 0;
  mutable Mutex mutex_;
  Hook hook_ CFS_GUARDED_BY(mutex_);
  std::vector<Call> calls_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
