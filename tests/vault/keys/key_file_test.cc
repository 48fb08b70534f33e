#include "vault/keys/key_file.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <filesystem>

#include "tests/support/failure_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"
#include "vault/keys/envelope.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

constexpr std::array kCopies = {"keys/keyfile", "keys.copy/keyfile"};

std::string WithNewChecksum(std::string bytes) {
  bytes.resize(bytes.size() - Digest::kSize);
  return bytes.append(Sha256::Of(bytes).view());
}

class KeyFileTest : public testing::Test {
 protected:
  Failure FailureToUnlock(std::string_view password) const {
    const Status status = vault_.Unlock(password).status();
    EXPECT_FALSE(status.ok());
    return FailureOf(status);
  }
  void ExpectBothCopiesToBe(const std::string& bytes) const {
    for (const char* copy : kCopies) EXPECT_EQ(Contents(vault_ / copy), bytes) << copy;
  }

  const ScratchVault vault_;
  const std::string original_ = Contents(vault_ / kCopies[0]);
};

TEST_F(KeyFileTest, EveryFlipAndCutIsDamage) {
  ASSERT_OK(KeyFile::Parse(original_));
  for (size_t i = 0; i < original_.size(); ++i) {
    std::string flipped = original_;
    flipped[i] ^= 2;
    EXPECT_EQ(FailureOf(KeyFile::Parse(flipped).status()), Failure::kDamage) << i;
    EXPECT_EQ(FailureOf(KeyFile::Parse(original_.substr(0, i)).status()), Failure::kDamage) << i;
  }
}

TEST_F(KeyFileTest, NoChangeOpensEvenWithANewChecksum) {
  for (size_t i = 0; i < original_.size() - Digest::kSize; ++i) {
    std::string flipped = original_;
    flipped[i] ^= 2;
    const StatusOr<KeyFile> file = KeyFile::Parse(WithNewChecksum(flipped));
    const Status opened = file.ok() ? file->Open(Pass("password")).status() : file.status();
    EXPECT_TRUE(FailureOf(opened) == Failure::kWrongPassword || IsRejectedAsTampered(opened))
        << i << ": " << opened;
  }
}

TEST_F(KeyFileTest, ACostOutOfRangeIsRefusedBeforeItIsPaid) {
  // The stored memory_kib, passes and lanes, and the same with 127 passes.
  const std::string cost = "\x10\x08\x18\x01\x20\x01";
  std::string costly = original_;
  costly.replace(costly.find(cost), cost.size(), "\x10\x08\x18\x7f\x20\x01");
  EXPECT_THAT(MessageOf(KeyFile::Parse(WithNewChecksum(costly)).status()),
              HasSubstr("out of range"));
}

TEST_F(KeyFileTest, OneBadCopyIsToldFromAWrongPasswordAndHealed) {
  const ScratchVault other;  // With the same password.
  for (const char* copy : kCopies) {
    for (const Harm harm : kHarms) {
      SCOPED_TRACE(testing::Message() << copy << ", harm " << static_cast<int>(harm));
      Inflict(harm, vault_ / copy, other / copy);
      const auto before = ListTree(vault_.path());
      EXPECT_EQ(FailureToUnlock("wrong"), Failure::kWrongPassword);
      EXPECT_TRUE(ListTree(vault_.path()) == before);
      EXPECT_OK(vault_.Unlock());
      ExpectBothCopiesToBe(original_);
    }
    std::filesystem::remove_all(std::filesystem::path(vault_ / copy).parent_path());
    EXPECT_OK(vault_.Unlock());
    ExpectBothCopiesToBe(original_);
  }
}

TEST_F(KeyFileTest, TwoBadCopiesAreDamage) {
  const ScratchVault other;
  for (const Harm harm : kHarms) {
    for (const char* copy : kCopies) {
      Overwrite(vault_ / copy, original_);
      Inflict(harm, vault_ / copy, other / copy);
    }
    EXPECT_EQ(FailureToUnlock("password"), Failure::kDamage) << static_cast<int>(harm);
  }
}

TEST_F(KeyFileTest, ANewerFormatAsksForAnUpgradeButAFlippedVersionIsHealed) {
  std::string flipped = original_;
  flipped[kPreambleBytes - 1] = 2;
  Overwrite(vault_ / kCopies[0], flipped);
  EXPECT_OK(vault_.Unlock());

  Overwrite(vault_ / kCopies[1], WithNewChecksum(flipped));
  const auto before = ListTree(vault_.path());
  EXPECT_THAT(MessageOf(ProbeVault(vault_.path())), HasSubstr("upgrade"));
  EXPECT_THAT(MessageOf(vault_.Unlock().status()), HasSubstr("upgrade"));
  EXPECT_EQ(ListTree(vault_.path()), before);

  for (const char* copy : kCopies) Overwrite(vault_ / copy, flipped);
  EXPECT_THAT(MessageOf(ProbeVault(vault_.path())), HasSubstr("upgrade"));
}

TEST_F(KeyFileTest, FailingToHealDoesNotFailTheUnlock) {
  Inflict(Harm::kFlip, vault_ / kCopies[0], {});
  HookedDisk disk(SystemDisk());
  disk.FailEvery(HookedDisk::Call::kCreate, ENOSPC);
  EXPECT_OK(vault_.Unlock("password", {.disk = &disk}));
}

