#include "storage/disk/directory_lease.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include "storage/crypto/random.h"
#include "storage/disk/fenced_disk.h"
#include "tests/support/files.h"
#include "tests/support/remote_host_disk.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

using std::chrono::milliseconds;

class DirectoryLeaseTest : public testing::Test {
 protected:
  AnchoredDirectory OpenOn(Disk& disk) const {
    return AnchoredDirectory::Open(disk, scratch_.path(), AnchoredDirectory::IfMissing::kFail)
        .value();
  }
  StatusOr<std::unique_ptr<DirectoryLease>> AcquireOn(
      Disk& disk, milliseconds observation_time = milliseconds(5)) const {
    return DirectoryLease::Acquire(OpenOn(disk), SystemRandom().NewNumber(),
                                   {.renewal_interval = milliseconds(1),
                                    .observation_time = observation_time,
                                    .drain_time = {}});
  }

  // A test that waits this long for an unknown holder fails by its timeout.
  static constexpr milliseconds kEndless = std::chrono::hours(1);
  const ScratchDirectory scratch_;
  RemoteHostDisk first_host_{SystemDisk(), "first"};
  RemoteHostDisk second_host_{SystemDisk(), "second"};
};

TEST_F(DirectoryLeaseTest, ForwardedLockRefusesSecondHost) {
  first_host_.forwards_locks = second_host_.forwards_locks = true;
  ASSERT_OK_AND_ASSIGN(auto lease, AcquireOn(first_host_));
  EXPECT_EQ(FailureOf(AcquireOn(second_host_).status()), Failure::kInUse);
  EXPECT_OK(lease->Verify());
  lease.reset();
  EXPECT_EQ(NamesIn(scratch_.path()), std::set<std::string>());
}

TEST_F(DirectoryLeaseTest, SameHostIsRefusedWithoutLocks) {
  ASSERT_OK_AND_ASSIGN(const auto lease, AcquireOn(first_host_));
  EXPECT_EQ(FailureOf(AcquireOn(first_host_).status()), Failure::kInUse);
  EXPECT_OK(lease->Verify());
}

TEST_F(DirectoryLeaseTest, WritingHolderRefusesSecondHostWithoutLocks) {
  ASSERT_OK_AND_ASSIGN(const auto lease, AcquireOn(first_host_));
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_OK(lease->RenewIfDue());
  });
  EXPECT_EQ(FailureOf(AcquireOn(second_host_, std::chrono::seconds(60)).status()), Failure::kInUse);
}

TEST_F(DirectoryLeaseTest, FileLeftByCrashOnThisHostIsRemovedAtOnce) {
  for (Disk* disk : {static_cast<Disk*>(&first_host_), &SystemDisk()}) {
    ASSERT_OK_AND_ASSIGN(auto lease, AcquireOn(*disk));
    const std::string name = *NamesIn(scratch_.path()).begin();
    lease.reset();
    WriteWholeFile(scratch_ / name, "");
    ASSERT_OK_AND_ASSIGN(lease, AcquireOn(*disk, kEndless));
    EXPECT_FALSE(NamesIn(scratch_.path()).contains(name));
  }
}

TEST_F(DirectoryLeaseTest, IdleHolderIsFencedAfterTakeover) {
  for (const bool is_local : {false, true}) {
    first_host_.is_local = is_local;
    ASSERT_OK_AND_ASSIGN(const auto lease, AcquireOn(first_host_));
    FencedDisk fenced(first_host_, *lease);
    const AnchoredDirectory directory = OpenOn(fenced);
    ASSERT_OK_AND_ASSIGN(const File file, directory.CreateFile("file"));
    ASSERT_OK(file.SyncData());

    ASSERT_OK_AND_ASSIGN(const auto successor, AcquireOn(second_host_));
    for (const Status& status :
         {file.SyncData(), directory.Sync(), directory.Remove("file"),
          directory.CreateFile("new").status(),
          directory.Rename("file", "new", Disk::IfExists::kReplace),
          directory.Move("file", directory, "new"),
          directory.Child("new", AnchoredDirectory::IfMissing::kCreate).status(),
          lease->RenewIfDue()}) {
      EXPECT_EQ(SystemErrorOf(status), ESTALE) << status;
    }
    EXPECT_OK(successor->Verify());
    ASSERT_OK(OpenOn(second_host_).Remove("file"));
  }
}

}  // namespace
}  // namespace cipherfs
