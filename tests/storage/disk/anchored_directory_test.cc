#include "storage/disk/anchored_directory.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "tests/storage/disk/plain_files.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using Call = HookedDisk::Call;
using IfMissing = AnchoredDirectory::IfMissing;
using testing::ElementsAre;
using testing::HasSubstr;

int ModeOf(const std::string& path) { return static_cast<int>(fs::status(path).permissions()); }

class AnchoredDirectoryTest : public testing::Test {
 protected:
  void TearDown() override { EXPECT_EQ(disk_.open_descriptors(), 0); }

  StatusOr<AnchoredDirectory> Open(std::string_view path, IfMissing how = IfMissing::kCreate) {
    return AnchoredDirectory::Open(disk_, scratch_ / path, how);
  }

  ScratchDirectory scratch_;
  HookedDisk disk_{SystemDisk()};
};

TEST_F(AnchoredDirectoryTest, OnlyTheLastComponentIsPrivate) {
  const absl::Cleanup restore = [previous = umask(022)] { umask(previous); };
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("a/b"));
  ASSERT_OK(directory.Child("child", IfMissing::kCreate));
  ASSERT_OK(Open("shared", IfMissing::kCreateShared));
  ASSERT_OK_AND_ASSIGN(const File file, directory.CreateFile("file"));

  EXPECT_EQ(ModeOf(scratch_ / "a"), 0755);
  EXPECT_EQ(ModeOf(scratch_ / "a/b"), 0700);
  EXPECT_EQ(ModeOf(scratch_ / "a/b/child"), 0700);
  EXPECT_EQ(ModeOf(scratch_ / "shared"), 0755);
  EXPECT_EQ(ModeOf(scratch_ / "a/b/file"), 0600);
  EXPECT_EQ(fcntl(file.descriptor(), F_GETFD), FD_CLOEXEC);
}

// HookedDisk has no short cut for the closing walk, and the real disk does.
TEST_F(AnchoredDirectoryTest, TheSystemDiskNoticesEachKindOfMove) {
  ASSERT_OK_AND_ASSIGN(
      const AnchoredDirectory root,
      AnchoredDirectory::Open(SystemDisk(), scratch_ / "a/root", IfMissing::kCreate));
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory child, root.Child("child", IfMissing::kCreate));
  for (const char* moved : {"a", "a/root", "a/root/child"}) {
    fs::rename(scratch_ / moved, scratch_ / "aside");
    EXPECT_EQ(ErrnoOf(child.Verify()), ESTALE) << moved;
    fs::create_directory_symlink(scratch_ / "aside", scratch_ / moved);
    EXPECT_EQ(ErrnoOf(child.Verify()), ENOTDIR) << moved;
    fs::remove(scratch_ / moved);
    fs::create_directories(scratch_ / "a/root/child");
    EXPECT_EQ(ErrnoOf(child.Verify()), ESTALE) << moved;
    fs::remove_all(scratch_ / moved);
    fs::rename(scratch_ / "aside", scratch_ / moved);
    EXPECT_OK(child.Verify());
  }
}

TEST_F(AnchoredDirectoryTest, CreatesNothingUnlessAsked) {
  EXPECT_EQ(ErrnoOf(Open("a/b", IfMissing::kFail)), ENOENT);
  EXPECT_TRUE(fs::is_empty(scratch_.path()));
}

TEST_F(AnchoredDirectoryTest, DotsAreRemovedWithoutResolvingLinks) {
  fs::create_directories(scratch_ / "far/away");
  fs::create_directory_symlink("far/away", scratch_ / "link");
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("link/..//./here/"));
  EXPECT_EQ(directory.path(), scratch_ / "here");

  for (const char* spelling : {"/", "//", "/..", "/./"}) {
    ASSERT_OK_AND_ASSIGN(const AnchoredDirectory root,
                         AnchoredDirectory::Open(disk_, spelling, IfMissing::kFail));
    EXPECT_EQ(root.path(), "/");
  }
}

