#include <gtest/gtest.h>
#include <sys/sysmacros.h>

#include "tests/support/files.h"
#include "tests/support/scratch_directory.h"
#include "tools/system/mount_table.h"
#include "tools/system/paths.h"

namespace cipherfs {
namespace {

TEST(MountTableTest, FindsOnlyCipherfsMountsAndUnescapesThem) {
  const std::vector<MountEntry> mounts = ParseMountTable(
      "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
      "40 22 0:50 / /a\\040b\\0121 rw,nosuid shared:7 master:2 - fuse.cipherfs /v\\134x "
      "rw,user_id=1000,group_id=100\n"
      "41 22 0:51 / /c rw - fuse.sshfs fuse.cipherfs rw,user_id=0\n"
      "42 22 0:52 /part /d rw - fuse.cipherfs /w rw,user_id=0\n"
      "cut short\n");
  ASSERT_EQ(mounts.size(), 2U);
  EXPECT_EQ(mounts[0].id, 40U);
  EXPECT_EQ(mounts[0].device, makedev(0, 50));
  EXPECT_EQ(mounts[0].directory, "/a b\n1");
  EXPECT_EQ(mounts[0].source, "/v\\x");
  EXPECT_EQ(mounts[0].owner, 1000U);
  EXPECT_TRUE(mounts[0].shows_top);
  EXPECT_EQ(mounts[1].directory, "/d");
  EXPECT_FALSE(mounts[1].shows_top);
}

TEST(PathsTest, WithinGoesByDirectoriesNotByText) {
  const ScratchDirectory scratch;
  std::filesystem::create_directory(scratch / "a");
  std::filesystem::create_directory(scratch / "ab");
  std::filesystem::create_directory_symlink("a", scratch / "link");
  EXPECT_TRUE(IsWithin(scratch / "a/", scratch / "a"));
  EXPECT_TRUE(IsWithin(scratch / "link/absent/deeper", scratch / "a"));
  EXPECT_TRUE(IsWithin(scratch / "a", "/"));
  EXPECT_FALSE(IsWithin(scratch / "ab", scratch / "a"));
  EXPECT_FALSE(IsWithin(scratch / "a/../ab", scratch / "a"));
  EXPECT_FALSE(IsWithin(scratch.path(), scratch / "a"));
}

}  // namespace
}  // namespace cipherfs
