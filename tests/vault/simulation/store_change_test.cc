#include <gtest/gtest.h>

#include <cerrno>

#include "tests/support/status_checks.h"
#include "tests/vault/simulation/device.h"
#include "vault/sync/sync.h"

namespace cipherfs {
namespace {

// A device with one store, whose settings cannot be saved.
class StoreChangeTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(device_.Found());
    device_.disk().FailAt(0, ENOSPC, SimulatedDisk::Repeat::kFromThenOn);
  }

  StoreUrl TheStore() { return ListStores(device_.vault()).at(0).url; }

  Status SyncOnceTheDiskWorks() {
    device_.disk().StopFailing();
    return SyncVault(device_.vault()).status();
  }

  SimulatedNetwork network_{/*sites=*/1, /*seed=*/1};
  Writes writes_;
  Device device_{"laptop", /*seed=*/1, network_, writes_};
};

TEST_F(StoreChangeTest, AStoreThatCouldNotBeRemovedStillSyncs) {
  EXPECT_EQ(SystemErrorOf(RemoveStore(device_.vault(), TheStore(), /*force=*/true)), ENOSPC);
  EXPECT_OK(SyncOnceTheDiskWorks());
}

TEST_F(StoreChangeTest, AStoreThatCouldNotBeAddedAgainStillSyncs) {
  EXPECT_EQ(SystemErrorOf(AddStore(device_.vault(), TheStore())), ENOSPC);
  EXPECT_OK(SyncOnceTheDiskWorks());
}

}  // namespace
}  // namespace cipherfs