TEST_F(AnchoredDirectoryTest, RefusesMalformedPathsAndNames) {
  const std::string with_nul("a\0b", 3);
  EXPECT_EQ(FailureOf(Open(with_nul).status()), Failure::kBadInput);
  EXPECT_EQ(FailureOf(AnchoredDirectory::Open(disk_, "", IfMissing::kFail).status()),
            Failure::kBadInput);
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  for (const std::string& name : std::vector<std::string>{"", ".", "..", "../x", with_nul}) {
    EXPECT_EQ(FailureOf(directory.CreateFile(name).status()), Failure::kBadInput);
    EXPECT_EQ(FailureOf(directory.Child(name, IfMissing::kCreate).status()), Failure::kBadInput);
    EXPECT_EQ(FailureOf(directory.ReplaceFile(name, "x")), Failure::kBadInput);
  }
  EXPECT_TRUE(FilesUnder(scratch_.path()).empty());
}

TEST_F(AnchoredDirectoryTest, RefusalNamesTheLinkAndThePathToUse) {
  fs::create_directory(scratch_ / "real");
  fs::create_directory_symlink("real", scratch_ / "first");
  fs::create_directory_symlink("../not-yet", scratch_ / "real/second");

  const Status status = Open("first/second/vault").status();
  EXPECT_EQ(ErrnoOf(status), ENOTDIR);
  EXPECT_THAT(status.ToString(), HasSubstr(scratch_ / "first is a symbolic link"));
  EXPECT_THAT(status.ToString(), HasSubstr("use " + scratch_ / "not-yet/vault instead"));
}

TEST_F(AnchoredDirectoryTest, WorksUnderAnAncestorThatCannotBeListed) {
  fs::create_directory(scratch_ / "unlisted");
  fs::permissions(scratch_.path(), fs::perms{0711});
  fs::permissions(scratch_ / "unlisted", fs::perms{0333});
  // Root may list anything, so this thread stops being root where files are concerned.
  constexpr uid_t kNobody = 65534;
  const absl::Cleanup restore = [&, previous = setfsuid(kNobody)] {
    setfsuid(previous);
    fs::permissions(scratch_ / "unlisted", fs::perms::owner_all);
  };
  ASSERT_EQ(ErrnoOf(Open("unlisted")), EACCES);
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("unlisted/vault"));
  EXPECT_OK(directory.ReplaceFile("file", "content"));
}

TEST_F(AnchoredDirectoryTest, LosingTheRaceToCreateIsFineUnlessALinkWins) {
  disk_.BeforeNext(Call::kMakeDirectory, [&] { EXPECT_OK(Open("raced")); });
  EXPECT_OK(Open("raced"));
  EXPECT_EQ(disk_.Count(Call::kSyncDirectory), 4);  // Both sync it and its parent.

  disk_.BeforeNext(Call::kMakeDirectory, [&] { fs::create_symlink("raced", scratch_ / "link"); });
  EXPECT_EQ(ErrnoOf(Open("link/vault")), ENOTDIR);
  EXPECT_TRUE(fs::is_empty(scratch_ / "raced"));
}

TEST_F(AnchoredDirectoryTest, VerifyChecksEveryAnchorOnTheWay) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory parent, Open("parent"));
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory child, parent.Child("child", IfMissing::kCreate));
  EXPECT_OK(child.Verify());

  fs::rename(scratch_ / "parent", scratch_ / "moved");
  EXPECT_EQ(ErrnoOf(child.Verify()), ESTALE);
  fs::create_directory(scratch_ / "parent");
  fs::rename(scratch_ / "moved/child", scratch_ / "parent/child");
  EXPECT_EQ(ErrnoOf(child.Verify()), ESTALE);
}

TEST_F(AnchoredDirectoryTest, WholeFileCallsFailOnceTheDirectoryHasMoved) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  fs::rename(scratch_ / "d", scratch_ / "moved");
  fs::create_directory(scratch_ / "d");
  EXPECT_EQ(ErrnoOf(directory.ReplaceFile("file", "content")), ESTALE);
  EXPECT_EQ(ErrnoOf(directory.ReadFile("file", 100)), ESTALE);
  EXPECT_THAT(FilesUnder(scratch_.path()), ElementsAre("moved/file"));
}

