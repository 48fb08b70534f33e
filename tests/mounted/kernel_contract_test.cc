// What the kernel leaves to a FUSE daemon: write errors, file handles, timestamps, write-back and
// mount options.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

// Returns close's errno, or 0.
int CloseAndGetError(Descriptor file) { return close(file.Release()) == 0 ? 0 : errno; }

class WriteErrorTest : public VaultFixture {
 protected:
  static constexpr size_t kTooManyBytes = 26 * kMiB;

  void SetUp() override {
    VaultFixture::SetUp();
    std::filesystem::create_directory(disk_);
    if (mount("tmpfs", disk_.c_str(), "tmpfs", 0, "size=24m") != 0)
      GTEST_SKIP() << "only root can mount a tmpfs";
    vault_ = disk_ + "/vault";
    MakeVault(vault_);
    Mount();
  }
  void TearDown() override {
    if (IsMounted()) Unmount();
    umount2(disk_.c_str(), MNT_DETACH);
    VaultFixture::TearDown();
  }

  Descriptor OpenFile(int flags) const {
    return Descriptor(open(InMount("file").c_str(), flags | O_CREAT | O_CLOEXEC, 0600));
  }
  // The kernel reports a write-back error to the first close only.
  void CloseAsReader() const { CloseAndGetError(OpenFile(O_RDONLY)); }

  const std::string disk_ = Scratch("disk");
  const std::string content_ = SeededRandom(1).Bytes(kTooManyBytes);
};

TEST_F(WriteErrorTest, EveryWriterGetsTheErrorWhoeverClosesFirst) {
  Descriptor first = OpenFile(O_WRONLY);
  Descriptor second = OpenFile(O_RDWR);
  ASSERT_TRUE(WriteAll(first.get(), content_, "file").ok());
  CloseAsReader();
  EXPECT_EQ(CloseAndGetError(OpenFile(O_RDONLY)), 0);
  EXPECT_EQ(CloseAndGetError(OpenFile(O_WRONLY)), 0);  // Opened after the failure.
  EXPECT_EQ(CloseAndGetError(Descriptor(dup(first.get()))), ENOSPC);
  EXPECT_EQ(CloseAndGetError(std::move(second)), ENOSPC);
  EXPECT_EQ(fsync(first.get()), -1);
  EXPECT_EQ(CloseAndGetError(std::move(first)), ENOSPC);
}

TEST_F(WriteErrorTest, AWriterThroughMmapGetsTheError) {
  Descriptor file = OpenFile(O_RDWR);
  ASSERT_EQ(ftruncate(file.get(), kTooManyBytes), 0);
  void* const mapping = mmap(nullptr, kTooManyBytes, PROT_WRITE, MAP_SHARED, file.get(), 0);
  ASSERT_NE(mapping, MAP_FAILED);
  std::memcpy(mapping, content_.data(), kTooManyBytes);
  munmap(mapping, kTooManyBytes);
  CloseAsReader();
  EXPECT_EQ(CloseAndGetError(std::move(file)), ENOSPC);
}

TEST_F(WriteErrorTest, TruncatingTheLostBytesEndsTheError) {
  Descriptor file = OpenFile(O_WRONLY);
  ASSERT_TRUE(WriteAll(file.get(), content_, "file").ok());
  CloseAsReader();
  ASSERT_EQ(ftruncate(file.get(), 0), 0);
  EXPECT_EQ(CloseAndGetError(std::move(file)), 0);
}

class KernelContractTest : public MountedFixture {
 protected:
  void KillDaemon() {
    daemon().Signal(SIGKILL);
    daemon().Wait();
  }
};

