#include <gmock/gmock.h>

#include "storage/base/bytes.h"
#include "tests/mounted/vault_fixture.h"
#include "tests/support/skip.h"
#include "vault/keys/envelope.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class RefusalsTest : public VaultFixture {
 protected:
  // With no password to be had, a command that got as far as asking would exit with 2.
  void ExpectRefusedBeforeAsking(const Words& arguments, int code, std::string_view message) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const auto before = Snapshot();
    const Outcome outcome = WithoutPassword(arguments);
    EXPECT_TRUE(Exited(outcome, code, message));
    EXPECT_EQ(outcome.out, "");
    EXPECT_EQ(Snapshot(), before);
  }

  std::vector<Words> EveryCommandOn(const std::string& vault) const {
    return {{"mount", vault, mount_point_},
            {"put", vault, "key", "password"},
            {"get", vault, "key", "out"},
            {"ls", vault},
            {"status", vault},
            {"passwd", vault, "--new-password-file", "password"}};
  }
};

TEST_F(RefusalsTest, AWrongPassword) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "key"}, "content")));
  MakeFile("wrong", "wrong\n");
  const auto before = Snapshot();
  for (const Words& command : EveryCommandOn(vault_)) {
    EXPECT_TRUE(
        Exited(WithoutPassword(command, {{"CIPHERFS_PASSWORD_FILE", "wrong"}}), 12, "password"));
    EXPECT_EQ(Snapshot(), before) << command[0];
  }
}

TEST_F(RefusalsTest, NotAVault) {
  fs::create_directory(Scratch("empty"));
  fs::create_directory(Scratch("documents"));
  MakeFile("documents/letter", "text");
  for (const std::string path : {"empty", "documents", "documents/letter", "absent"}) {
    for (const Words& command : EveryCommandOn(path)) ExpectRefusedBeforeAsking(command, 10, path);
  }
}

TEST_F(RefusalsTest, InitWhereSomethingIs) {
  fs::create_directory(Scratch("documents"));
  MakeFile("documents/letter", "text");
  ExpectRefusedBeforeAsking({"init", vault_}, 1, "already a vault");
  ExpectRefusedBeforeAsking({"init", "documents"}, 1, "not empty");
  Mount({"--read-only"});
  ExpectRefusedBeforeAsking({"init", mount_point_}, 1, "mount point");
}

TEST_F(RefusalsTest, AVaultThatIsMounted) {
  fs::create_directory(Scratch("second"));
  MakeVault(Scratch("other"));
  Mount({"--read-only"});
  ExpectRefusedBeforeAsking({"mount", vault_, "second"}, 11, "already mounted at " + mount_point_);
  ExpectRefusedBeforeAsking({"mount", vault_, mount_point_}, 11, "already mounted");
  ExpectRefusedBeforeAsking({"mount", mount_point_, "second"}, 11, "already mounted");
  ExpectRefusedBeforeAsking({"mount", "other", mount_point_}, 11, vault_ + " is mounted at");
}

TEST_F(RefusalsTest, AVaultThatAnotherCommandHolds) {
  const auto put = Start({"put", vault_, "key"});
  ASSERT_TRUE(put->Feed(std::string(2 * kMiB, 'x')));
  EXPECT_TRUE(Exited(WithoutPassword({"mount", vault_, mount_point_}), 11, "in use"));
  EXPECT_FALSE(IsMounted());
  EXPECT_TRUE(Succeeded(put->Finish()));
}

TEST_F(RefusalsTest, AMountPointThatWillNotDo) {
  fs::create_directory(vault_ + "/inside");
  fs::create_directory_symlink(vault_, Scratch("alias"));
  MakeFile("mount/.hidden", "");
  ExpectRefusedBeforeAsking({"mount", vault_, mount_point_}, 1, "not empty");
  ExpectRefusedBeforeAsking({"mount", vault_, "absent"}, 1, "does not exist");
  ExpectRefusedBeforeAsking({"mount", vault_, "password"}, 1, "Not a directory");
  ExpectRefusedBeforeAsking({"mount", vault_, vault_}, 1, "inside the vault");
  ExpectRefusedBeforeAsking({"mount", vault_, "vault/inside"}, 1, "inside the vault");
  ExpectRefusedBeforeAsking({"mount", vault_, "alias/inside"}, 1, "inside the vault");
  ExpectRefusedBeforeAsking({"mount", vault_, "."}, 1, "holds the vault");
}

