#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "storage/base/status.h"

namespace cipherfs {

class Vault;

struct MountOptions {
  std::string directory;  // Absolute.
  std::string source;     // Shown in the mount table, whose type is "fuse.cipherfs".
  bool read_only = false;
  std::vector<std::string> fuse_options = {};  // One each, such as "allow_other".
};

// A vault attached to a directory. Changes made through the vault's other interfaces show at once.
class Mount {
 public:
  // Says what is wrong, and what to do, if this machine cannot mount FUSE file systems or
  // `options` has one that libfuse does not know. Changes nothing.
  static Status CheckAvailable(const MountOptions& options);

  // Returns once the kernel's requests are being answered, on threads of the mount's own.
  static StatusOr<std::unique_ptr<Mount>> Start(Vault& vault, const MountOptions& options);

  // Blocks until the directory is unmounted, by anyone, or Stop is called. Then closes the files
  // that are still open. Close the vault after it.
  Status Wait();

  // Has the kernel hand over the writes that it still holds, then detaches the mount even if it is
  // busy. Callable from any thread while another waits.
  void Stop();

  // How long no request has come; zero while a file is open.
  std::chrono::nanoseconds IdleTime() const;

  ~Mount();

 private:
  struct State;
  explicit Mount(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace cipherfs
