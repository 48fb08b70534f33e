#include "tests/vault/core/history_fixture.h"
#include "tests/vault/tree/merge_fixture.h"
#include "vault/config.h"
#include "vault/layout.h"

namespace cipherfs {
namespace {

using RetireTest = HistoryFixture;
using std::chrono::hours;

TEST_F(RetireTest, CountsByPathHoweverAFileIsSaved) {
  for (const char* key : {"put", "sed", "vim"}) Put(key, "0");
  for (const char* text : {"1", "2", "3", "4"}) {
    Put("put", text);
    SaveLikeSed("sed", text);
    SaveLikeVim("vim", text);
  }
  Texts reported;
  const auto report = [&](const Retired& path) {
    reported.push_back(path.key + " " + std::to_string(path.versions));
    return Ok();
  };
  ASSERT_OK(
      Retire(*vault_, {.keep_last = 3, .deleted = true}, {.dry_run = true, .report = report}));
  EXPECT_EQ(reported, (Texts{"put 2", "sed 2", "vim 2"}));
  EXPECT_EQ(History("vim").size(), 5);

  EXPECT_EQ(Retire(*vault_, {.keep_last = 3, .deleted = true}).value().versions, 6);
  for (const char* key : {"put", "sed", "vim"}) EXPECT_EQ(History(key), (Texts{"4", "3", "2"}));
  EXPECT_EQ(Retire(*vault_, {.keep_last = 3}).value().versions, 0);
  EXPECT_EQ(Retire(*vault_, {.key = "vim", .keep_last = 0}).value().versions, 2);
  EXPECT_EQ(History("vim"), Texts{"4"});
  EXPECT_EQ(History("sed").size(), 3);
}

TEST_F(RetireTest, KeepsWhatWasCurrentRecentlyHoweverOldItIs) {
  Put("f", "ancient");
  Put("f", "old");
  Put("replaced", "old");
  Pass(365 * kDay);
  Put("f", "a mistake");
  SaveLikeSed("replaced", "a mistake");
  ASSERT_OK(Retire(*vault_, {.keep_within = hours(24)}));
  EXPECT_EQ(History("f"), (Texts{"a mistake", "old"}));
  EXPECT_EQ(History("replaced"), (Texts{"a mistake", "old"}));
  Pass(2 * kDay);
  ASSERT_OK(Retire(*vault_, {.keep_within = hours(24)}));
  EXPECT_EQ(History("f"), Texts{"a mistake"});
  EXPECT_EQ(History("replaced"), Texts{"a mistake"});
}

TEST_F(RetireTest, KeepsTheLastVersionOfEachDayThatHasAny) {
  for (const std::string day : {"a", "b", "c"}) {
    Put("f", day + "1");
    Put("f", day + "2");
    Pass(10 * kDay);
  }
  ASSERT_OK(Retire(*vault_, {.keep_daily = 2}));
  EXPECT_EQ(History("f"), (Texts{"c2", "b2"}));
}

TEST_F(RetireTest, DeletedFilesCanBeUndeletedUntilTheyAreNamed) {
  for (const char* key : {"d/early", "late", "live"}) {
    Put(key, "1");
    Put(key, "2");
  }
  Remove("d/early");
  Remove("d");
  Pass(10 * kDay);
  Remove("late");
  ASSERT_OK(Retire(*vault_, {.key = "d", .keep_last = 1}));
  EXPECT_EQ(History("d/early"), Texts{"2"});

  ASSERT_OK(Retire(*vault_, {.key = "d", .keep_within = hours(24), .deleted = true}));
  ASSERT_OK(Retire(*vault_, {.key = "late", .keep_within = hours(24), .deleted = true}));
  EXPECT_EQ(Deleted(), Texts{"late"});
  ASSERT_OK(Retire(*vault_, {.deleted = true}));
  EXPECT_EQ(Deleted(), Texts());
  EXPECT_EQ(History("live"), (Texts{"2", "1"}));
}

TEST_F(RetireTest, AFileSetAsideForLongCountsUnderItsOwnName) {
  Put("report", "first");
  Move("report", "report-old");
  Put("report", "second");
  Pass(kDay);
  Remove("report-old");
  ASSERT_OK(Retire(*vault_, {.keep_last = 1}));
  ASSERT_OK(Restore(*vault_, "report-old", {}));
  EXPECT_EQ(vault_.Get("report-old").value(), "first");
}

TEST_F(RetireTest, OnlyADeletedPathLosesWhatTheRulesKeep) {
  for (const char* key : {"emacs", "d/vim", "renamed"}) Put(key, "1");
  Move("emacs", "emacs~");
  Put("emacs", "2");
  SaveLikeVim("d/vim", "2");
  SaveLikeSed("renamed", "2");
  Pass(kDay);
  for (const char* key : {"emacs~", "d/vim", "d"}) Remove(key);
  ASSERT_OK(Restore(*vault_, "d", {}));
  Move("renamed", "elsewhere");
  EXPECT_EQ(Retire(*vault_, {.keep_last = 10, .deleted = true}).value().versions, 0);
  EXPECT_EQ(Keys(), (Texts{"d", "d/vim", "elsewhere", "emacs"}));
}

TEST_F(RetireTest, TransientNamesCanBeChosen) {
  ASSERT_OK(SetConfig(*vault_, "transient_names", " *.tmp , build-* ,"));
  EXPECT_EQ(GetConfig(*vault_, "transient_names").value().value, "*.tmp,build-*");
  for (const char* key : {"a.tmp", ".a.swp"}) {
    Put(key, "x");
    Remove(key);
  }
  EXPECT_EQ(Deleted(), Texts{".a.swp"});
  EXPECT_EQ(FailureOf(SetConfig(*vault_, "transient_names", "tmp/*")), Failure::kBadInput);
  EXPECT_EQ(FailureOf(SetConfig(*vault_, "unknown", "1")), Failure::kBadInput);
}

class StandingRetentionTest : public HistoryFixture {
 protected:
  StandingRetentionTest() : HistoryFixture({.use_threads = false, .applies_retention = true}) {}
};

TEST_F(StandingRetentionTest, WaitsToSeeWhetherADeletedFileIsBeingSaved) {
  ASSERT_OK(SetStandingRetention(*vault_, {.keep_last = 10, .deleted = true}));
  for (const char* key : {"gone", "saved"}) {
    Put(key, "1");
    Remove(key);
  }
  ASSERT_OK(vault_->Maintain());
  Put("saved", "2");
  for (int i = 0; i < 10; ++i) {
    Pass(10);
    ASSERT_OK(vault_->Maintain());
  }
  EXPECT_EQ(History("saved"), (Texts{"2", "1"}));
  EXPECT_EQ(History("gone"), Texts());
}

TEST_F(StandingRetentionTest, RetiresAndCollectsOnlyOnceItIsSet) {
  for (uint64_t i = 0; i < 3; ++i) Put("f", Noise(kMiB, i));
  Pass(kDay);
  ASSERT_OK(vault_->Maintain());
  EXPECT_EQ(History("f").size(), 3);

  ASSERT_OK(SetStandingRetention(*vault_, {.keep_last = 2}));
  ASSERT_OK(vault_.Reopen());
  Put("f", Noise(kMiB, 3));
  ASSERT_OK(vault_->Maintain());
  EXPECT_EQ(History("f").size(), 2);
  EXPECT_LT(StoredBytes(), 3 * kMiB);

  const uint64_t steps = vault_.disk().steps();
  for (int i = 0; i < 3; ++i) {
    Pass(kDay);
    ASSERT_OK(vault_->Maintain());
  }
  EXPECT_EQ(vault_.disk().steps(), steps);
}

enum class ConflictEnd : uint8_t {
  kDeleteCopy,
  kEditCopy,
  kRenameCopy,
  kDeleteFile,
  kExtendBranch
};

class ConflictRetentionTest : public MergeFixture, public testing::WithParamInterface<ConflictEnd> {
 protected:
  void AdvanceDays(int64_t day_count) {
    first_.clock().AdvanceSeconds(day_count * 86'400);
    AdvanceClocks();
  }
  void RetireOlderThanMonth() {
    ASSERT_OK(Retire(first_.vault(), {.keep_within = std::chrono::days(30), .deleted = true}));
  }
};

TEST_P(ConflictRetentionTest, KeepsAConflictCopyForThePeriodAfterItWasLastVisible) {
  Put(first_, "doc", "base");
  SyncAll();
  Put(second_, "doc", "loser");
  Sync(second_);
  Put(first_, "doc", "winner");
  Sync(first_);
  const std::string copy_name = FindCopy(first_);
  AdvanceDays(100);
  const Moment before{.time = first_.clock().Now()};
  const TreeSummary expected = Summarize(first_.vault(), before).value();
  ASSERT_TRUE(expected.contains(copy_name));
  AdvanceDays(1);

  switch (GetParam()) {
    case ConflictEnd::kDeleteCopy:
      Unlink(first_, copy_name);
      break;
    case ConflictEnd::kEditCopy:
      Put(first_, copy_name, "edited");
      break;
    case ConflictEnd::kRenameCopy:
      ASSERT_OK(first_.vault().Rename({kRootNode, copy_name}, {kRootNode, "doc"}));
      break;
    case ConflictEnd::kDeleteFile:
      Unlink(first_, "doc");
      break;
    case ConflictEnd::kExtendBranch:
      Put(second_, "doc", "edited");
      Sync(second_);
      Sync(first_);
      break;
  }
  AdvanceDays(28);
  RetireOlderThanMonth();
  EXPECT_EQ(Summarize(first_.vault(), before).value(), expected);
  AdvanceDays(5);
  RetireOlderThanMonth();
  EXPECT_FALSE(Summarize(first_.vault(), before).value().contains(copy_name));
}

INSTANTIATE_TEST_SUITE_P(Ends, ConflictRetentionTest,
                         testing::Values(ConflictEnd::kDeleteCopy, ConflictEnd::kEditCopy,
                                         ConflictEnd::kRenameCopy, ConflictEnd::kDeleteFile,
                                         ConflictEnd::kExtendBranch));

using SharedRetentionTest = MergeFixture;

TEST_F(SharedRetentionTest, ConcurrentRecordsDoNotAgeASaveFromAClockThatIsBehind) {
  constexpr int64_t kWeekSeconds = int64_t{7} * 86'400;
  Put(first_, "doc", "good");
  SyncAll();
  for (int week = 0; week < 10; ++week) {
    first_.clock().AdvanceSeconds(kWeekSeconds);
    Put(first_, "weekly", std::to_string(week));
  }
  AdvanceClocks();
  second_.clock().SetWallOffsetSeconds(-9 * kWeekSeconds);
  ASSERT_OK(second_.simulated_vault().Put("doc", "mistake"));
  ASSERT_OK(SyncVault(second_.vault(), {}));
  second_.clock().SetWallOffsetSeconds(0);
  Sync(first_);

  SimulatedVault& vault = first_.simulated_vault();
  ASSERT_OK(vault.Close());
  const AnchoredDirectory index = vault.Directory(layout::kIndex).value();
  for (const Texts names = index.List().value(); const std::string& name : names) {
    ASSERT_OK(index.Remove(name));
  }
  ASSERT_OK(vault.Open());
  constexpr std::chrono::days kPeriod(30);
  EXPECT_EQ(Retire(*vault, {.key = "doc", .keep_within = kPeriod}).value().versions, 0);
  EXPECT_EQ(Retire(*vault, {.key = "weekly", .keep_within = kPeriod}).value().versions, 3);
}

}  // namespace
}  // namespace cipherfs