TEST_F(RefusalsTest, ALinkInTheVaultsPath) {
  fs::create_directory_symlink(scratch_.path(), Scratch("link"));
  for (const Words& command : EveryCommandOn("link/vault")) {
    ExpectRefusedBeforeAsking(command, 10, vault_);  // It names the path to use instead.
  }
  ExpectRefusedBeforeAsking({"init", "link/new"}, 1, Scratch("link"));
}

TEST_F(RefusalsTest, ANewerFormat) {
  for (const std::string copy : {"vault/keys/keyfile", "vault/keys.copy/keyfile"}) {
    std::string bytes = ReadWholeFile(Scratch(copy));
    ++bytes.at(kPreambleBytes - 1);  // The low byte of the version.
    MakeFile(copy, bytes);
  }
  for (const Words& command : EveryCommandOn(vault_)) {
    ExpectRefusedBeforeAsking(command, 1, "upgrade");
  }
}

TEST_F(RefusalsTest, AMachineWithoutFuse) {
  // An empty /dev, seen by that one process.
  const std::string isolated = "unshare --map-root-user --mount sh -ec 'mount -t tmpfs none /dev; ";
  if (Shell(isolated + "'").code != 0) SKIP_OR_FAIL("this machine allows no mount namespace");
  const auto before = Snapshot();
  EXPECT_TRUE(Exited(
      Shell(isolated + R"(CIPHERFS_PASSWORD_FILE= exec "$CIPHERFS" mount "$VAULT" "$MOUNT"')"), 1,
      "/dev/fuse"));
  EXPECT_EQ(Snapshot(), before);
}

TEST_F(RefusalsTest, UnmountWhereNothingIsMounted) {
  ExpectRefusedBeforeAsking({"unmount", mount_point_}, 1, "no vault is mounted");
  ExpectRefusedBeforeAsking({"unmount", "absent"}, 1, "no vault is mounted");
}

TEST_F(RefusalsTest, MistakesOfUsage) {
  ExpectRefusedBeforeAsking({}, 2, "--help");
  ExpectRefusedBeforeAsking({"dance"}, 2, "dance");
  ExpectRefusedBeforeAsking({"get", vault_}, 2, "KEY");
  ExpectRefusedBeforeAsking({"status", vault_, "--password", "x"}, 2, "status --help");
  ExpectRefusedBeforeAsking({"ls", vault_, "--limit", "1025"}, 2, "1024");
  ExpectRefusedBeforeAsking({"ls", vault_, "--limit", "0"}, 2, "1024");
  ExpectRefusedBeforeAsking({"ls", vault_, "a", "--prefix", "b"}, 2, "not both");
  ExpectRefusedBeforeAsking({"get", vault_, "a", "--range", "0-99"}, 2, "OFFSET:LENGTH");
  ExpectRefusedBeforeAsking({"init", "new", "--name", "a/b"}, 2, "name");
  ExpectRefusedBeforeAsking({"mount", vault_, mount_point_, "--idle", "30"}, 2, "30m");
  ExpectRefusedBeforeAsking({"mount", vault_, mount_point_, "-o", "noexec,bogus"}, 2, "bogus");
  ExpectRefusedBeforeAsking({"mount", vault_, mount_point_, "-o", "fsname=x"}, 2, "fsname");
}

TEST_F(RefusalsTest, HelpIsNoMistake) {
  EXPECT_THAT(Cipherfs({"--version"}).out, testing::StartsWith("cipherfs "));
  const std::string overview = Cipherfs({"--help"}).out;
  for (const Words& command : EveryCommandOn(vault_)) {
    EXPECT_THAT(overview, HasSubstr("  " + command[0] + " "));
    const Outcome help = Cipherfs({command[0], "--help"});
    EXPECT_TRUE(Succeeded(help));
    EXPECT_THAT(help.out, HasSubstr("Example: cipherfs " + command[0]));
    EXPECT_EQ(Cipherfs({"help", command[0]}).out, help.out);
  }
}

}  // namespace
}  // namespace cipherfs
