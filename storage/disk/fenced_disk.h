#pragma once

#include <cerrno>
#include <string>

#include "storage/disk/directory_lease.h"
#include "storage/disk/forwarding_disk.h"

namespace cipherfs {

// Fails with ESTALE once `lease` is lost. It checks before each change of a name, so that this
// process removes or replaces nothing of the next holder's, and after each sync, so that whatever
// it reports as durable is there for the next holder to read.
class FencedDisk final : public ForwardingDisk {
 public:
  FencedDisk(Disk& inner, DirectoryLease& lease) : ForwardingDisk(inner), lease_(lease) {}

  int OpenAt(int directory, const std::string& name, OpenMode mode) override {
    const int result = mode == OpenMode::kCreate ? CheckLease() : 0;
    return result < 0 ? result : ForwardingDisk::OpenAt(directory, name, mode);
  }
  int MakeDirectoryAt(int directory, const std::string& name, mode_t mode) override {
    const int result = CheckLease();
    return result < 0 ? result : ForwardingDisk::MakeDirectoryAt(directory, name, mode);
  }
  int RenameAt(int directory, const std::string& from, const std::string& to,
               IfExists if_exists) override {
    const int result = CheckLease();
    return result < 0 ? result : ForwardingDisk::RenameAt(directory, from, to, if_exists);
  }
  int MoveAt(int from_directory, const std::string& from, int to_directory,
             const std::string& to) override {
    const int result = CheckLease();
    return result < 0 ? result : ForwardingDisk::MoveAt(from_directory, from, to_directory, to);
  }
  int UnlinkAt(int directory, const std::string& name) override {
    const int result = CheckLease();
    return result < 0 ? result : ForwardingDisk::UnlinkAt(directory, name);
  }
  int SyncData(int file) override {
    const int result = ForwardingDisk::SyncData(file);
    return result < 0 ? result : CheckLease();
  }
  int SyncDirectory(int directory) override {
    const int result = ForwardingDisk::SyncDirectory(directory);
    return result < 0 ? result : CheckLease();
  }

 private:
  int CheckLease() {
    const Status status = lease_.Verify();
    return status.ok() ? 0 : -SystemErrorOf(status).value_or(EIO);
  }

  DirectoryLease& lease_;
};

}  // namespace cipherfs
