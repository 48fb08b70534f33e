#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

class PasswordsTest : public VaultFixture {
 protected:
  Outcome OpenWith(std::string_view password) {
    return Cipherfs({"ls", vault_, "--password-file", MakeFile("try", password)});
  }
  std::unique_ptr<Process> OnTerminal(Words arguments) {
    return Start(std::move(arguments),
                 {.environment = {{"CIPHERFS_PASSWORD_FILE", ""}}, .terminal = true});
  }
};

TEST_F(PasswordsTest, InitPrintsOnlyTheRecoveryKeyAndItWorks) {
  vault_ = Scratch("new/nested");
  const Outcome init = Cipherfs({"init", vault_, "--name", "laptop"});
  ASSERT_TRUE(Exited(init, 0, "recovery key"));
  EXPECT_THAT(init.out, testing::MatchesRegex("[0-9A-Z-]+\n"));
  EXPECT_THAT(Cipherfs({"status", vault_}).out, HasSubstr("laptop"));
  EXPECT_TRUE(
      Succeeded(Cipherfs({"passwd", vault_, "--recovery-key-file", MakeFile("key", init.out),
                          "--new-password-file", MakeFile("next", "next")})));
  EXPECT_TRUE(Succeeded(OpenWith("next")));
}

TEST_F(PasswordsTest, InitWritesTheRecoveryKeyToAPrivateFile) {
  const Outcome init = Cipherfs({"init", "new", "--recovery-key-out", "key"});
  ASSERT_TRUE(Succeeded(init));
  EXPECT_EQ(init.out, "");
  EXPECT_THAT(ReadWholeFile(Scratch("key")), testing::MatchesRegex("[0-9A-Z-]+\n"));
  EXPECT_EQ(fs::status(Scratch("key")).permissions(), fs::perms{0600});
}

TEST_F(PasswordsTest, InitMakesNoVaultWhoseRecoveryKeyWouldBeLost) {
  MakeFile("taken", "another vault's key");
  fs::create_directory(Scratch("empty"));
  const auto before = Snapshot();
  EXPECT_TRUE(Exited(Cipherfs({"init", "new", "--recovery-key-out", "taken"}), 1, "exists"));
  EXPECT_TRUE(Exited(Cipherfs({"init", "new", "--recovery-key-out", "no/key"}), 1, "no/key"));
  EXPECT_TRUE(Exited(Cipherfs({"init", "empty", "--recovery-key-out", "empty/key"}), 1, "inside"));
  EXPECT_TRUE(Exited(Shell(R"("$CIPHERFS" init new >/dev/full)"), 1, "no vault was made"));
  EXPECT_TRUE(Exited(WithoutPassword({"init", "new", "--recovery-key-out", "key"}), 2));
  EXPECT_EQ(Snapshot(), before);
}

TEST_F(PasswordsTest, ComesFromAFileAPipeACommandOrTheEnvironment) {
  const std::string command = "cat password; echo 'a note'";
  EXPECT_TRUE(Succeeded(WithoutPassword({"ls", vault_, "--password-file", "password"})));
  EXPECT_TRUE(Succeeded(WithoutPassword({"ls", vault_, "--password-command", command})));
  EXPECT_TRUE(Succeeded(WithoutPassword({"ls", vault_}, {{"CIPHERFS_PASSWORD_FILE", "password"}})));
  EXPECT_TRUE(Succeeded(WithoutPassword({"ls", vault_}, {{"CIPHERFS_PASSWORD_COMMAND", command}})));
  EXPECT_TRUE(Succeeded(Shell(R"("$CIPHERFS" ls "$VAULT" --password-file <(cat password))")));
  EXPECT_TRUE(Succeeded(Cipherfs({"ls", vault_, "--password-file", "/dev/stdin"}, kPassword)));
  // An option beats the environment.
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--password-command", "echo wrong"}), 12));
}

TEST_F(PasswordsTest, APasswordCommandDoesNotEatTheContent) {
  ASSERT_TRUE(Succeeded(Cipherfs(
      {"put", vault_, "file", "--password-command", "cat >/dev/null; cat password"}, "content")));
  EXPECT_EQ(Cipherfs({"get", vault_, "file"}).out, "content");
}

TEST_F(PasswordsTest, NamesTheFaultOfASource) {
  EXPECT_TRUE(Exited(WithoutPassword({"ls", vault_}), 2, "no terminal"));
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--password-file", "absent"}), 1, "absent"));
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--password-file", "/dev/zero"}), 2, "too long"));
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--password-command", "cat password; exit 7"}), 1,
                     "exit code 7"));
  EXPECT_TRUE(Exited(
      Cipherfs({"ls", vault_, "--password-file", "password", "--password-command", "true"}), 2));
  EXPECT_TRUE(Exited(WithoutPassword({"ls", vault_}, {{"CIPHERFS_PASSWORD_FILE", "password"},
                                                      {"CIPHERFS_PASSWORD_COMMAND", "true"}}),
                     2, "both set"));
}

