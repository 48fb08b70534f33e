#include <cerrno>

#include "tests/storage/index/index_fixture.h"

namespace cipherfs {
namespace {

constexpr uint64_t kIndexCrashSeedCount = 4;

// The parameter is the number of earlier commits: none, so that the next creates the database, one,
// or three, so that a compaction runs beside the ones that follow.
class IndexCrashTest : public IndexFixture, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    const auto index = Open(disk_);
    for (int i = 0; i < GetParam(); ++i) {
      Change(*index, original_rows_);
      ASSERT_OK(Commit(*index));
    }
  }

  struct Attempt {
    Status status;
    Rows acknowledged;
    Rows attempted;
  };

  // Commits three times, or until one fails.
  Attempt Write(Index& index) {
    Attempt attempt{.acknowledged = original_rows_, .attempted = original_rows_};
    for (int i = 0; i < 3 && attempt.status.ok(); ++i) {
      Change(index, attempt.attempted);
      attempt.status = Commit(index);
      if (attempt.status.ok()) attempt.acknowledged = attempt.attempted;
    }
    return attempt;
  }

  void ExpectRecovery(SimulatedDisk& disk, const Attempt& attempt) {
    disk.Reboot();
    ASSERT_OK_AND_ASSIGN(Rows rows, StoredRows(disk));
    EXPECT_TRUE(rows == attempt.acknowledged || rows == attempt.attempted);
    auto index = Open(disk);
    Change(*index, rows);
    ASSERT_OK(Commit(*index));
    index.reset();
    EXPECT_TRUE(StoredRows(disk).value() == rows);
  }

  Rows original_rows_;
};

TEST_P(IndexCrashTest, PowerCutAtEveryStepKeepsWholeCommits) {
  bool was_cut = true;
  for (uint64_t step = 0; was_cut && !HasFailure(); ++step) {
    was_cut = false;
    for (uint64_t seed = 0; seed < kIndexCrashSeedCount; ++seed) {
      SCOPED_TRACE(testing::Message() << "step " << step << ", seed " << seed);
      SimulatedDisk disk(disk_, (step * kIndexCrashSeedCount) + seed);
      auto index = Open(disk);
      disk.CutPowerAfter(step);
      const Attempt attempt = Write(*index);
      index.reset();
      was_cut = was_cut || disk.power_is_cut();
      EXPECT_TRUE(attempt.status.ok() || ErrnoOf(attempt.status) == EIO) << attempt.status;
      ExpectRecovery(disk, attempt);
    }
  }
}

TEST_P(IndexCrashTest, ErrorAtEveryStepLeavesReadsAndARetryWorking) {
  bool was_reached = true;
  for (uint64_t step = 0; was_reached && !HasFailure(); ++step) {
    was_reached = false;
    for (uint64_t variant = 0; variant < 8; ++variant) {
      SCOPED_TRACE(testing::Message() << "step " << step << ", variant " << variant);
      const int error = variant % 2 == 0 ? EIO : ENOSPC;
      const bool lasting = variant / 2 % 2 == 0;
      const bool retry = variant / 4 == 0;
      SimulatedDisk disk(disk_, (step * 8) + variant);
      auto index = Open(disk);
      const uint64_t start = disk.steps();
      disk.FailAt(step, error,
                  lasting ? SimulatedDisk::Repeat::kFromThenOn : SimulatedDisk::Repeat::kOnce);
      Attempt attempt = Write(*index);
      was_reached = was_reached || disk.steps() > start + step;
      EXPECT_TRUE(attempt.status.ok() || ErrnoOf(attempt.status) == error) << attempt.status;
      ASSERT_OK_AND_ASSIGN(const Rows visible, AllRows(*index));
      EXPECT_TRUE(visible == attempt.attempted);

      disk.StopFailing();
      if (retry) {
        ASSERT_OK(index->WriteFrozen());
        attempt.acknowledged = attempt.attempted;
      }
      index.reset();
      EXPECT_EQ(disk.open_descriptors(), 0);
      ExpectRecovery(disk, attempt);
    }
  }
}

TEST_P(IndexCrashTest, WhatIsFoundAfterAKillSurvivesAPowerCut) {
  bool was_cut = true;
  for (uint64_t step = 0; was_cut && !HasFailure(); ++step) {
    SimulatedDisk killed(disk_, step);
    auto index = Open(killed);
    killed.CutPowerAfter(step);
    Write(*index);
    index.reset();
    was_cut = killed.power_is_cut();
    for (uint64_t seed = 0; seed < 4; ++seed) {
      SimulatedDisk disk(killed, (step * 4) + seed);
      ASSERT_OK_AND_ASSIGN(const Rows found, StoredRows(disk));
      disk.Reboot();
      EXPECT_TRUE(StoredRows(disk).value() == found) << "step " << step << ", seed " << seed;
    }
  }
}

TEST_P(IndexCrashTest, PowerCutWhileErasingLeavesAllOrNothing) {
  bool erased = false;
  for (uint64_t step = 0; !erased; ++step) {
    for (uint64_t seed = 0; seed < kIndexCrashSeedCount; ++seed) {
      SimulatedDisk disk(disk_, seed);
      disk.CutPowerAfter(step);
      erased = Index::Erase(DirectoryOn(disk)).ok();
      ExpectRecovery(disk, {.acknowledged = erased ? Rows() : original_rows_});
    }
  }
}

TEST_P(IndexCrashTest, FullDiskFailsOnlyWriting) {
  disk_.SetCapacity(disk_.used_bytes());
  auto index = Open(disk_);
  Attempt attempt = Write(*index);
  EXPECT_EQ(ErrnoOf(attempt.status), ENOSPC);
  EXPECT_TRUE(AllRows(*index).value() == attempt.attempted);

  disk_.SetCapacity(kGiB);
  ASSERT_OK(index->WriteFrozen());
  index.reset();
  attempt.acknowledged = attempt.attempted;
  ExpectRecovery(disk_, attempt);
}

INSTANTIATE_TEST_SUITE_P(EarlierCommits, IndexCrashTest, testing::Values(0, 1, 3));

}  // namespace
}  // namespace cipherfs
