// What a newcomer tries either works, or is answered with what would.

#include "tests/mounted/devices_fixture.h"
#include "tests/support/skip.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using GuidanceTest = DevicesFixture;

TEST_F(GuidanceTest, APathInTheMountServesAsAKey) {
  Mount();
  Do({"put", "vault", "d/file"}, "text");
  std::filesystem::create_directory_symlink(scratch_.path(), Scratch("link"));
  for (const char* vault : {"vault", "mount", "mount/"})
    EXPECT_EQ(Do({"get", vault, InMount("d/file")}), "text") << vault;
  EXPECT_EQ(Do({"get", Scratch("link/mount/"), Scratch("link/mount//d/file")}), "text");
  const std::string version = Each("version_id", {"history", "mount", "d/file"}).at(0);
  Do({"restore", "mount", InMount("d/file"), "--version", version, "--to", InMount("copy")});
  EXPECT_EQ(ReadWholeFile(InMount("copy")), "text");
}

TEST_F(GuidanceTest, NoOtherAbsolutePathDoes) {
  Mount();
  Do({"put", "vault", "file"}, "text");
  for (const std::string& path : {mount_point_, InMount(""), InMount("."), InMount("file/.."),
                                  mount_point_ + "file", std::string("/file")}) {
    EXPECT_TRUE(Exited(Try({"purge", "mount", path}), 2, "slash")) << path;
  }
  EXPECT_EQ(Do({"get", "vault", "file"}), "text");
}

TEST_F(GuidanceTest, ABindMountOfAPartIsNotTakenForTheTop) {
  if (geteuid() != 0) SKIP_OR_FAIL("a bind mount needs root");
  Mount();
  for (const char* key : {"file", "d/file"}) Do({"put", "vault", key}, key);
  ASSERT_TRUE(Succeeded(Shell("mkdir part; mount --bind mount/d part")));
  EXPECT_TRUE(Exited(Try({"purge", "part", "file"}), 10, "give " + vault_ + " as VAULT"));
  for (const char* vault : {"part", "vault", "mount"})
    EXPECT_NE(Try({"purge", vault, Scratch("part/file")}).code, 0) << vault;
  EXPECT_TRUE(Succeeded(Shell("umount part")));
  for (const char* key : {"file", "d/file"}) EXPECT_EQ(Do({"get", "vault", key}), key);
}

TEST_F(GuidanceTest, AWrongPlaceOrWordLeadsToTheRightOne) {
  EXPECT_TRUE(Exited(Try({"status", "mount"}), 10, "no vault is mounted on it"));
  Mount();
  std::filesystem::create_directory(InMount("d"));
  EXPECT_TRUE(Exited(Try({"status", "mount/d"}), 10, "give " + mount_point_ + " as VAULT"));
  EXPECT_TRUE(Exited(Try({"umount", "mount"}), 2, "try 'cipherfs unmount'"));
  EXPECT_TRUE(Exited(Try({"restore", "mount", "d"}), 0, "Nothing there is deleted"));
  EXPECT_TRUE(Exited(Try({"gc", "mount"}), 0, "'cipherfs retire'"));
  EXPECT_TRUE(Exited(Try({"retire", "mount", "--keep-within", "6 months"}), 2, "30d"));
}

TEST_F(GuidanceTest, AForgottenPasswordIsFoundOutBeforeANewOneIsAskedFor) {
  EXPECT_TRUE(Exited(Try({"passwd", "vault", "--password-file", MakeFile("wrong", "wrong")}), 12,
                     "--recovery-key-file"));
}

TEST_F(GuidanceTest, ASpaceAfterAPasswordIsPointedOut) {
  MakeFile("password", std::string(kPassword) + " \n");
  EXPECT_TRUE(Exited(Try({"ls", "vault"}), 12, "white space"));
}

TEST_F(GuidanceTest, StatusStartsWithWhatNeedsAttention) {
  Do({"store", "add", "vault", "store"});
  AddDevice("second");
  EXPECT_THAT(Do({"status", "second"}),
              testing::AllOf(StartsWith("State  "), Not(HasSubstr("ATTENTION"))));
  for (const char* device : {"vault", "second"}) Do({"put", device, "file"}, device);
  EXPECT_THAT(Do({"status", "second"}), HasSubstr("Safe to remove  no"));
  Sync({"vault", "second"});
  EXPECT_THAT(Do({"status", "second"}),
              StartsWith("ATTENTION       1 conflict; see 'cipherfs conflicts'\n"
                         "Safe to remove  yes\n"));
}

}  // namespace
}  // namespace cipherfs
