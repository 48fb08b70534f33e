#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>

#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/skip.h"
#include "tests/support/status_checks.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;

class DaemonTest : public VaultFixture {
 protected:
  void KillDaemon() {
    daemon().Signal(SIGKILL);
    daemon().Finish();
  }
  bool IsSealed() const {
    return !IsMounted() &&
           (fs::status(mount_point_).permissions() & fs::perms{0222}) == fs::perms{};
  }
  Descriptor OpenInMount(const std::string& name) const {
    return Descriptor(open(InMount(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  }

  SeededRandom random_{3};
};

TEST_F(DaemonTest, OtherUsersGetInOnlyWithAllowOtherAndThenByModes) {
  if (geteuid() != 0) SKIP_OR_FAIL("only root can act as another user");
  const std::string as_other =
      R"(cd "$MOUNT"; setpriv --reuid=12345 --regid=12345 --clear-groups )";
  Mount();
  ASSERT_TRUE(Succeeded(Shell(R"(cd "$MOUNT"; chmod 1777 .; mknod device c 1 3
      echo text >public; chmod 644 public; echo text >private; chmod 600 private)")));
  EXPECT_TRUE(Exited(Shell(as_other + "cat public"), 1, "Permission denied"));
  Unmount();
  Mount({"-o", "allow_other"});
  EXPECT_EQ(Shell(as_other + "cat public").out, "text\n");
  EXPECT_TRUE(Exited(Shell(as_other + "cat private"), 1, "Permission denied"));
  EXPECT_EQ(Shell(as_other + "touch own; stat -c '%u %t:%T' own device").out, "12345 0:0\n0 1:3\n");
}

TEST_F(DaemonTest, IsUsableWhenMountReturnsAndDoneWhenUnmountDoes) {
  const pid_t pid = MountInBackground();
  EXPECT_EQ(getsid(pid), pid);
  EXPECT_THAT(ReadWholeFile("/proc/" + std::to_string(pid) + "/limits"),
              ContainsRegex("Max core file size +0 +0 "));
  const std::string bytes = random_.Bytes(20 * kMiB);
  WriteWholeFile(InMount("file"), bytes);

  const Outcome unmount = WithoutPassword({"unmount", "mount/"});
  EXPECT_TRUE(Succeeded(unmount));
  EXPECT_FALSE(IsMounted());
  EXPECT_TRUE(Succeeded(Shell(R"(flock --nonblock "$VAULT" cp -a "$VAULT" copy)")));
  EXPECT_TRUE(SameBytes(Cipherfs({"get", "copy", "file"}).out, bytes));
}

TEST_F(DaemonTest, KeepsNoneOfItsCallersDescriptors) {
  // The substitution ends only when every copy of its pipe is closed.
  EXPECT_TRUE(
      Succeeded(Shell(R"(said=$("$CIPHERFS" mount vault mount 2>&1 7>&1); [ -z "$said" ])")));
  AdoptDaemon();
  EXPECT_TRUE(IsMounted());
}

// Or x-systemd.idle-timeout would never lock the vault.
TEST_F(DaemonTest, KeepsNoHoldOnTheDirectoryBeneathItsMount) {
  if (geteuid() != 0) SKIP_OR_FAIL("only root can see the daemon's descriptors");
  const Outcome held = Shell("readlink /proc/" + std::to_string(MountInBackground()) + "/fd/*");
  EXPECT_THAT(held.out, testing::HasSubstr("/dev/fuse\n"));
  EXPECT_THAT(held.out, testing::Not(testing::HasSubstr(mount_point_)));
}

TEST_F(DaemonTest, ReportsAFailureThatComesAfterTheFork) {
  // libfuse knows this option, and the kernel refuses its value.
  const Outcome outcome = Cipherfs({"mount", vault_, mount_point_, "-o", "context=invalid"});
  if (IsMounted()) AdoptDaemon();
  EXPECT_TRUE(Exited(outcome, 1, "cannot mount on " + mount_point_));
  EXPECT_TRUE(Succeeded(Shell(R"(flock --nonblock "$VAULT" true)")));
  EXPECT_FALSE(IsSealed());
}

TEST_F(DaemonTest, WorksWithLongAndAwkwardPaths) {
  const std::string base = Scratch(std::string(200, 'x') + "/a, b\\c\n#\xff");
  vault_ = base + "/vault";
  mount_point_ = base + "/-mount";
  fs::create_directories(mount_point_);
  MakeVault(vault_);
  MountInBackground();
  EXPECT_TRUE(Succeeded(WithoutPassword({"put", vault_, "file", MakeFile("in", "content")})));
  EXPECT_EQ(WithoutPassword({"get", mount_point_, "file"}).out, "content");
  EXPECT_TRUE(Succeeded(Cipherfs({"unmount", vault_})));
  EXPECT_FALSE(IsMounted());
}

TEST_F(DaemonTest, ACopyOfAMountedVaultIsAVaultOfItsOwn) {
  Mount({"--read-only"});
  ASSERT_TRUE(Succeeded(Shell("cp -a vault copy")));
  EXPECT_TRUE(Succeeded(Cipherfs({"put", "copy", "file"}, "content")));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "file"}), 4));
}

TEST_F(DaemonTest, AStopSignalLosesNothingEvenInOpenFiles) {
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) {
    Mount();
    const std::string bytes = random_.Bytes((2 * kMiB) + 7);
    WriteWholeFile(InMount("closed"), bytes);
    const Descriptor file = OpenInMount("open");
    ASSERT_OK(WriteAll(file.get(), bytes, "open"));

    daemon().Signal(signal);
    EXPECT_TRUE(Succeeded(daemon().Finish()));
    EXPECT_TRUE(IsSealed());
    EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "closed"}).out, bytes));
    EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "open"}).out, bytes));
  }
}

