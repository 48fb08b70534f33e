#include "tests/support/simulated_disk.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <set>

#include "storage/disk/anchored_directory.h"
#include "tests/storage/disk/plain_files.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using Names = std::vector<std::string>;

constexpr uint64_t kSeeds = 400;
constexpr size_t kSector = SimulatedFile::kSectorBytes;

AnchoredDirectory Home(Disk& disk) {
  return AnchoredDirectory::Open(disk, "/home", AnchoredDirectory::IfMissing::kCreate).value();
}

File DurableEmptyFile(Disk& disk) {
  File file = Home(disk).CreateFile("file").value();
  EXPECT_OK(Home(disk).Sync());
  return file;
}

std::string Content(Disk& disk) { return Home(disk).ReadFile("file", kMiB).value(); }

// Everything that `observe` finds after power cuts with many seeds.
template <class Observe>
auto Outcomes(const SimulatedDisk& disk, Observe observe) {
  std::set<decltype(observe(std::declval<Disk&>()))> outcomes;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    SimulatedDisk copy(disk, seed);
    copy.Reboot();
    outcomes.insert(observe(copy));
  }
  return outcomes;
}

Names List(Disk& disk) { return Home(disk).List().value(); }

TEST(SimulatedDiskTest, KeepsWhatWasSynced) {
  SimulatedDisk disk(1);
  const File file = DurableEmptyFile(disk);
  ASSERT_OK(file.WriteAt(0, "first"));
  ASSERT_OK(file.SyncData());
  ASSERT_OK(file.WriteAt(3, " second"));
  ASSERT_OK(file.SyncData());
  EXPECT_THAT(Outcomes(disk, Content), ElementsAre("fir second"));
}

TEST(SimulatedDiskTest, TearsUnsyncedWritesBySector) {
  SimulatedDisk disk(1);
  const File file = DurableEmptyFile(disk);
  const std::string before(kSector, 'a');
  const std::string after(kSector, 'b');
  ASSERT_OK(file.WriteAt(0, before + before));
  ASSERT_OK(file.SyncData());
  ASSERT_OK(file.WriteAt(0, after + after));
  EXPECT_THAT(Outcomes(disk, Content),
              ElementsAre(before + before, before + after, after + before, after + after));
}

TEST(SimulatedDiskTest, SizeAndAppendedBytesSurviveIndependently) {
  SimulatedDisk disk(1);
  ASSERT_OK(DurableEmptyFile(disk).WriteAt(0, "abc"));
  EXPECT_THAT(Outcomes(disk, Content), ElementsAre("", std::string(3, '\0'), "abc"));
}

TEST(SimulatedDiskTest, ReordersUnsyncedNamesEvenOfSyncedFiles) {
  SimulatedDisk disk(1);
  ASSERT_OK(Home(disk).CreateFile("a").value().SyncData());
  ASSERT_OK(Home(disk).CreateFile("b").value().SyncData());
  EXPECT_THAT(Outcomes(disk, List), ElementsAre(Names{}, Names{"a"}, Names{"a", "b"}, Names{"b"}));
}

TEST(SimulatedDiskTest, RenameIsAtomicAndUnlinkCanBeUndone) {
  SimulatedDisk disk(1);
  DurableEmptyFile(disk);
  ASSERT_OK(Home(disk).Rename("file", "moved", Disk::IfExists::kFail));
  EXPECT_THAT(Outcomes(disk, List), ElementsAre(Names{"file"}, Names{"moved"}));
  ASSERT_OK(Home(disk).Sync());
  ASSERT_OK(Home(disk).Remove("moved"));
  EXPECT_THAT(Outcomes(disk, List), ElementsAre(Names{}, Names{"moved"}));
}

TEST(SimulatedDiskTest, ASeedReplaysAndCopiesAreIndependent) {
  SimulatedDisk disk(1);
  const std::string written(40 * kSector, 'x');
  ASSERT_OK(DurableEmptyFile(disk).WriteAt(0, written));
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SimulatedDisk one(disk, seed);
    SimulatedDisk two(disk, seed);
    EXPECT_EQ(Content(one), written);
    one.Reboot();
    two.Reboot();
    EXPECT_EQ(Content(one), Content(two));
  }
  EXPECT_EQ(Content(disk), written);
}

