#include "tests/mounted/vault_fixture.h"

#include <poll.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>

#include "storage/crypto/sha256.h"
#include "tools/control/address.h"
#include "tools/system/mount_table.h"
#include "vault/new_vault.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

void Require(const testing::AssertionResult& result, const std::string& action) {
  if (!result) throw std::runtime_error("cannot " + action + ": " + result.message());
}

template <class T>
T Required(StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

Words Joined(Words first, const Words& second) {
  first.append_range(second);
  return first;
}

std::string Describe(const std::string& path) {
  struct stat found{};
  if (lstat(path.c_str(), &found) != 0) return "unreadable";
  return std::to_string(found.st_mode) + " " + std::to_string(found.st_mtim.tv_sec) + "." +
         std::to_string(found.st_mtim.tv_nsec) + " " +
         (S_ISREG(found.st_mode) ? Sha256::Of(ReadWholeFile(path)).Hex() : "");
}

}  // namespace

testing::AssertionResult Exited(const Outcome& outcome, int code, std::string_view message) {
  if (outcome.code == code && outcome.err.contains(message)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << outcome;
}

testing::AssertionResult SameBytes(std::string_view actual, std::string_view expected) {
  if (actual == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << actual.size() << " bytes for " << expected.size() << ", differing at "
         << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

void VaultFixture::SetUp() {
  MakeFile("password", std::string(kPassword) + "\n");
  recovery_key_ = MakeVault(vault_);
  fs::create_directory(mount_point_);
  watchdog_ = std::thread([this] { EnforceTimeLimit(); });
}

void VaultFixture::TearDown() {
  std::vector<Process*> running;
  for (const auto& daemon : daemons_) {
    if (!daemon->HasEnded()) running.push_back(daemon.get());
  }
  std::vector<int> pidfds;
  {
    const MutexLock lock(mutex_);
    SignalDaemons(SIGTERM);
    SignalDaemons(SIGCONT);
    pidfds = pidfds_;
  }
  for (const int pidfd : pidfds) {
    pollfd ended{.fd = pidfd, .events = POLLIN};
    EXPECT_EQ(poll(&ended, 1, std::chrono::milliseconds(kPatience).count()), 1)
        << "a daemon did not end at SIGTERM";
  }
  {
    const MutexLock lock(mutex_);
    SignalDaemons(SIGKILL);
    ended_ = true;
    ended_changed_.NotifyAll();
  }
  if (watchdog_.joinable()) watchdog_.join();
  for (const std::string& directory : MountedDirectories()) {
    umount2(directory.c_str(), MNT_FORCE);
    Process({"fusermount3", "-uzq", "--", directory}).Finish();
  }
  EXPECT_EQ(MountedDirectories(), Words());
  for (Process* daemon : running) EXPECT_TRUE(Succeeded(daemon->Finish()));
  for (const int pidfd : pidfds) close(pidfd);
}

std::string VaultFixture::MakeFile(std::string_view name, std::string_view bytes) const {
  WriteWholeFile(Scratch(name), bytes);
  return Scratch(name);
}

std::string VaultFixture::Program() { return CIPHERFS_PROGRAM; }

std::string VaultFixture::MakeVault(const std::string& path) {
  const Password password = Required(Password::Parse(kPassword));
  return std::string(
      Required(CreateVault(path, password, {.password_cost = kCheapestArgon2Cost})).Reveal());
}

ProcessOptions VaultFixture::WithDefaults(ProcessOptions options) const {
  options.environment.emplace("CIPHERFS_PASSWORD_FILE", Scratch("password"));
  options.directory = scratch_.path();
  return options;
}

std::unique_ptr<Process> VaultFixture::Start(Words arguments, ProcessOptions options) const {
  arguments.insert(arguments.begin(), CIPHERFS_PROGRAM);
  return std::make_unique<Process>(std::move(arguments), WithDefaults(std::move(options)));
}

Outcome VaultFixture::Cipherfs(Words arguments, std::string_view input) const {
  const auto process = Start(std::move(arguments));
  process->Feed(input);
  return process->Finish();
}

Outcome VaultFixture::WithoutPassword(Words arguments,
                                      std::map<std::string, std::string> environment) const {
  environment.emplace("CIPHERFS_PASSWORD_FILE", "");
  return Start(std::move(arguments), {.environment = std::move(environment)})->Finish();
}

Outcome VaultFixture::Shell(const std::string& script) const {
  const ProcessOptions options{
      .environment = {{"CIPHERFS", CIPHERFS_PROGRAM}, {"VAULT", vault_}, {"MOUNT", mount_point_}}};
  return Process({"bash", "-euo", "pipefail", "-c", script}, WithDefaults(options))
      .Finish(kTimeLimit);
}

void VaultFixture::Mount(const Words& options) {
  daemons_.push_back(Start(Joined({"mount", vault_, mount_point_, "--foreground"}, options)));
  Watch(daemon().pid());
  if (daemon().WaitForError("Mounted ")) return;
  daemon().Signal(SIGKILL);
  throw std::runtime_error("cannot mount: " + daemon().Finish().err);
}

pid_t VaultFixture::MountInBackground(const Words& options) {
  Require(Succeeded(Cipherfs(Joined({"mount", vault_, mount_point_}, options))), "mount");
  return AdoptDaemon();
}

pid_t VaultFixture::AdoptDaemon() {
  const std::vector<Descriptor> sockets = Required(ConnectToTag(Required(DirectoryTag(vault_))));
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (sockets.empty() || getsockopt(sockets[0].get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw std::runtime_error(vault_ + " has no daemon");
  }
  Watch(peer.pid);
  return peer.pid;
}

void VaultFixture::Unmount() {
  const bool in_foreground = !daemons_.empty() && !daemon().HasEnded();
  Require(Succeeded(Cipherfs({"unmount", mount_point_})), "unmount");
  if (in_foreground) Require(Succeeded(daemon().Finish()), "close the vault");
}

void VaultFixture::Remount() {
  Unmount();
  Mount();
}

bool VaultFixture::IsMounted() const {
  return std::ranges::contains(MountedDirectories(), mount_point_);
}

std::map<std::string, std::string> VaultFixture::Snapshot() const {
  const Words mounted = MountedDirectories();
  std::map<std::string, std::string> entries;
  for (auto it = fs::recursive_directory_iterator(scratch_.path()); it != fs::end(it); ++it) {
    const bool is_mount = std::ranges::contains(mounted, it->path().string());
    if (is_mount) it.disable_recursion_pending();
    // An open vault writes these on timers.
    const std::string name = it->path().filename();
    if (name.starts_with("journal.synced") || name.starts_with("lease-")) continue;
    entries[it->path()] = is_mount ? "mounted" : Describe(it->path());
  }
  return entries;
}

void VaultFixture::Watch(pid_t daemon) {
  const MutexLock lock(mutex_);
  pidfds_.push_back(OpenPidfd(daemon));
}

void VaultFixture::EnforceTimeLimit() {
  const auto deadline = std::chrono::steady_clock::now() + kTimeLimit;
  const MutexLock lock(mutex_);
  while (!ended_ && ended_changed_.WaitUntil(mutex_, deadline)) {
  }
  if (ended_) return;
  ADD_FAILURE() << "the test ran out of time, so its daemons were killed";
  SignalDaemons(SIGKILL);
  // A daemon that waits for itself in the kernel dies only once its connection is aborted.
  for (const std::string& directory : MountedDirectories()) umount2(directory.c_str(), MNT_FORCE);
}

void VaultFixture::SignalDaemons(int signal) {
  for (const int pidfd : pidfds_) SignalPidfd(pidfd, signal);
}

Words VaultFixture::MountedDirectories() const {
  Words directories;
  for (const MountEntry& mount : Required(ReadMountTable())) {
    if (mount.directory.starts_with(scratch_ / "")) directories.push_back(mount.directory);
  }
  return directories;
}

}  // namespace cipherfs