TEST_F(DaemonTest, WhatFollowsAPlainUmountWaitsForTheOldDaemon) {
  MountInBackground();
  const std::string bytes = random_.Bytes(40 * kMiB);
  WriteWholeFile(InMount("file"), bytes);
  ASSERT_TRUE(Succeeded(Shell(R"(fusermount3 -u mount; "$CIPHERFS" mount vault mount)")));
  AdoptDaemon();
  EXPECT_TRUE(SameBytes(ReadWholeFile(InMount("file")), bytes));
  WriteWholeFile(InMount("file"), "later");
  EXPECT_EQ(Shell(R"(fusermount3 -u mount; "$CIPHERFS" get vault file)").out, "later");
  EXPECT_TRUE(IsSealed());
}

TEST_F(DaemonTest, ACommandWaitsWhileALazilyUnmountedDaemonStillServes) {
  Mount();
  Descriptor file = OpenInMount("file");
  ASSERT_TRUE(Succeeded(Shell("fusermount3 -uz mount")));
  const auto get = Start({"get", vault_, "file"});
  ASSERT_TRUE(get->WaitForError("Waiting for the daemon"));
  ASSERT_OK(WriteAll(file.get(), "late", "file"));
  file = Descriptor();
  EXPECT_EQ(get->Finish().out, "late");
  EXPECT_TRUE(Succeeded(daemon().Finish()));
}

TEST_F(DaemonTest, AStoppedDaemonLeavesAloneWhatHasTakenItsPlace) {
  Mount();
  Process& old = daemon();
  const Descriptor file = OpenInMount("file");
  ASSERT_TRUE(Succeeded(Shell("fusermount3 -uz mount")));
  vault_ = Scratch("other");
  MakeVault(vault_);
  Mount();
  old.Signal(SIGTERM);
  EXPECT_TRUE(Succeeded(old.Finish()));
  EXPECT_TRUE(IsMounted());
}

// A new mount namespace starts with a copy of every mount.
class SandboxTest : public DaemonTest {
 protected:
  void SetUp() override {
    DaemonTest::SetUp();
    if (Shell("unshare --mount true").code != 0) SKIP_OR_FAIL("no mount namespace is allowed");
  }
  // It stays until its input ends.
  std::unique_ptr<Process> StartSandbox(const std::string& script) const {
    auto sandbox = std::make_unique<Process>(
        Words{"unshare", "--mount", "sh", "-ec", script + "; exec cat >/dev/null"},
        ProcessOptions{.directory = Scratch("")});
    EXPECT_TRUE(sandbox->WaitForError("ready"));
    return sandbox;
  }
};

TEST_F(SandboxTest, UnmountClosesTheVaultOnceNoFileIsOpenThere) {
  Mount();
  const auto sandbox =
      StartSandbox("exec 3>mount/file; echo ready >&2; read -r line; echo $line >&3; exec 3>&-");
  const auto unmount = Start({"unmount", mount_point_});
  ASSERT_TRUE(unmount->WaitForError("sandbox is using it"));
  ASSERT_TRUE(sandbox->Feed("late\n"));
  EXPECT_TRUE(Succeeded(unmount->Finish()));
  EXPECT_TRUE(Succeeded(daemon().Finish()));
  EXPECT_FALSE(sandbox->HasEnded());
  EXPECT_EQ(Cipherfs({"get", vault_, "file"}).out, "late\n");
}

TEST_F(SandboxTest, ClosingOutlastsAnInterruptedUnmount) {
  Mount();
  const auto sandbox = StartSandbox("exec 3>mount/file; echo ready >&2; read -r line; exec 3>&-");
  const auto unmount = Start({"unmount", mount_point_});
  ASSERT_TRUE(unmount->WaitForError("sandbox is using it"));
  unmount->Signal(SIGKILL);
  unmount->Finish();
  ASSERT_TRUE(sandbox->Feed("\n"));
  EXPECT_TRUE(Succeeded(daemon().Finish()));
  EXPECT_FALSE(sandbox->HasEnded());
}

