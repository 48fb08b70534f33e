// A real daemon that is killed, a real disk that fills up, and real files that are damaged.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mount.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

#include "fuse/capabilities.h"
#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/skip.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

std::string ContentOf(int number) {
  return SeededRandom(number).Bytes(number % 16 == 0 ? (5 * kMiB) + number
                                                     : 1 + (number * 977 % 50'000));
}

bool WriteFile(const std::string& path, int flags, std::string_view bytes, bool sync) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600));
  return file.is_open() && WriteAll(file.get(), bytes, path).ok() &&
         (!sync || fsync(file.get()) == 0);
}

class DurabilityTest : public VaultFixture {};

TEST_F(DurabilityTest, KillingTheDaemonLosesNothingThatWasSynced) {
  std::atomic<int> synced = 0;
  const auto work = [&] {
    // Step N replaces a file by a rename, with no fsync, and then appends a line and syncs that.
    for (int next = synced + 1;
         WriteFile(InMount("next"), O_TRUNC, ContentOf(next), false) &&
         rename(InMount("next").c_str(), InMount("file").c_str()) == 0 &&
         WriteFile(InMount("log"), O_APPEND, std::to_string(next) + "\n", true);
         ++next) {
      synced = next;
    }
  };
  for (int round = 0; round < 12; ++round) {
    Mount();
    if (round > 0) {
      const std::string file = ReadWholeFile(InMount("file"));
      EXPECT_TRUE(file == ContentOf(synced) || file == ContentOf(synced + 1)) << round;
      const std::string log = "\n" + ReadWholeFile(InMount("log"));
      for (int step = 1; step <= synced; ++step) {
        ASSERT_NE(log.find("\n" + std::to_string(step) + "\n"), std::string::npos) << step;
      }
    }
    const int target = synced + 3 + round;
    std::atomic<bool> ended = false;
    std::jthread writer([&] {
      work();
      ended = true;
    });
    while (synced < target && !ended) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::microseconds(round * 350));
    EXPECT_FALSE(ended);
    daemon().Signal(SIGKILL);
    writer.join();
    daemon().Wait();
    Cipherfs({"unmount", mount_point_});
    ASSERT_FALSE(IsMounted());
  }
  EXPECT_TRUE(Succeeded(Cipherfs({"check", vault_, "--read-data"})));
}

// The kernel holds what is written through `file` until it is closed.
class HeldWritesTest : public MountedFixture {
 protected:
  Descriptor Hold(std::string_view name, std::string_view bytes) {
    Descriptor file(open(InMount(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    EXPECT_TRUE(WriteAll(file.get(), bytes, name).ok());
    return file;
  }
};

TEST_F(HeldWritesTest, AreNotAHole) {
  const Descriptor file = Hold("file", ContentOf(40));
  EXPECT_EQ(lseek(file.get(), 0, SEEK_DATA), 0);
  EXPECT_EQ(lseek(file.get(), 0, SEEK_HOLE), ContentOf(40).size());
}

TEST_F(HeldWritesTest, AreDurableWithARename) {
  WriteWholeFile(InMount("file"), "old");
  Descriptor file = Hold("next", ContentOf(40));
  ASSERT_EQ(rename(InMount("next").c_str(), InMount("file").c_str()), 0);
  ASSERT_EQ(fsync(Descriptor(open(mount_point_.c_str(), O_RDONLY | O_CLOEXEC)).get()), 0);
  daemon().Signal(SIGKILL);
  daemon().Wait();
  file = {};
  EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "file"}).out, ContentOf(40)));
}

TEST_F(HeldWritesTest, AfterAPutTakeTheNameWholeAndLeaveACopy) {
  Descriptor file = Hold("file", "first");
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "put")));
  EXPECT_EQ(ReadWholeFile(InMount("file")), "put");
  EXPECT_EQ(NamesIn(mount_point_).size(), 1);
  ASSERT_TRUE(WriteAll(file.get(), " and more", "file").ok());
  file = {};
  EXPECT_EQ(ReadWholeFile(InMount("file")), "first and more");
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "other"}, "")));  // Waits for notifications.
  EXPECT_EQ(Shell(R"(cat "$MOUNT"/file\ \(conflict*)").out, "put");
}

TEST_F(HeldWritesTest, InAnUnnamedFileAppearWithItsLink) {
  const Descriptor file(open(mount_point_.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600));
  if (!CIPHERFS_HAS_TMPFILE) {
    EXPECT_EQ(errno, EOPNOTSUPP);
    EXPECT_FALSE(file.is_open());
    return;
  }
  ASSERT_TRUE(WriteAll(file.get(), "text", "file").ok());
  EXPECT_TRUE(NamesIn(mount_point_).empty());
  const std::string self = "/proc/self/fd/" + std::to_string(file.get());
  EXPECT_EQ(std::filesystem::hard_link_count(self), 0);
  ASSERT_EQ(linkat(AT_FDCWD, self.c_str(), AT_FDCWD, InMount("file").c_str(), AT_SYMLINK_FOLLOW),
            0);
  EXPECT_EQ(Cipherfs({"get", vault_, "file"}).out, "text");
}

