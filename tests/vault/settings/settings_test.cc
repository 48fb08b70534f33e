#include "vault/settings/settings.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <thread>

#include "tests/support/hooked_disk.h"
#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

constexpr std::array kSettingsFiles = {"settings/values", "settings.copy/values"};

class SettingsTest : public testing::Test {
 protected:
  Settings& Reopen(const Environment& environment = {}) {
    unlocked_.reset();
    unlocked_ = vault_.Unlock("password", environment).value();
    return unlocked_->settings();
  }
  std::vector<Finding> Verify(bool repair) const { return unlocked_->Verify(repair).value(); }

  const ScratchVault vault_;
  HookedDisk disk_{SystemDisk()};
  std::unique_ptr<UnlockedVault> unlocked_;
};

TEST_F(SettingsTest, AVaultWithoutTheFileHasNone) {
  const auto before = ListTree(vault_.path());
  EXPECT_THAT(Reopen().All().value(), IsEmpty());
  EXPECT_EQ(Reopen().Get("store").value(), std::nullopt);
  EXPECT_OK(Reopen().Remove("store"));
  EXPECT_THAT(Verify(/*repair=*/true), IsEmpty());
  EXPECT_EQ(ListTree(vault_.path()), before);
}

TEST_F(SettingsTest, KeepsAnyBytesEncrypted) {
  const std::string value("secret-bucket\0\xFF", 15);
  ASSERT_OK(Reopen().Set("address", value));
  ASSERT_OK(Reopen().Set("empty", ""));
  ASSERT_OK(Reopen().Set("passing", "1"));
  ASSERT_OK(Reopen().Remove("passing"));
  EXPECT_THAT(Reopen().All().value(), ElementsAre(Pair("address", value), Pair("empty", "")));
  for (const auto& [name, bytes] : ListTree(vault_.path())) {
    EXPECT_THAT(bytes, testing::Not(testing::AnyOf(HasSubstr("address"), HasSubstr("bucket"))));
  }
}

TEST_F(SettingsTest, ARefusedChangeChangesNothing) {
  Settings& settings = Reopen();
  EXPECT_EQ(FailureOf(settings.Set("large", std::string(SettingsFile::kMaxBytes, 'x'))),
            Failure::kBadInput);
  EXPECT_FALSE(settings
                   .Update([](SettingsMap& values) {
                     values["half"] = "done";
                     return Fail(Failure::kOther, "no");
                   })
                   .ok());
  EXPECT_THAT(settings.All().value(), IsEmpty());
}

TEST_F(SettingsTest, OneBadCopyIsHealedAtOpeningAndByRepair) {
  const ScratchVault other;
  ASSERT_OK(other.Unlock().value()->settings().Set("store", "another device's"));
  ASSERT_OK(Reopen().Set("store", "mine"));
  for (const char* file : kSettingsFiles) {
    for (const Harm harm : kHarms) {
      SCOPED_TRACE(testing::Message() << file << ", harm " << static_cast<int>(harm));
      Inflict(harm, vault_ / file, other / file);
      EXPECT_EQ(Reopen().Get("store").value(), "mine");
      EXPECT_THAT(Verify(/*repair=*/false), IsEmpty());
      Inflict(harm, vault_ / file, other / file);
      for (const bool repair : {false, true}) {
        EXPECT_THAT(Verify(repair), ElementsAre(FieldsAre(HasSubstr(file), repair)));
      }
      EXPECT_THAT(Verify(/*repair=*/false), IsEmpty());
    }
  }
}

TEST_F(SettingsTest, TheNewerCopyWins) {
  for (const char* file : kSettingsFiles) {
    ASSERT_OK(Reopen().Set("store", "old"));
    const std::string old = Contents(vault_ / file);
    ASSERT_OK(Reopen().Set("store", "new"));
    Overwrite(vault_ / file, old);
    EXPECT_EQ(Reopen().Get("store").value(), "new");
  }
}

TEST_F(SettingsTest, TwoBadCopiesCostTheSettingsAndNotTheVault) {
  ASSERT_OK(Reopen().Set("store", "mine"));
  for (const char* file : kSettingsFiles) Inflict(Harm::kFlip, vault_ / file, {});
  Settings& settings = Reopen();
  EXPECT_EQ(FailureOf(settings.All().status()), Failure::kDamage);
  EXPECT_EQ(FailureOf(settings.Set("limit", "1M")), Failure::kDamage);
  EXPECT_THAT(Verify(/*repair=*/false), ElementsAre(FieldsAre(HasSubstr("both copies"), false)));
  EXPECT_THAT(Verify(/*repair=*/true), ElementsAre(FieldsAre(HasSubstr("were lost"), true)));
  EXPECT_THAT(Reopen().All().value(), IsEmpty());
}

TEST_F(SettingsTest, ARepairLeavesUnreadableCopiesAlone) {
  ASSERT_OK(Reopen().Set("store", "mine"));
  disk_.SetHook([](HookedDisk::Call /*call*/, const std::string& name) {
    return name == "values" ? EMFILE : 0;
  });
  Settings& settings = Reopen({.disk = &disk_});
  EXPECT_EQ(SystemErrorOf(settings.All().status()), EMFILE);
  EXPECT_THAT(Verify(/*repair=*/true), ElementsAre(FieldsAre(HasSubstr("cannot read"), false)));
  disk_.SetHook({});
  EXPECT_THAT(Verify(/*repair=*/true), IsEmpty());
  EXPECT_EQ(settings.Get("store").value(), "mine");
}

TEST_F(SettingsTest, ConcurrentUpdatesAreNotLost) {
  Settings& settings = Reopen();
  const auto work = [&] {
    for (int i = 0; i < 5; ++i) {
      EXPECT_OK(settings.Update([](SettingsMap& values) {
        values["tally"] += '|';
        return Ok();
      }));
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(Reopen().Get("tally").value(), std::string(10, '|'));
}

class SimulatedSettings {
 public:
  explicit SimulatedSettings(uint64_t seed) : disk(seed) {
    CreateOptions options = QuickOptions();
    options.settings = {{"store", "old"}};
    EXPECT_OK(CreateVault("/vault", Pass("password"), options, {.disk = &disk}));
    Reboot();
  }
  void Reboot() {
    vault.reset();
    disk.Reboot();
    vault = UnlockedVault::Unlock("/vault", Pass("password"), {.disk = &disk}).value();
  }

  SimulatedDisk disk;
  std::unique_ptr<UnlockedVault> vault;
};

TEST(SettingsCrashTest, APowerCutLeavesTheOldOrTheNew) {
  bool changed = false;
  for (uint64_t step = 0; !changed; ++step) {
    SimulatedSettings device(step);
    device.disk.CutPowerAfter(step);
    changed = device.vault->settings().Set("store", "new").ok();
    device.Reboot();
    const auto seen = device.vault->settings().Get("store").value();
    EXPECT_TRUE(seen == "new" || (!changed && seen == "old")) << step;
    EXPECT_THAT(device.vault->Verify(/*repair=*/false).value(), IsEmpty()) << step;
  }
}

TEST(SettingsCrashTest, AChangeBackAfterAFailureIsDurable) {
  bool changed = false;
  for (uint64_t step = 0; !changed; ++step) {
    SimulatedSettings device(step);
    device.disk.FailAt(step, EIO);
    changed = device.vault->settings().Set("store", "new").ok();
    device.disk.StopFailing();
    ASSERT_OK(device.vault->settings().Set("store", "old"));
    device.Reboot();
    EXPECT_EQ(device.vault->settings().Get("store").value(), "old") << step;
  }
}

}  // namespace
}  // namespace cipherfs
