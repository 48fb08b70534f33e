#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "fuse/mount.h"
#include "storage/base/status.h"
#include "tools/daemon/mount_point.h"

namespace cipherfs {

class UnlockedVault;

struct DaemonOptions {
  MountOptions mount;
  std::optional<std::chrono::seconds> idle = {};  // Unmount after this long without use.
  std::optional<std::string> listens_on = {};
};

// Opens and mounts the vault, calls `ready`, and serves it until it is unmounted, by anyone, or a
// stop signal comes. Returns how closing it went; the process must then exit. BlockStopSignals must
// have been called.
Status ServeVault(std::unique_ptr<UnlockedVault> unlocked, MountPoint mount_point,
                  DaemonOptions options, const std::function<void()>& ready);

}  // namespace cipherfs