TEST_F(KeyFileTest, APasswordChangesUnderAMountAndKeepsTheKeys) {
  ASSERT_OK_AND_ASSIGN(auto mounted, vault_.Unlock());
  const SecretKey local_key = mounted->local_key();
  EXPECT_EQ(FailureOf(ChangePassword(vault_.path(), Pass("wrong"), Pass("new"))),
            Failure::kWrongPassword);
  ExpectBothCopiesToBe(original_);
  ASSERT_OK(ChangePassword(vault_.path(), Pass("password"), Pass("new")));
  EXPECT_TRUE(mounted->Verify(/*repair=*/true)->empty());
  mounted.reset();

  for (const char* copy : kCopies) {
    EXPECT_TRUE(FailsWith(KeyFile::Parse(Contents(vault_ / copy))->Open(Pass("password")),
                          Failure::kWrongPassword));
  }
  ASSERT_OK_AND_ASSIGN(mounted, vault_.Unlock("new"));
  EXPECT_TRUE(local_key.Matches(mounted->local_key().Reveal()));
}

TEST_F(KeyFileTest, TheRecoveryKeyResetsThePasswordAnyNumberOfTimes) {
  EXPECT_EQ(FailureOf(ResetPassword(vault_.path(), ScratchVault().recovery_key(), Pass("new"))),
            Failure::kWrongPassword);
  for (const char* password : {"second", "third"}) {
    ASSERT_OK(ResetPassword(vault_.path(), vault_.recovery_key(), Pass(password)));
    EXPECT_OK(vault_.Unlock(password));
  }
  EXPECT_EQ(FailureToUnlock("password"), Failure::kWrongPassword);
  EXPECT_EQ(FailureToUnlock("second"), Failure::kWrongPassword);
}

TEST_F(KeyFileTest, AnOlderCopyDoesNotBringItsPasswordBack) {
  ASSERT_OK(ChangePassword(vault_.path(), Pass("password"), Pass("new")));
  const std::string changed = Contents(vault_ / kCopies[0]);
  for (const char* copy : kCopies) {
    Overwrite(vault_ / copy, original_);
    EXPECT_EQ(FailureToUnlock("password"), Failure::kWrongPassword);
    EXPECT_OK(vault_.Unlock("new"));
    ExpectBothCopiesToBe(changed);
  }
}

TEST_F(KeyFileTest, AChangeNeverSpreadsAnotherVaultsKeyFile) {
  const ScratchVault other;
  Inflict(Harm::kSwap, vault_ / kCopies[0], other / kCopies[0]);
  ASSERT_OK(ChangePassword(vault_.path(), Pass("password"), Pass("new")));
  EXPECT_OK(vault_.Unlock("new"));
}

TEST_F(KeyFileTest, OfTwoChangesAtOnceTheLaterFails) {
  HookedDisk disk(SystemDisk());
  disk.BeforeNext(HookedDisk::Call::kLock, [&] {
    EXPECT_OK(ChangePassword(vault_.path(), Pass("password"), Pass("winner")));
  });
  EXPECT_EQ(
      FailureOf(ChangePassword(vault_.path(), Pass("password"), Pass("loser"), {.disk = &disk})),
      Failure::kInUse);
  EXPECT_OK(vault_.Unlock("winner"));
}

TEST_F(KeyFileTest, VerifyReportsAndRestoresCopiesLostUnderAMount) {
  ASSERT_OK_AND_ASSIGN(const auto mounted, vault_.Unlock());
  Inflict(Harm::kFlip, vault_ / kCopies[0], {});
  Inflict(Harm::kDelete, vault_ / kCopies[1], {});
  for (const bool repair : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Finding> findings, mounted->Verify(repair));
    ASSERT_EQ(findings.size(), kCopies.size());
    for (size_t i = 0; i < kCopies.size(); ++i) {
      EXPECT_THAT(findings[i].description, HasSubstr(vault_ / kCopies[i]));
      EXPECT_EQ(findings[i].repaired, repair);
    }
  }
  ExpectBothCopiesToBe(original_);
}

TEST(PasswordChangeTest, ExactlyOnePasswordWorksAfterAPowerCutOrFailureAtAnyStep) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    const bool cut_power = seed > 0;
    bool changed = false;
    for (uint64_t step = 0; !changed; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      SimulatedDisk disk((seed * 1000) + step);
      SeededRandom random(seed);
      const Environment environment{.disk = &disk, .random = &random};
      ASSERT_OK(CreateVault("/vault", Pass("old"), QuickOptions(), environment));
      if (cut_power) {
        disk.CutPowerAfter(step);
      } else {
        disk.FailAt(step, ENOSPC);
      }
      changed = ChangePassword("/vault", Pass("old"), Pass("new"), environment).ok();
      disk.Reboot();
      const bool old_works = UnlockedVault::Unlock("/vault", Pass("old"), environment).ok();
      const bool new_works = UnlockedVault::Unlock("/vault", Pass("new"), environment).ok();
      ASSERT_NE(old_works, new_works);
      ASSERT_TRUE(new_works || !changed);
    }
  }
}

}  // namespace
}  // namespace cipherfs
