#include "fuse/replay_thread.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <optional>
#include <tuple>
#include <utility>

#include "fuse/file_system.h"
#include "storage/base/thread.h"

namespace cipherfs {
namespace {

// A descriptor in the replay thread's private table. It uses raw system calls, because sanitizers
// assume that a process has one table.
class PrivateDescriptor {
 public:
  PrivateDescriptor() = default;
  PrivateDescriptor(int directory, const std::string& path, uint64_t flags, uint64_t resolve) {
    open_how how{.flags = flags | O_CLOEXEC | O_NOFOLLOW, .resolve = resolve};
    number_ = static_cast<int>(syscall(SYS_openat2, directory, path.c_str(), &how, sizeof(how)));
  }
  PrivateDescriptor(PrivateDescriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)) {}
  PrivateDescriptor& operator=(PrivateDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~PrivateDescriptor() {
    if (number_ >= 0) syscall(SYS_close, number_);
  }

  // Never leaves the file system of `directory`.
  static PrivateDescriptor OpenBeneath(int directory, const std::string& path, uint64_t flags) {
    return {directory, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
  }

  // -1 if opening failed, which makes every call with it fail too.
  int get() const { return number_; }

 private:
  int number_ = -1;
};

void SetMtimeToNow(const PrivateDescriptor& file) {
  constexpr std::array<timespec, 2> kTimes = {{{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}}};
  utimensat(file.get(), "", kTimes.data(), AT_EMPTY_PATH);
}

// Runs steps on the current thread. It changes nothing outside a directory that OpenParent has
// proved to be this mount's, since the same calls would be real on any other file system.
class StepRunner {
 public:
  StepRunner(ReplayResponder& responder, const MountLocation& mount)
      : responder_(responder), root_(AT_FDCWD, mount.path, O_PATH, 0) {
    struct statx root{};
    if (statx(root_.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &root) != 0 ||
        makedev(root.stx_dev_major, root.stx_dev_minor) != mount.device) {
      root_ = {};
    }
  }

  void Run(const ReplayStep& step) {
    if (!OpenParent(step.entry, parent_)) return;
    if (step.kind != ReplayStep::Kind::kRename) {
      RunInParent(step);
    } else if (!Rename(step)) {
      const auto kind = step.is_directory ? ReplayStep::Kind::kCreateDirectory
                                          : ReplayStep::Kind::kCreateSpecialFile;
      RunInParent({kind, step.entry, step.node, step.is_directory});
    }
    if (step.is_directory) parent_ = {};  // Its path may now lead elsewhere.
  }

 private:
  struct Parent {
    std::string path;
    PrivateDescriptor descriptor;
    std::optional<KernelInode> inode;
  };

  bool OpenParent(const ReplayEntry& entry, Parent& parent) {
    if (!parent.inode || parent.path != entry.parent_path) {
      parent.path = entry.parent_path;
      parent.descriptor = PrivateDescriptor::OpenBeneath(
          root_.get(), parent.path.empty() ? "." : parent.path, O_PATH | O_DIRECTORY);
      // The responder sees this GETATTR only if it is for this mount, and recognised as ours.
      responder_.TakeProbedInode();
      struct statx ignored{};
      statx(parent.descriptor.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_MODE, &ignored);
      parent.inode = responder_.TakeProbedInode();
    }
    return parent.inode && (!entry.parent || entry.parent == parent.inode);
  }

  bool Rename(const ReplayStep& step) {
    Parent source;
    if (!OpenParent(step.source, source)) return false;
    responder_.BeginStep(step, *parent_.inode, *source.inode);
    const int result = renameat(source.descriptor.get(), step.source.name.c_str(),
                                parent_.descriptor.get(), step.entry.name.c_str());
    responder_.EndStep();
    return result == 0;
  }

  void RunInParent(const ReplayStep& step) {
    using enum ReplayStep::Kind;
    const int directory = parent_.descriptor.get();
    const char* const name = step.entry.name.c_str();
    const auto open_entry = [&](uint64_t flags) {
      return PrivateDescriptor::OpenBeneath(directory, step.entry.name, flags);
    };
    // These two act on the current inode, so their lookups get the regular replies.
    if (step.kind != kLookUp && step.kind != kChangeAttributes)
      responder_.BeginStep(step, *parent_.inode, 0);
    switch (step.kind) {
      case kLookUp:
        open_entry(O_PATH);
        break;
      case kCreateFile:
        SetMtimeToNow(open_entry(O_WRONLY | O_CREAT | O_EXCL));
        break;
      case kCreateSpecialFile:
        mknodat(directory, name, S_IFREG, 0);
        break;
      case kCreateDirectory:
        mkdirat(directory, name, 0);
        break;
      case kModifyOldInode:
        SetMtimeToNow(open_entry(O_PATH));
        break;
      case kModifyFile: {
        const PrivateDescriptor file = open_entry(O_WRONLY | O_NONBLOCK);
        SetMtimeToNow(file);
        futimens(file.get(), nullptr);
        break;
      }
      case kChangeAttributes: {
        const PrivateDescriptor file = open_entry(O_PATH);
        std::ignore = fchownat(file.get(), "", geteuid(), static_cast<gid_t>(-1), AT_EMPTY_PATH);
        break;
      }
      case kRemoveFile:
      case kRemoveDirectory:
        unlinkat(directory, name, step.kind == kRemoveDirectory ? AT_REMOVEDIR : 0);
        break;
      case kRename:
        break;
    }
    responder_.EndStep();
  }

  ReplayResponder& responder_;
  PrivateDescriptor root_;
  Parent parent_;  // Of the previous step.
};

}  // namespace

void RunReplaySteps(FileSystem& fs, const MountLocation& mount, std::span<const ReplayStep> steps) {
  if (steps.empty()) return;
  const auto run_steps = [&] {
    // If the daemon is killed while this thread waits for a reply, only the closing of /dev/fuse
    // ends the wait. So this thread must not keep the process's descriptors open.
    if (syscall(SYS_close_range, 0U, ~0U, CLOSE_RANGE_UNSHARE) != 0) return;
    fs.SetReplayThread(gettid());
    StepRunner runner(fs.replay_responder(), mount);
    for (const ReplayStep& step : steps) fs.Notify([&] { runner.Run(step); });
    fs.SetReplayThread(0);
  };
  StartThread(run_steps).IgnoreError();  // Destroying the result joins the thread.
}

}  // namespace cipherfs
