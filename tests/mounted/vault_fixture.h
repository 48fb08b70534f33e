#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "storage/base/mutex.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {

using Words = std::vector<std::string>;

// Whether the program exited with `code`, having said `message` on standard error.
testing::AssertionResult Exited(const Outcome& outcome, int code, std::string_view message = {});
inline testing::AssertionResult Succeeded(const Outcome& outcome) { return Exited(outcome, 0); }
// Unlike EXPECT_EQ, does not print megabytes.
testing::AssertionResult SameBytes(std::string_view actual, std::string_view expected);

// Tests of the real program, on a new vault in a scratch directory. Every mount under that
// directory is gone when the test ends. If the test overruns kTimeLimit its daemons are killed,
// which fails whatever is blocked on them.
class VaultFixture : public testing::Test {
 protected:
  static constexpr std::string_view kPassword = "correct horse";
  static constexpr std::chrono::seconds kTimeLimit{240};

  void SetUp() override;
  void TearDown() override;

  std::string Scratch(std::string_view name) const { return scratch_ / name; }
  std::string InMount(std::string_view name) const {
    return mount_point_ + "/" + std::string(name);
  }
  // Writes a file in the scratch directory, and returns its path.
  std::string MakeFile(std::string_view name, std::string_view bytes) const;
  static std::string Program();
  // With kPassword, at a cost that makes unlocking instant. Returns the recovery key.
  static std::string MakeVault(const std::string& path);

  // These run cipherfs in the scratch directory, with the password in CIPHERFS_PASSWORD_FILE unless
  // `options` sets that variable.
  std::unique_ptr<Process> Start(Words arguments, ProcessOptions options = {}) const;
  Outcome Cipherfs(Words arguments, std::string_view input = {}) const;
  // With no password but what `arguments` and `environment` give.
  Outcome WithoutPassword(Words arguments,
                          std::map<std::string, std::string> environment = {}) const;
  // A bash script in which $CIPHERFS, $VAULT and $MOUNT are set. It stops at the first failure.
  Outcome Shell(const std::string& script) const;

  // These throw when they fail, which ends the test.
  // Mounts vault_ at mount_point_ with --foreground, which gives daemon() its log and exit code.
  void Mount(const Words& options = {});
  // The same as a user does it. Returns the daemon's process id.
  pid_t MountInBackground(const Words& options = {});
  void Unmount();
  void Remount();
  // Brings the daemon of vault_, started in some other way, under the time limit and the clean-up.
  pid_t AdoptDaemon();

  // The one that Mount started last.
  Process& daemon() { return *daemons_.back(); }
  bool IsMounted() const;

  // Every name, mode, time and byte under the scratch directory, but for what is inside mounts.
  std::map<std::string, std::string> Snapshot() const;

  const ScratchDirectory scratch_;
  // A test may change these before it mounts.
  std::string vault_ = scratch_ / "vault";
  std::string mount_point_ = scratch_ / "mount";
  std::string recovery_key_;

 private:
  ProcessOptions WithDefaults(ProcessOptions options) const;
  void Watch(pid_t daemon);
  void EnforceTimeLimit();
  void SignalDaemons(int signal) CFS_REQUIRES(mutex_);
  Words MountedDirectories() const;

  std::vector<std::unique_ptr<Process>> daemons_;
  Mutex mutex_;
  CondVar ended_changed_;
  bool ended_ CFS_GUARDED_BY(mutex_) = false;
  std::vector<int> pidfds_ CFS_GUARDED_BY(mutex_);
  std::thread watchdog_;
};

// The same, mounted from the start.
class MountedFixture : public VaultFixture {
 protected:
  void SetUp() override {
    VaultFixture::SetUp();
    Mount();
  }
};

// For what must behave alike whether or not the vault is mounted.
class EitherStateFixture : public VaultFixture, public testing::WithParamInterface<bool> {
 public:
  static std::string Name(const testing::TestParamInfo<bool>& info) {
    return info.param ? "Mounted" : "Unmounted";
  }

 protected:
  void SetUp() override {
    VaultFixture::SetUp();
    if (GetParam()) Mount();
  }
};

}  // namespace cipherfs