TEST_F(DurabilityTest, DamageIsAnErrorThatNamesTheFile) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "sound"}, "text")));
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "d/harmed"}, ContentOf(16))));
  ASSERT_TRUE(Succeeded(Shell(R"(pack=$(find "$VAULT/packs" -type f -size +4M)
      printf harm | dd of="$pack" bs=1 seek=3000000 conv=notrunc status=none
      rm -r "$VAULT/index")")));
  EXPECT_TRUE(Succeeded(Cipherfs({"check", vault_})));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "d/harmed", "out"}), 3, "d/harmed"));
  EXPECT_FALSE(std::filesystem::exists(Scratch("out")));

  Mount();
  EXPECT_TRUE(Exited(Shell(R"(cat "$MOUNT/d/harmed" >/dev/null)"), 1, "Input/output error"));
  EXPECT_TRUE(
      SameBytes(Shell(R"(head -c 2M "$MOUNT/d/harmed")").out, ContentOf(16).substr(0, 2 * kMiB)));
  for (const Words& options : {Words{}, Words{"--repair"}, Words{"--json"}}) {
    Words command = {"check", mount_point_, "--read-data"};
    command.append_range(options);
    const Outcome check = Cipherfs(command);
    EXPECT_TRUE(Exited(check, 3));
    EXPECT_THAT(check.out, testing::AllOf(HasSubstr("d/harmed"), testing::Not(HasSubstr("sound"))));
  }
  EXPECT_EQ(ReadWholeFile(InMount("sound")), "text");
  EXPECT_THAT(Cipherfs({"status", vault_, "--json"}).out,
              testing::AllOf(HasSubstr("d/harmed"), HasSubstr(R"("anchoring_failures":0)")));
  Unmount();
  EXPECT_THAT(daemon().Wait().err, HasSubstr("d/harmed"));
}

class SmallDiskTest : public VaultFixture {
 protected:
  void SetUp() override {
    VaultFixture::SetUp();
    std::filesystem::create_directory(disk_);
    if (mount("tmpfs", disk_.c_str(), "tmpfs", 0, "size=64m") != 0) {
      SKIP_OR_FAIL("only root can mount a tmpfs");
    }
    vault_ = disk_ + "/vault";
    MakeVault(vault_);
    Mount();
    WriteWholeFile(InMount("old"), ContentOf(1));
  }
  void TearDown() override {
    umount2(disk_.c_str(), MNT_DETACH);
    VaultFixture::TearDown();
  }

  void ExpectUsable(const std::string& removable) {
    Remount();
    EXPECT_TRUE(SameBytes(ReadWholeFile(InMount("old")), ContentOf(1)));
    EXPECT_TRUE(Succeeded(Shell(R"(rm -r "$MOUNT/)" + removable + "\"")));
    Remount();
    EXPECT_EQ(NamesIn(mount_point_), std::set<std::string>{"old"});
    EXPECT_TRUE(Succeeded(Cipherfs({"check", vault_, "--read-data"})));
  }

  const std::string disk_ = Scratch("disk");
};

TEST_F(SmallDiskTest, RetiringAndCollectingFreeADiskThatIsFullToTheLastByte) {
  ASSERT_TRUE(Succeeded(Shell(R"(
    cd "$MOUNT"
    mkdir many
    for ((i = 0; ; i++)); do head -c 300K /dev/urandom | dd of=many/$i conv=fsync || break; done 2>/dev/null
    rm -f many/$i
    sha256sum many/*0 >"$VAULT/../../sums"
    cat /dev/zero >"$VAULT/../filler" || true
    rm many/*[1-9]
    "$CIPHERFS" retire "$MOUNT" --deleted
    "$CIPHERFS" gc "$MOUNT"
    head -c 10M /dev/urandom | dd of=many/large conv=fsync)")));
  Remount();
  EXPECT_TRUE(Succeeded(Shell(R"(cd "$MOUNT" && sha256sum --check "$VAULT/../../sums")")));
  ExpectUsable("many");
}

TEST_F(SmallDiskTest, ALargeFileFillsIt) {
  EXPECT_TRUE(Exited(Shell(R"(dd if=/dev/urandom of="$MOUNT/large" bs=1M count=100)"), 1,
                     "No space left on device"));
  // What the kernel had buffered and the vault refused must not go on showing.
  const std::string shown = ReadWholeFile(InMount("large"));
  EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "large"}).out, shown));
  ExpectUsable("large");
}

TEST_F(SmallDiskTest, SmallFilesFillIt) {
  EXPECT_TRUE(Exited(Shell(R"(mkdir "$MOUNT/small"; cd "$MOUNT/small"
      head -c 100M /dev/urandom | split -a 4 -b 20000)"),
                     1, "No space left on device"));
  ExpectUsable("small");
}

TEST_F(SmallDiskTest, AnotherProgramFillsIt) {
  WriteWholeFile(InMount("unsynced"), ContentOf(2));
  EXPECT_TRUE(Exited(Shell("cat /dev/zero >disk/filler"), 1, "No space left on device"));
  EXPECT_TRUE(
      Exited(Shell(R"(dd if=/dev/urandom of="$MOUNT/unsynced" bs=1M count=30 conv=notrunc)"), 1,
             "No space left on device"));
  ExpectUsable("unsynced");
}

}  // namespace
}  // namespace cipherfs