TEST(SimulatedDiskTest, PowerCutFailsEverythingUntilTheReboot) {
  SimulatedDisk disk(1);
  const File file = DurableEmptyFile(disk);
  const File lock = Home(disk).TryLock().value();
  EXPECT_EQ(ErrnoOf(Home(disk).TryLock()), EWOULDBLOCK);

  const uint64_t start = disk.steps();
  disk.CutPowerAfter(2);
  EXPECT_OK(file.WriteAt(0, "kept"));
  EXPECT_OK(file.SyncData());
  EXPECT_EQ(disk.steps(), start + 2);
  EXPECT_FALSE(disk.power_is_cut());
  EXPECT_EQ(ErrnoOf(file.SyncData()), EIO);
  EXPECT_TRUE(disk.power_is_cut());
  EXPECT_EQ(ErrnoOf(file.Size()), EIO);

  disk.Reboot();
  EXPECT_EQ(ErrnoOf(file.WriteAt(0, "late")), EIO);
  EXPECT_EQ(Content(disk), "kept");
  EXPECT_OK(Home(disk).TryLock());
}

TEST(SimulatedDiskTest, FailedSyncLosesWritesThatStillReadBack) {
  SimulatedDisk disk(1);
  const File file = DurableEmptyFile(disk);
  disk.FailAt(1, EIO);
  ASSERT_OK(file.WriteAt(0, "lost"));
  EXPECT_EQ(ErrnoOf(file.SyncData()), EIO);
  ASSERT_OK(file.WriteAt(4, "kept"));
  ASSERT_OK(file.SyncData());
  EXPECT_EQ(Content(disk), "lostkept");
  EXPECT_THAT(Outcomes(disk, Content), ElementsAre(std::string(4, '\0') + "kept"));
}

TEST(SimulatedDiskTest, LastingFaultSparesReads) {
  SimulatedDisk disk(1);
  const File file = DurableEmptyFile(disk);
  disk.FailAt(0, ENOSPC, SimulatedDisk::Repeat::kFromThenOn);
  EXPECT_EQ(ErrnoOf(file.Allocate(1)), ENOSPC);
  EXPECT_EQ(ErrnoOf(Home(disk).CreateFile("other")), ENOSPC);
  EXPECT_EQ(Content(disk), "");
  disk.StopFailing();
  EXPECT_OK(file.Allocate(1));
}

TEST(SimulatedDiskTest, SpaceRunsOutAndComesBackAfterTheLastClose) {
  constexpr uint64_t kBlock = SimulatedDisk::kBlockBytes;
  SimulatedDisk disk(1);
  disk.SetCapacity(3 * kBlock);
  File file = DurableEmptyFile(disk);
  ASSERT_OK(file.Allocate(kBlock + 1));
  EXPECT_EQ(Home(disk).Space()->available_bytes, kBlock);
  EXPECT_EQ(ErrnoOf(file.Allocate(4 * kBlock)), ENOSPC);
  EXPECT_EQ(ErrnoOf(file.WriteAt(0, std::string(4 * kBlock, 'x'))), ENOSPC);
  EXPECT_EQ(file.Size().value(), 3 * kBlock);
  EXPECT_OK(file.WriteAt(0, "overwriting needs no space"));

  ASSERT_OK(Home(disk).Remove("file"));
  ASSERT_OK(Home(disk).Sync());
  EXPECT_EQ(disk.used_bytes(), 3 * kBlock);
  file = File();
  EXPECT_EQ(disk.used_bytes(), 0);
  EXPECT_EQ(disk.open_descriptors(), 0);
}

TEST(ReplaceFileTest, PowerCutAtAnyStepLeavesTheOldContentOrTheNew) {
  SimulatedDisk original(1);
  ASSERT_OK(Home(original).ReplaceFile("file", "old"));
  bool acknowledged = false;
  for (uint64_t step = 0; !acknowledged; ++step) {
    for (uint64_t seed = 0; seed < 20; ++seed) {
      SimulatedDisk disk(original, seed);
      disk.CutPowerAfter(step);
      acknowledged = Home(disk).ReplaceFile("file", "new").ok();
      disk.Reboot();
      const std::string seen = Content(disk);
      EXPECT_TRUE(seen == "new" || (!acknowledged && seen == "old")) << "step " << step;
      ASSERT_OK(Home(disk).SweepTemporaries());
      EXPECT_THAT(List(disk), ElementsAre("file"));
    }
  }
}

}  // namespace
}  // namespace cipherfs
