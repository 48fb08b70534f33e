#pragma once

#include <cerrno>
#include <string>
#include <utility>

#include "storage/disk/forwarding_disk.h"

namespace cipherfs {

// One host's view of `shared` over a network file system, on which flock excludes no other host.
class RemoteHostDisk final : public ForwardingDisk {
 public:
  RemoteHostDisk(Disk& shared, std::string host_id)
      : ForwardingDisk(shared), host_id_(std::move(host_id)) {}

  int TryLock(int /*descriptor*/) override { return 0; }
  int TryRecordLock(int file) override {
    return forwards_locks ? ForwardingDisk::TryRecordLock(file) : 0;
  }
  AccessInfo GetAccessInfo(int /*directory*/) override {
    return {.is_local = is_local, .host_id = host_id_};
  }

  bool forwards_locks = false;
  bool is_local = false;  // This host is the file server.

 private:
  const std::string host_id_;
};

}  // namespace cipherfs
