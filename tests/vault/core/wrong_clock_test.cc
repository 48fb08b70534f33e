#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "storage/crypto/argon2id.h"
#include "tests/vault/core/history_fixture.h"
#include "vault/engine.h"
#include "vault/history/restore.h"
#include "vault/layout.h"
#include "vault/maintenance/retire.h"
#include "vault/new_vault.h"

namespace cipherfs {
namespace {

class WrongClockTest : public HistoryFixture {
 protected:
  static constexpr int64_t kHour = 3600;
  static constexpr int64_t kYear = 365 * kDay;

  void SetClockError(int64_t seconds) { vault_.clock().SetWallOffsetSeconds(seconds); }
  // Closes the vault, leaves the machine off for `off_seconds`, boots and opens the vault.
  void Reboot(int64_t off_seconds, int64_t clock_error_seconds = 0) {
    ASSERT_OK(vault_.Close());
    Pass(off_seconds);
    vault_.clock().Reboot();
    SetClockError(clock_error_seconds);
    Pass(30);
    ASSERT_OK(vault_.Open());
  }
  // Leaves a vault like one from a release that did not measure time.
  void ReopenWithoutIndex(int64_t clock_error_seconds) {
    ASSERT_OK(vault_.Close());
    const AnchoredDirectory index = vault_.Directory(layout::kIndex).value();
    for (const Texts names = index.List().value(); const std::string& name : names) {
      ASSERT_OK(index.Remove(name));
    }
    SetClockError(clock_error_seconds);
    ASSERT_OK(vault_.Open());
  }
  uint64_t RetireOlderThanMonth() {
    return Retire(*vault_, {.keep_within = std::chrono::days(30), .deleted = true})
        .value()
        .versions;
  }
  bool HasClockWarning() {
    return vault_->engine().ledger().catalog().GetClockWarning().has_value();
  }
  // The present, with a second before and after it. The clock must be right.
  Moment CaptureMoment() {
    Pass(1);
    const Moment moment{.time = vault_.clock().Now()};
    Pass(1);
    return moment;
  }
};

class ClockErrorTest : public WrongClockTest, public testing::WithParamInterface<int64_t> {};

TEST_P(ClockErrorTest, RetiresNothingEarlyAndRetiresOnTime) {
  Put("f", "1");
  Put("removed", "1");
  Pass(100 * kDay);
  Put("f", "2");
  SetClockError(GetParam());
  Put("f", "3");
  Remove("removed");
  EXPECT_TRUE(HasClockWarning());
  for (int run = 0; run < 2; ++run) {
    ASSERT_OK(vault_.Reopen());
    EXPECT_EQ(RetireOlderThanMonth(), 0);
  }
  SetClockError(0);
  Put("f", "4");
  Pass(29 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  Pass(2 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 4);
  EXPECT_FALSE(HasClockWarning());
}

TEST_P(ClockErrorTest, MisdatedSaveUsesUpNoDayOfKeepDaily) {
  Put("f", "two days ago");
  Pass(kDay);
  Put("f", "yesterday");
  Pass(kDay);
  Put("f", "today");
  SetClockError(GetParam());
  Put("f", "misdated");
  SetClockError(0);
  ASSERT_OK(Retire(*vault_, {.keep_daily = 2}));
  EXPECT_THAT(History("f"), testing::Contains("yesterday"));
}

TEST_P(ClockErrorTest, PastViewsUseTheTrueDates) {
  for (const char* key : {"deleted", "old/f"}) Put(key, "x");
  const Moment before = CaptureMoment();
  SetClockError(GetParam());
  Put("new/misdated", "x");
  Move("old", "renamed");
  Remove("deleted");
  ASSERT_OK(vault_->SetAttributes(vault_.Stat("renamed/f")->node, {.permissions = 0400}));
  SetClockError(0);
  Put("new/thesis", "x");
  const Moment after = CaptureMoment();
  const TreeSummary expected_after = Summarize(*vault_, {.time = vault_.clock().Now()}).value();
  Put("later", "x");

  for (const int64_t elapsed_seconds : {int64_t{0}, 10 * kYear}) {
    Pass(elapsed_seconds);
    ASSERT_OK(vault_.Reopen());
    EXPECT_EQ(Keys(before), (Texts{"deleted", "old", "old/f"}));
    EXPECT_EQ(Summarize(*vault_, after).value(), expected_after);
  }
  ASSERT_OK(Restore(*vault_, "", {.at = after, .removes_extras = true}));
  EXPECT_EQ(Keys(), (Texts{"new", "new/misdated", "new/thesis", "renamed", "renamed/f"}));
  EXPECT_EQ(vault_.Stat("renamed/f")->mode, S_IFREG | 0400);
}

TEST_P(ClockErrorTest, OneBootWithWrongClockLosesNothing) {
  Put("f", "1");
  Put("f", "2");
  Put("deleted", "x");
  const Moment before = CaptureMoment();
  Reboot(kHour, GetParam());
  Put("d/misdated", "x");
  Remove("deleted");
  Pass(kHour);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  Reboot(kHour);
  Put("d/thesis", "x");
  const Moment after = CaptureMoment();
  Put("later", "x");
  for (int boot = 0; boot < 5; ++boot) Reboot(kHour);
  Pass(10 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  EXPECT_EQ(Keys(before), (Texts{"deleted", "f"}));
  EXPECT_EQ(Keys(after), (Texts{"d", "d/misdated", "d/thesis", "f"}));
}

INSTANTIATE_TEST_SUITE_P(Seconds, ClockErrorTest,
                         testing::Values(5 * 365 * 86'400, 3 * 86'400, -3 * 86'400, -365 * 86'400));

// The clock has been ahead by GetParam() seconds since the vault was created, and is then set back.
class CorrectedClockTest : public ClockErrorTest {
 protected:
  void SetUp() override {
    Pass(600);
    Put("d/misdated", "x");
    Put("deleted", "x");
  }
  // The offset is relative to the clock that created the vault, so it is now the true time.
  void CorrectClock() { SetClockError(-GetParam()); }
  // Makes changes with the corrected clock, and checks the view of them from then on.
  void CheckLaterViews() {
    Put("d/thesis", "x");
    Remove("deleted");
    const Moment moment = CaptureMoment();
    Put("later", "x");
    const Texts expected = {"d", "d/misdated", "d/thesis"};
    EXPECT_EQ(Keys(moment), expected);
    for (const int64_t elapsed_seconds : {GetParam(), kDay, 100 * kDay}) {
      Pass(elapsed_seconds);
      // Enough samples for the arrival times to be thinned.
      for (int count = 0; count < 70; ++count) Put("other", "x");
      ASSERT_OK(vault_.Reopen());
      EXPECT_EQ(Keys(moment), expected) << elapsed_seconds;
    }
    Reboot(10 * kHour, -GetParam());
    EXPECT_EQ(Keys(moment), expected);
    // This leaves only the records, as another device has them.
    ReopenWithoutIndex(-GetParam());
    EXPECT_EQ(Keys(moment), expected);
    ASSERT_OK(Restore(*vault_, "", {.at = moment, .removes_extras = true}));
    EXPECT_EQ(Keys(), expected);
  }
};

TEST_P(CorrectedClockTest, HidesNothingAfterACorrectionWithinOneBoot) {
  CorrectClock();
  CheckLaterViews();
}

TEST_P(CorrectedClockTest, HidesNothingAfterACorrectionAtAReboot) {
  Reboot(10, -GetParam());
  CheckLaterViews();
}

TEST_P(CorrectedClockTest, HidesNothingAfterACorrectionThatFollowsANightSwitchedOff) {
  Reboot(10 * kHour);
  Remove("d/misdated");
  Remove("d");
  Pass(600);
  Put("d/misdated", "x");
  CorrectClock();
  CheckLaterViews();
}

TEST_P(CorrectedClockTest, HidesNothingAfterAShutdownOnTheSameDay) {
  CorrectClock();
  Put("d/thesis", "x");
  const Moment moment = CaptureMoment();
  Put("later", "x");
  for (int day = 0; day < 5; ++day) {
    Reboot(16 * kHour, -GetParam());
    Pass(8 * kHour);
    Put("other", "x");
    EXPECT_EQ(Keys(moment), (Texts{"d", "d/misdated", "d/thesis", "deleted"})) << day;
  }
}

INSTANTIATE_TEST_SUITE_P(Seconds, CorrectedClockTest,
                         testing::Values(300, 7200, 3 * 86'400, 365 * 86'400));

TEST_F(WrongClockTest, RestoreKeepsANameWhoseDateAJumpBackMadeUncertain) {
  Put("old", "x");
  Pass(kDay);
  SetClockError(-2 * kHour);
  Put("uncertain", "x");
  const Moment moment = CaptureMoment();
  SetClockError(0);
  Put("later", "x");
  EXPECT_EQ(Keys(moment), Texts{"old"});
  ASSERT_OK(Restore(*vault_, "", {.at = moment, .removes_extras = true}));
  EXPECT_EQ(Keys(), (Texts{"old", "uncertain"}));
}

TEST_F(WrongClockTest, RestoreKeepsANameCreatedWhileTheClockWasAhead) {
  Pass(kHour);
  Put("misdated", "x");
  const Moment moment{.time = Timestamp{.seconds = vault_.clock().Now().seconds - 299}};
  Pass(100);
  SetClockError(-300);
  Put("later", "x");
  Pass(2 * kDay);
  for (int count = 0; count < 70; ++count) Put("other", "x");
  ReopenWithoutIndex(-300);
  ASSERT_OK(Restore(*vault_, "", {.at = moment, .removes_extras = true}));
  EXPECT_EQ(Keys(), Texts{"misdated"});
}

TEST_F(WrongClockTest, LongMountWithClockAheadRetiresByRunningTime) {
  Put("f", "1");
  Put("f", "2");
  Reboot(kHour, kYear);
  EXPECT_TRUE(HasClockWarning());
  Pass(29 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  Pass(2 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 1);
}

TEST_F(WrongClockTest, TimeSwitchedOffCountsOnceAnotherBootAgrees) {
  Put("f", "1");
  Put("f", "2");
  Reboot(40 * kDay);
  Put("f", "3");
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  for (int day = 0; day < 5; ++day) {
    Reboot(16 * kHour);
    Pass(8 * kHour);
    RetireOlderThanMonth();
  }
  EXPECT_EQ(History("f"), (Texts{"3", "2"}));
}

TEST_F(WrongClockTest, OneShortCommandPerBootRetiresWithinDaysOfTheLimit) {
  Put("f", "1");
  Put("f", "2");
  int day_count = 0;
  for (; day_count < 40 && RetireOlderThanMonth() == 0; ++day_count) Reboot(kDay);
  EXPECT_GE(day_count, 30);
  EXPECT_LE(day_count, 33);
}

TEST_F(WrongClockTest, AgesStayLowerBoundsWhenSamplesAreThinned) {
  Catalog& catalog = vault_->engine().ledger().catalog();
  Put("f", "x");
  const NodeId node = vault_.Stat("f")->node;
  std::vector<RecordId> records;
  for (uint32_t hour = 0; hour < 1000; ++hour) {
    ASSERT_OK(vault_->SetAttributes(node, {.permissions = hour}));
    records.push_back({.time = catalog.latest_time()});
    Pass(kHour);
  }
  for (size_t index = 0; index < records.size(); ++index) {
    const std::chrono::seconds true_age = std::chrono::hours(records.size() - index);
    ASSERT_LE(catalog.GetMinimumAge(records[index]), true_age);
    ASSERT_GE(catalog.GetMinimumAge(records[index]), true_age * 9 / 10);
  }
}

TEST_P(ClockErrorTest, VaultWithoutClockStateRetiresNothingEarly) {
  SetClockError(GetParam());
  for (const char* text : {"1", "2", "3"}) {
    Put("f", text);
    ASSERT_OK(vault_.Reopen());
  }
  SetClockError(0);
  for (const char* key : {"x", "y"}) {
    Put(key, "x");
    ASSERT_OK(vault_.Reopen());
  }
  ReopenWithoutIndex(0);
  EXPECT_EQ(Retire(*vault_, {.keep_within = std::chrono::hours(1)}).value().versions, 0);
  for (int day = 0; day < 29; ++day) Reboot(kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
  Pass(7 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 2);
}

TEST_F(WrongClockTest, VaultWithoutClockStateGainsNoAgeFromAWrongLastUse) {
  SetClockError(-kYear);
  for (const char* text : {"1", "2", "3"}) {
    Put("f", text);
    ASSERT_OK(vault_.Reopen());
  }
  ReopenWithoutIndex(0);
  for (int day = 0; day < 5; ++day) {
    Reboot(kHour);
    Pass(kDay);
  }
  EXPECT_EQ(RetireOlderThanMonth(), 0);
}

TEST_F(WrongClockTest, VaultWithoutClockStateGainsNoAgeFromSeveralOpeningsAhead) {
  Put("f", "1");
  Put("f", "2");
  SetClockError(kYear);
  for (const char* key : {"x", "y", "z"}) {
    ASSERT_OK(vault_.Reopen());
    Put(key, "x");
  }
  ReopenWithoutIndex(kYear);
  EXPECT_EQ(RetireOlderThanMonth(), 0);
}

TEST_F(WrongClockTest, VaultWithoutClockStateRetiresWhatItsLaterRecordsShowToBeOld) {
  for (int week = 0; week < 10; ++week) {
    Pass(7 * kDay);
    Put("f", std::to_string(week));
  }
  ReopenWithoutIndex(0);
  // Version 2 was superseded six weeks ago, of which five count.
  EXPECT_EQ(RetireOlderThanMonth(), 3);
  Pass(3 * kDay);
  EXPECT_EQ(RetireOlderThanMonth(), 1);
}

TEST_F(WrongClockTest, VaultWithoutClockStateIgnoresTheLongestInterval) {
  Put("f", "1");
  Put("f", "2");
  Pass(40 * kDay);
  Put("f", "3");
  ASSERT_OK(vault_.Reopen());
  SetClockError(kYear);
  Put("f", "4");
  ReopenWithoutIndex(kYear);
  EXPECT_TRUE(HasClockWarning());
  EXPECT_EQ(RetireOlderThanMonth(), 1);
  EXPECT_EQ(History("f"), (Texts{"4", "3", "2"}));
}

TEST_F(WrongClockTest, VaultCreatedWithWrongClockHasCorrectPastViews) {
  for (const int64_t error_seconds : {5 * kYear, -kYear}) {
    SimulatedVault vault(SimulatedVault::Blank(), 2, {.use_threads = false});
    vault.clock().SetWallOffsetSeconds(error_seconds);
    ASSERT_OK(CreateVault(SimulatedVault::kPath, SimulatedVault::password(),
                          {.password_cost = kCheapestArgon2Cost}, vault.environment()));
    ASSERT_OK(vault.Open());
    ASSERT_OK(vault.Put("d/misdated", "x"));
    vault.clock().SetWallOffsetSeconds(0);
    vault.clock().AdvanceSeconds(1);
    ASSERT_OK(vault.Put("d/thesis", "x"));
    const Moment moment{.time = vault.clock().Now()};
    vault.clock().AdvanceSeconds(1);
    ASSERT_OK(vault.Put("later", "x"));
    ASSERT_OK(Restore(*vault, "", {.at = moment, .removes_extras = true}));
    EXPECT_OK(vault.Stat("d/thesis"));
    EXPECT_EQ(PosixErrorOf(vault.Stat("later").status()), ENOENT);
  }
}

}  // namespace
}  // namespace cipherfs
