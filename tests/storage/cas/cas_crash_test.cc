#include <cerrno>

#include "tests/storage/cas/cas_fixture.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

constexpr uint64_t kCasCrashSeedCount = 12;
constexpr const char* kRoot = "/store/root";

class CasCrashTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(Open(original_)->Put(old_)); }

  std::unique_ptr<Cas> Open(Disk& disk) { return OpenCas(disk, kRoot, random_).value(); }

  // The steps from opening to closing.
  uint64_t StepsOfAPut() {
    SimulatedDisk disk(original_, 0);
    EXPECT_OK(Open(disk)->Put(new_));
    return disk.steps();
  }

  void ExpectRecovery(SimulatedDisk& disk, bool acknowledged) {
    disk.Reboot();
    const auto cas = Open(disk);
    EXPECT_EQ(cas->Get(NameOf(old_), kMiB).value(), old_);
    const StatusOr<std::string> found = cas->Get(NameOf(new_), kMiB);
    EXPECT_TRUE(found.ok() || (!acknowledged && ErrnoOf(found) == ENOENT)) << found.status();
    EXPECT_EQ(CountFiles(disk), found.ok() ? 2 : 1);
  }

  static size_t CountFiles(Disk& disk) {
    constexpr auto kExisting = AnchoredDirectory::IfMissing::kFail;
    const AnchoredDirectory root = AnchoredDirectory::Open(disk, kRoot, kExisting).value();
    const std::vector<std::string> names = root.List().value();
    size_t count = 0;
    for (const std::string& name : names) {
      count += IsShardName(name) ? root.Child(name, kExisting)->List()->size() : 1;
    }
    return count;
  }

  SeededRandom random_{1};
  const std::string old_ = random_.Bytes(100);
  const std::string new_ = random_.Bytes(3000);
  SimulatedDisk original_{1};
};

TEST_F(CasCrashTest, PowerCutAtEveryStep) {
  const uint64_t steps = StepsOfAPut();
  for (uint64_t step = 0; step <= steps; ++step) {
    for (uint64_t seed = 0; seed < kCasCrashSeedCount; ++seed) {
      SCOPED_TRACE(testing::Message() << "step " << step << ", seed " << seed);
      SimulatedDisk disk(original_, seed);
      disk.CutPowerAfter(step);
      const bool acknowledged = Open(disk)->Put(new_).ok();
      ExpectRecovery(disk, acknowledged);
    }
  }
}

TEST_F(CasCrashTest, ErrorAtEveryStepIsReportedAndARetryIsDurable) {
  const uint64_t steps_before_closing = StepsOfAPut() - 1;
  for (const auto repeat : {SimulatedDisk::Repeat::kOnce, SimulatedDisk::Repeat::kFromThenOn}) {
    for (uint64_t step = 0; step < steps_before_closing; ++step) {
      for (uint64_t seed = 0; seed < kCasCrashSeedCount; ++seed) {
        SCOPED_TRACE(testing::Message() << "step " << step << ", seed " << seed);
        const int error = seed % 2 == 0 ? EIO : ENOSPC;
        const bool retry = seed % 4 < 2;
        SimulatedDisk disk(original_, seed);
        auto cas = Open(disk);
        disk.FailAt(step, error, repeat);
        EXPECT_EQ(ErrnoOf(cas->Put(new_)), error);
        disk.StopFailing();
        if (retry) {
          EXPECT_OK(cas->Put(new_));
        }
        cas.reset();
        EXPECT_EQ(disk.open_descriptors(), 0);
        ExpectRecovery(disk, retry);
      }
    }
  }
}

TEST_F(CasCrashTest, PutIsDurableEvenWhereAKilledWriterDidPartOfTheWork) {
  const uint64_t steps = StepsOfAPut();
  for (uint64_t step = 0; step < steps; ++step) {
    SimulatedDisk killed(original_, 0);
    killed.CutPowerAfter(step);
    Open(killed)->Put(new_).IgnoreError();
    for (uint64_t seed = 0; seed < kCasCrashSeedCount; ++seed) {
      SCOPED_TRACE(testing::Message() << "step " << step << ", seed " << seed);
      SimulatedDisk disk(killed, seed);
      ASSERT_OK(Open(disk)->Put(new_));
      ExpectRecovery(disk, true);
    }
  }
}

TEST_F(CasCrashTest, RemoveIsDurable) {
  for (uint64_t seed = 0; seed < kCasCrashSeedCount; ++seed) {
    SimulatedDisk disk(original_, seed);
    ASSERT_OK(Open(disk)->Remove(NameOf(old_)));
    disk.Reboot();
    EXPECT_EQ(ErrnoOf(Open(disk)->Inspect(NameOf(old_), false)), ENOENT);
  }
}

TEST_F(CasCrashTest, FullDiskFailsStagingButNotOpeningReadingOrRemoving) {
  const StagedLeaf abandoned = Open(original_)->Stage(NameOf(new_), new_.size()).value();
  SimulatedDisk disk(original_, 0);
  disk.SetCapacity(0);
  const auto cas = Open(disk);
  EXPECT_EQ(CountFiles(disk), 1);
  EXPECT_EQ(ErrnoOf(cas->Stage(NameOf(new_), new_.size())), ENOSPC);
  EXPECT_OK(cas->Get(NameOf(old_), kMiB));
  EXPECT_OK(cas->Put(old_));
  EXPECT_OK(cas->Remove(NameOf(old_)));
  EXPECT_EQ(disk.used_bytes(), 0);
}

TEST_F(CasCrashTest, SweepThatFailsIsLeftToTheNextOpen) {
  const StagedLeaf abandoned = Open(original_)->Stage(NameOf(new_), new_.size()).value();
  SimulatedDisk disk(original_, 0);
  disk.FailAt(0, EROFS);
  EXPECT_OK(Open(disk)->Get(NameOf(old_), kMiB));
  EXPECT_EQ(CountFiles(disk), 3);
  Open(disk);
  EXPECT_EQ(CountFiles(disk), 1);
}

}  // namespace
}  // namespace cipherfs