TEST_F(SandboxTest, UnmountingThereLeavesTheMountHere) {
  Mount();
  EXPECT_TRUE(Exited(Shell(R"(unshare --mount "$CIPHERFS" unmount mount)"), 11, "stays open"));
  WriteWholeFile(InMount("file"), "text");
  EXPECT_TRUE(IsMounted());
}

TEST_F(SandboxTest, AnIdleVaultIsClosed) {
  Mount({"--idle", "2s"});
  const auto sandbox = StartSandbox("echo ready >&2");
  EXPECT_TRUE(Succeeded(daemon().Wait()));
  EXPECT_FALSE(sandbox->HasEnded());
}

TEST_F(DaemonTest, UnmountRefusesWhileItIsBusy) {
  Mount();
  {
    const Descriptor file = OpenInMount("file");
    EXPECT_TRUE(Exited(Cipherfs({"unmount", mount_point_}), 11, "busy"));
    EXPECT_OK(WriteAll(file.get(), "still here", "file"));
  }
  Remount();
  EXPECT_EQ(ReadWholeFile(InMount("file")), "still here");
}

TEST_F(DaemonTest, UnmountReportsThatTheVaultCouldNotBeClosed) {
  Mount();
  WriteWholeFile(InMount("file"), "content");
  const rlimit no_growth{};
  ASSERT_EQ(prlimit(daemon().pid(), RLIMIT_FSIZE, &no_growth, nullptr), 0);
  EXPECT_TRUE(Exited(Cipherfs({"unmount", mount_point_}), 1, "may not have been saved"));
  EXPECT_EQ(daemon().Finish().code, 1);
}

TEST_F(DaemonTest, ADeadDaemonsMountIsClearedByUnmountOrMount) {
  Mount();
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "content")));
  KillDaemon();
  EXPECT_TRUE(Exited(Cipherfs({"ls", mount_point_}), 1, "cipherfs unmount"));
  EXPECT_TRUE(Exited(Cipherfs({"unmount", "mount/"}), 0, "had died"));
  EXPECT_TRUE(IsSealed());

  Mount();
  KillDaemon();
  Mount();
  EXPECT_EQ(ReadWholeFile(InMount("file")), "content");
  Unmount();
  EXPECT_FALSE(IsMounted());
}

TEST_F(DaemonTest, ClearingADeadMountLeavesTheLiveOneAlone) {
  Mount();
  KillDaemon();
  mount_point_ = Scratch("second");
  fs::create_directory(mount_point_);
  Mount();
  EXPECT_TRUE(Exited(Cipherfs({"unmount", "mount"}), 0, "had died"));
  EXPECT_TRUE(IsMounted());
}

TEST_F(DaemonTest, LeavesTheMountPointUnwritableAndTakesItAgain) {
  fs::permissions(mount_point_, fs::perms{0775});
  Mount();
  Unmount();
  EXPECT_EQ(fs::status(mount_point_).permissions(), fs::perms{0555});
  Mount();
  WriteWholeFile(InMount("file"), "content");
  Unmount();
  EXPECT_TRUE(IsSealed());
  EXPECT_TRUE(fs::is_empty(mount_point_));
}

TEST_F(DaemonTest, AReadOnlyMountChangesNothing) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "content")));
  for (const Words& options : {Words{"--read-only"}, Words{"-o", "ro"}}) {
    Mount(options);
    const auto before = Snapshot();
    EXPECT_EQ(ReadWholeFile(InMount("file")), "content");
    EXPECT_TRUE(Exited(Shell("touch mount/new"), 1, "Read-only"));
    EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "file"}, "changed"), 6, "ead-only"));
    EXPECT_EQ(Snapshot(), before);
    Unmount();
  }
}

TEST_F(DaemonTest, PassesOptionsToTheKernel) {
  Mount({"-o", "noexec,noatime", "-o", "sync"});
  struct statvfs found{};
  ASSERT_EQ(statvfs(mount_point_.c_str(), &found), 0);
  constexpr uint64_t kWanted = ST_NOEXEC | ST_NOATIME | ST_SYNCHRONOUS;
  EXPECT_EQ(found.f_flag & kWanted, kWanted);
}

TEST_F(DaemonTest, UnmountsWhenIdleButNotWhileInUse) {
  Mount({"--idle", "2s"});
  {
    const Descriptor file = OpenInMount("file");
    ASSERT_OK(WriteAll(file.get(), "content", "file"));
    EXPECT_FALSE(daemon().HasEnded(std::chrono::seconds(3)));
  }
  const auto put = Start({"put", vault_, "slow"});
  EXPECT_FALSE(daemon().HasEnded(std::chrono::seconds(3)));
  EXPECT_TRUE(Succeeded(put->Finish()));

  EXPECT_TRUE(Succeeded(daemon().Wait()));
  EXPECT_TRUE(IsSealed());
  EXPECT_EQ(Cipherfs({"get", vault_, "file"}).out, "content");
}

}  // namespace
}  // namespace cipherfs
