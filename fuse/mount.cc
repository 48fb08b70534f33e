#include "fuse/mount.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "fuse/file_system.h"
#include "fuse/request_loop.h"
#include "storage/base/log.h"

namespace cipherfs {
namespace {

constexpr const char* kDevice = "/dev/fuse";

using Session = std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)>;

// While set, gathers what libfuse says on this thread, to explain a failure with.
thread_local std::string* libfuse_messages = nullptr;

void OnLibfuseMessage(fuse_log_level, const char* format, va_list arguments) {
  std::array<char, 1024> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  std::string_view message = text.data();
  if (message.ends_with('\n')) message.remove_suffix(1);
  if (libfuse_messages == nullptr) {
    LogWarning(message);
  } else {
    libfuse_messages->append(message);
  }
}

template <class Function>
std::string MessagesOf(Function call) {
  std::string messages;
  fuse_set_log_func(OnLibfuseMessage);
  libfuse_messages = &messages;
  call();
  libfuse_messages = nullptr;
  return messages;
}

StatusOr<Session> NewSession(const MountOptions& options, FileSystem* fs) {
  // The kernel checks permissions for us. Reads change no access time in any case.
  std::vector<std::string> all = {"default_permissions", "noatime", "subtype=cipherfs",
                                  "fsname=" + options.source};
  all.append_range(options.fuse_options);
  if (options.read_only) all.emplace_back("ro");
  fuse_args arguments{};
  fuse_opt_add_arg(&arguments, "cipherfs");
  for (const std::string& option : all) {
    const std::string escaped = absl::StrReplaceAll(option, {{"\\", "\\\\"}, {",", "\\,"}});
    fuse_opt_add_arg(&arguments, ("-o" + escaped).c_str());
  }
  const fuse_lowlevel_ops operations = FileSystem::Operations();
  Session session(nullptr, fuse_session_destroy);
  const std::string why = MessagesOf(
      [&] { session.reset(fuse_session_new(&arguments, &operations, sizeof(operations), fs)); });
  fuse_opt_free_args(&arguments);
  if (!session) return Fail(Failure::kBadInput, "the mount options cannot be used: " + why);
  return session;
}

// Of whatever is mounted there now, or 0. Asks no file system, and starts no automount.
dev_t DeviceAt(const std::string& directory) {
  struct statx found{};
  if (statx(AT_FDCWD, directory.c_str(), AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &found) != 0)
    return 0;
  return makedev(found.stx_dev_major, found.stx_dev_minor);
}

// libfuse unmounts whatever has the mount's path, unless polling its descriptor gives an error, as
// it does for a broken pipe.
void Disconnect(fuse_session* session) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  dup3(ends[1], fuse_session_fd(session), O_CLOEXEC);
  for (const int end : ends) close(end);
}

}  // namespace

struct Mount::State {
  Vault& vault;
  std::string directory;
  std::shared_ptr<FileSystem> fs;
  Session session;
  RequestLoop loop{session.get(), fs->walks()};
  dev_t device = DeviceAt(directory);
  bool finished = false;
};

Status Mount::CheckAvailable(const MountOptions& options) {
  const int device = open(kDevice, O_RDWR | O_CLOEXEC);
  if (device < 0) {
    const int error = errno;
    const char* advice =
        error == EACCES
            ? "have an administrator give you access to it, as mode 666 does"
            : "load the module with 'sudo modprobe fuse' or, in a container, pass the device in";
    return Fail(Failure::kOther,
                std::string(MessageOf(SystemError(error, "cannot open /dev/fuse"))) + "; " +
                    advice + ". put, get and ls work without it");
  }
  close(device);
  CFS_RETURN_IF_ERROR(ParseSessionOptions(options.fuse_options).status());
  return NewSession(options, nullptr).status();
}

StatusOr<std::unique_ptr<Mount>> Mount::Start(Vault& vault, const MountOptions& options) {
  CFS_ASSIGN_OR_RETURN(const SessionOptions session_options,
                       ParseSessionOptions(options.fuse_options));
  auto fs = std::make_shared<FileSystem>(vault, session_options);
  CFS_RETURN_IF_ERROR(fs->StartNotifier());
  CFS_ASSIGN_OR_RETURN(Session session, NewSession(options, fs.get()));
  int result = 0;
  const std::string why =
      MessagesOf([&] { result = fuse_session_mount(session.get(), options.directory.c_str()); });
  if (result != 0) {
    return Fail(Failure::kOther, "cannot mount on " + options.directory + ": " +
                                     (why.empty() ? "fusermount3 refused" : why));
  }
  PrepareSession(session.get());
  fs->SetSession(session.get());
  vault.SetListener(fs);
  auto state = std::make_unique<State>(vault, options.directory, std::move(fs), std::move(session));
  state->fs->SetLoop(state->loop);
  std::unique_ptr<Mount> mount(new Mount(std::move(state)));
  if (Status started = mount->state_->loop.Start(); !started.ok()) {
    mount->Wait().IgnoreError();  // Unmounts.
    return started;
  }
  mount->state_->fs->EnableReplay({options.directory, mount->state_->device});
  return mount;
}

Mount::Mount(std::unique_ptr<State> state) : state_(std::move(state)) {}

Mount::~Mount() {
  if (state_->finished) return;
  Stop();
  if (const Status status = Wait(); !status.ok()) LogWarning(MessageOf(status));
}

Status Mount::Wait() {
  state_->loop.Wait();
  if (std::exchange(state_->finished, true)) return Ok();
  state_->vault.SetListener(nullptr);
  state_->fs->EndNotifications();
  if (DeviceAt(state_->directory) != state_->device) Disconnect(state_->session.get());
  fuse_session_unmount(state_->session.get());
  return state_->fs->CloseAllHandles();
}

void Mount::Stop() {
  state_->fs->FlushAllKernelPages(state_->directory);
  state_->fs->EndNotifications();
  state_->loop.Stop();
}

std::chrono::nanoseconds Mount::IdleTime() const {
  if (state_->fs->has_handles()) return {};
  return std::chrono::steady_clock::now() - state_->loop.last_activity();
}

}  // namespace cipherfs