TEST_F(PasswordsTest, HasOneSpellingHoweverItWasSaved) {
  ASSERT_TRUE(Succeeded(
      Cipherfs({"passwd", vault_, "--new-password-file", MakeFile("next", " caf\xc3\xa9 \n")})));
  for (const std::string same : {" caf\xc3\xa9 ", " caf\xc3\xa9 \r\n", " caf\xc3\xa9 \nmore\n",
                                 "\xef\xbb\xbf caf\xc3\xa9 \r\n", " cafe\xcc\x81 \n"}) {
    EXPECT_TRUE(Succeeded(OpenWith(same))) << same;
  }
  EXPECT_TRUE(Exited(OpenWith("caf\xc3\xa9 "), 12));
  EXPECT_TRUE(Exited(OpenWith(" caf\xc3\xa9"), 12));
  EXPECT_TRUE(Exited(OpenWith(" caf\xe9 "), 2, "UTF-8"));
  EXPECT_TRUE(Exited(OpenWith(""), 2, "empty"));
  EXPECT_TRUE(Exited(OpenWith("\r\n caf\xc3\xa9 "), 2, "empty"));
}

TEST_F(PasswordsTest, InitAsksTwiceWithoutEcho) {
  for (const std::string second : {"s3cret!", "s3cret"}) {
    const auto init = OnTerminal({"init", "new"});
    ASSERT_TRUE(init->WaitForError("New password for new: "));
    init->Type("s3cret\n");
    ASSERT_TRUE(init->WaitForError("Repeat it: "));
    init->Type(second + "\n");
    const Outcome outcome = init->Finish();
    EXPECT_TRUE(second == "s3cret" ? Succeeded(outcome) : Exited(outcome, 1, "differ"));
    EXPECT_EQ(fs::exists(Scratch("new")), second == "s3cret");
    EXPECT_THAT(outcome.err, Not(HasSubstr("s3cret")));
    EXPECT_TRUE(init->Echoes());
  }
  vault_ = Scratch("new");
  EXPECT_TRUE(Succeeded(OpenWith("s3cret")));
}

TEST_F(PasswordsTest, ThePromptLeavesStandardInputToTheContent) {
  const auto put = OnTerminal({"put", vault_, "file"});
  put->Feed("content");
  ASSERT_TRUE(put->WaitForError("Password for "));
  put->Type(std::string(kPassword) + "\n");
  EXPECT_TRUE(Succeeded(put->Finish()));
  EXPECT_EQ(Cipherfs({"get", vault_, "file"}).out, "content");
}

TEST_F(PasswordsTest, CtrlCAtThePromptRestoresTheTerminalAndChangesNothing) {
  const auto before = Snapshot();
  const auto init = OnTerminal({"init", "new", "--recovery-key-out", "key"});
  ASSERT_TRUE(init->WaitForError("New password"));
  EXPECT_FALSE(init->Echoes());
  init->Type("half\x03");
  EXPECT_TRUE(Exited(init->Finish(), 130));
  EXPECT_TRUE(init->Echoes());
  EXPECT_EQ(Snapshot(), before);
}

class PasswdTest : public EitherStateFixture {
 protected:
  void ExpectOnlyTheNewPasswordWorks() {
    if (GetParam()) Unmount();
    EXPECT_TRUE(Exited(Cipherfs({"ls", vault_}), 12));
    EXPECT_EQ(Cipherfs({"get", vault_, "file", "--password-file", "next"}).out, "content");
  }
};

INSTANTIATE_TEST_SUITE_P(, PasswdTest, testing::Bool(), EitherStateFixture::Name);

TEST_P(PasswdTest, NeedsTheOldPassword) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "content")));
  const Words passwd = {"passwd", GetParam() ? mount_point_ : vault_, "--new-password-file",
                        MakeFile("next", "next\n")};
  EXPECT_TRUE(Exited(WithoutPassword(passwd), 2));
  EXPECT_TRUE(Exited(WithoutPassword(passwd, {{"CIPHERFS_PASSWORD_FILE", "next"}}), 12));
  EXPECT_TRUE(Succeeded(Cipherfs(passwd)));
  ExpectOnlyTheNewPasswordWorks();
}

TEST_P(PasswdTest, ResetsWithTheRecoveryKeyAsItWasCopiedDown) {
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "content")));
  MakeFile("next", "next\n");
  const auto reset = [&](const std::string& key) {
    return WithoutPassword({"passwd", vault_, "--recovery-key-file", MakeFile("key", key),
                            "--new-password-file", "next"});
  };
  EXPECT_TRUE(Exited(reset(MakeVault(Scratch("other"))), 12));
  EXPECT_TRUE(Exited(reset(recovery_key_.substr(1)), 2));
  EXPECT_TRUE(Succeeded(
      reset(absl::StrReplaceAll(absl::AsciiStrToLower(recovery_key_), {{"-", " \r\n"}}))));
  ExpectOnlyTheNewPasswordWorks();
}

}  // namespace
}  // namespace cipherfs