TEST_F(KernelContractTest, AStaleFileHandleOpensNoOtherFile) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can open a file handle";
  alignas(file_handle) std::array<char, sizeof(file_handle) + MAX_HANDLE_SZ> storage{};
  auto* const handle = reinterpret_cast<file_handle*>(storage.data());
  const auto save_handle = [&](std::string_view name) {
    int mount_id = 0;
    handle->handle_bytes = MAX_HANDLE_SZ;
    ASSERT_EQ(name_to_handle_at(AT_FDCWD, InMount(name).c_str(), handle, &mount_id, 0), 0);
  };
  const auto get_open_error = [&] {
    const Descriptor root(open(mount_point_.c_str(), O_RDONLY | O_CLOEXEC));
    const Descriptor file(open_by_handle_at(root.get(), handle, O_RDONLY | O_CLOEXEC));
    return file.is_open() ? 0 : errno;
  };
  WriteWholeFile(InMount("first"), "first");
  save_handle("first");
  EXPECT_EQ(get_open_error(), 0);
  Remount();
  WriteWholeFile(InMount("second"), "second");
  EXPECT_EQ(get_open_error(), ESTALE);

  save_handle("second");
  std::filesystem::remove(InMount("second"));
  ASSERT_TRUE(Eventually([&] { return get_open_error() == ESTALE; }));
  for (int index = 0; index < 20; ++index) WriteWholeFile(InMount(std::to_string(index)), "other");
  EXPECT_EQ(get_open_error(), ESTALE);
}

TEST_F(KernelContractTest, TimestampsNeverGoBackwardsBetweenFiles) {
  const auto get_ctime = [](const std::string& path) {
    struct stat attributes{};
    EXPECT_EQ(lstat(path.c_str(), &attributes), 0) << path;
    return std::pair(attributes.st_ctim.tv_sec, attributes.st_ctim.tv_nsec);
  };
  const std::string outside = MakeFile("outside", "");
  const std::string written = InMount("written");
  const std::string directory = InMount("directory");
  const std::string file = InMount("file");
  const std::string renamed = InMount("renamed");
  // Each operation, and a path whose ctime it sets.
  const std::vector<std::pair<std::function<void()>, std::string>> operations = {
      {[&] { WriteWholeFile(file, ""); }, file},
      {[&] { std::filesystem::create_directory(directory); }, directory},
      {[&] { std::filesystem::resize_file(file, 5); }, file},
      {[&] { utimensat(AT_FDCWD, file.c_str(), nullptr, 0); }, file},
      {[&] { utimensat(AT_FDCWD, directory.c_str(), nullptr, 0); }, directory},
      {[&] { std::filesystem::rename(directory, renamed); }, renamed},
      {[&] { std::filesystem::remove(renamed); }, mount_point_},
      {[&] { std::filesystem::remove(file); }, mount_point_}};
  // Modifying a file that has just been queried makes the kernel issue a fine-grained timestamp.
  const auto write_files = [&] {
    get_ctime(outside);
    WriteWholeFile(outside, "text");
    get_ctime(outside);
    WriteWholeFile(outside, "text");
    WriteWholeFile(written, "text");
    return get_ctime(written);
  };
  for (int round = 0; round < 10; ++round) {
    for (const auto& [operation, path] : operations) {
      const auto before = write_files();
      operation();
      const auto during = get_ctime(path);
      ASSERT_LE(before, during) << path;
      WriteWholeFile(written, "text");
      ASSERT_LE(during, get_ctime(written)) << path;
    }
  }
}

TEST_F(KernelContractTest, WrittenBackPagesOfAnOpenFileReachTheJournal) {
  const std::string content = SeededRandom(1).Bytes(kMiB);
  Descriptor file(open(InMount("file").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  ASSERT_TRUE(WriteAll(file.get(), content, "file").ok());
  ASSERT_EQ(syncfs(file.get()), 0);
  // A copy of the directory is what a crash would leave. The first version is 30 s away.
  EXPECT_TRUE(Succeeded(Shell(R"script(
    while ((SECONDS < 20)); do
      sleep 0.5; rm -rf copy; cp -r "$VAULT" copy
      [[ $("$CIPHERFS" get copy file | wc -c) == 1048576 ]] && exit
    done
    false)script")));
  KillDaemon();
  file = {};
  EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "file"}).out, content));
}

TEST_F(KernelContractTest, MountOptionsWorkOrAreRefused) {
  const std::string content = SeededRandom(1).Bytes(kMiB);
  WriteWholeFile(InMount("file"), content);
  Unmount();
  EXPECT_TRUE(
      Exited(Cipherfs({"mount", vault_, mount_point_, "-o", "max_read=64k"}), 2, "byte count"));
  Mount({"-o", "max_read=65536,dirsync"});
  EXPECT_TRUE(SameBytes(ReadWholeFile(InMount("file")), content));
  std::filesystem::rename(InMount("file"), InMount("renamed"));
  KillDaemon();
  EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "renamed"}).out, content));
}

}  // namespace
}  // namespace cipherfs