TEST_F(AnchoredDirectoryTest, OpensOnlyRegularFiles) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  ASSERT_OK(directory.ReplaceFile("file", "12345"));
  ASSERT_EQ(mkfifo((scratch_ / "d/fifo").c_str(), 0600), 0);
  ASSERT_EQ(mknod((scratch_ / "d/socket").c_str(), S_IFSOCK | 0600, 0), 0);
  fs::create_directory(scratch_ / "d/directory");
  fs::create_symlink("file", scratch_ / "d/link");

  for (const char* name : {"fifo", "socket", "directory"}) {
    EXPECT_TRUE(IsDamage(directory.OpenFile(name))) << name;
    EXPECT_EQ(ErrnoOf(directory.CreateFile(name)), EEXIST) << name;
  }
  EXPECT_EQ(ErrnoOf(directory.OpenFile("link")), ELOOP);
  EXPECT_EQ(ErrnoOf(directory.OpenFile("absent")), ENOENT);
  EXPECT_EQ(directory.ReadFile("file", 5).value(), "12345");
  EXPECT_TRUE(IsDamage(directory.ReadFile("file", 4)));
}

TEST_F(AnchoredDirectoryTest, FailedReplaceLeavesTheOldContentAndNoTemporary) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  ASSERT_OK(directory.ReplaceFile("file", "old"));
  for (const Call call : {Call::kCreate, Call::kWrite, Call::kSyncData, Call::kRenameOver}) {
    disk_.FailEvery(call, ENOSPC);
    EXPECT_EQ(ErrnoOf(directory.ReplaceFile("file", "new")), ENOSPC);
    EXPECT_THAT(directory.List().value(), ElementsAre("file"));
    EXPECT_EQ(directory.ReadFile("file", 10).value(), "old");
  }
}

TEST_F(AnchoredDirectoryTest, OverlappingReplacesDoNotShareATemporary) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  disk_.BeforeNext(Call::kSyncData, [&] { EXPECT_OK(directory.ReplaceFile("file", "inner")); });
  ASSERT_OK(directory.ReplaceFile("file", "outer"));
  EXPECT_EQ(directory.ReadFile("file", 10).value(), "outer");
  EXPECT_THAT(directory.List().value(), ElementsAre("file"));
}

TEST_F(AnchoredDirectoryTest, RenameKeepsATakenNameEvenWithoutKernelHelp) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  ASSERT_OK(directory.ReplaceFile("a", "a"));
  ASSERT_OK(directory.ReplaceFile("b", "b"));
  EXPECT_EQ(ErrnoOf(directory.Rename("a", "b", Disk::IfExists::kFail)), EEXIST);
  disk_.FailEvery(Call::kRename, EINVAL);
  EXPECT_EQ(ErrnoOf(directory.Rename("a", "b", Disk::IfExists::kFail)), EEXIST);
  EXPECT_OK(directory.Rename("a", "c", Disk::IfExists::kFail));
  EXPECT_THAT(directory.List().value(), ElementsAre("b", "c"));
}

TEST_F(AnchoredDirectoryTest, LockLastsWhileItsFileIsOpen) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  ASSERT_OK_AND_ASSIGN(File lock, directory.TryLock());
  EXPECT_EQ(ErrnoOf(directory.TryLock()), EWOULDBLOCK);
  lock = File();
  EXPECT_OK(directory.TryLock());
}

TEST_F(AnchoredDirectoryTest, ReportsTheSpaceOfItsFileSystem) {
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory directory, Open("d"));
  ASSERT_OK_AND_ASSIGN(const DiskSpace space, directory.Space());
  EXPECT_EQ(space.total_bytes, fs::space(scratch_.path()).capacity);
  EXPECT_LE(space.available_bytes, space.free_bytes);
}

}  // namespace
}  // namespace cipherfs
