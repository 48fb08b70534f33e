// When a replica registers, and what it does about packs that are missing or dropped.

#include <gtest/gtest.h>

#include <string>

#include "storage/crypto/sha256.h"
#include "tests/support/status_checks.h"
#include "tests/vault/simulation/device.h"
#include "vault/config.h"
#include "vault/engine.h"
#include "vault/history/restore.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/sync/replica_registration.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/sync.h"

namespace cipherfs {
namespace {

// The admin has published "file", which is the only pack. The parameter is its size.
class ReplicaTest : public testing::TestWithParam<size_t> {
 protected:
  void SetUp() override {
    ASSERT_OK(admin_.Found());
    ASSERT_OK(admin_.simulated_vault().Put("file", content_));
    ASSERT_OK(admin_.Sync(SyncScope::kEverything));
    const std::vector<std::string> keys = network_.ListIntact(kPacksPrefix);
    ASSERT_EQ(keys.size(), 1);
    pack_key_ = keys.front();
    pack_bytes_.resize(2 * content_.size());
    pack_bytes_.resize(store_->Get(pack_key_, pack_bytes_, {}).value().value());
  }

  Status PutPackInStore() const {
    return store_->Put(pack_key_, pack_bytes_, Sha256::Of(pack_bytes_), {});
  }
  // The clone publishes "copy", which shares the pack, after the admin has dropped that pack.
  void PublishReferenceToDroppedPack() {
    ASSERT_OK(clone_.CloneFrom(admin_));
    const std::optional<VersionId> version = clone_.simulated_vault().Stat("file").value().version;
    ASSERT_OK(Restore(clone_.vault(), "file", {.version = version, .to = "copy"}));
    ASSERT_OK(admin_.simulated_vault().Put("file", "replacement"));
    ASSERT_OK(Retire(admin_.vault(), {.keep_last = 1}));
    ASSERT_OK(Collect(admin_.vault(), {}));
    ASSERT_FALSE(network_.Packs().contains(*ParsePackKey(pack_key_)));
    ASSERT_OK(clone_.Sync(SyncScope::kPublishing));
  }
  bool IsRegistered() { return other_.vault().engine().registration().id() != 0; }
  bool IsSafeToRemove() { return GetSyncStatus(other_.vault()).value().safe_to_remove; }

  const std::string content_{Noise(GetParam())};
  SimulatedNetwork network_{/*sites=*/1, /*seed=*/1};
  const std::unique_ptr<Store> store_ = network_.Connect(/*site=*/0, [] { return true; });
  Writes writes_;
  Device admin_{"admin", /*seed=*/1, network_, writes_};
  Device clone_{"clone", /*seed=*/2, network_, writes_};
  Device other_{"other", /*seed=*/3, network_, writes_};
  std::string pack_key_;
  std::string pack_bytes_;
};

INSTANTIATE_TEST_SUITE_P(SharedAndLargePack, ReplicaTest, testing::Values(100 * kKiB, 5 * kMiB));

TEST_P(ReplicaTest, FullMountDoesNotRegisterForShortFetchDelay) {
  ASSERT_OK(other_.Join(admin_, admin_, Role::kWriter));
  ASSERT_OK(store_->Remove(pack_key_, {}));
  ASSERT_OK(other_.Poll());
  ASSERT_GT(GetSyncStatus(other_.vault()).value().missing_units, 0);
  ASSERT_OK(PutPackInStore());
  for (int poll = 0; poll < 3; ++poll) {
    other_.clock().AdvanceSeconds(20);
    ASSERT_OK(other_.Poll());
  }
  EXPECT_EQ(GetSyncStatus(other_.vault()).value().missing_units, 0);
  EXPECT_FALSE(IsRegistered());
}

TEST_P(ReplicaTest, FullMountRegistersIfPackStaysMissing) {
  ASSERT_OK(other_.Join(admin_, admin_, Role::kWriter));
  ASSERT_OK(store_->Remove(pack_key_, {}));
  for (int poll = 0; poll < 3; ++poll) {
    ASSERT_OK(other_.Poll());
    other_.clock().AdvanceSeconds(20);
  }
  EXPECT_TRUE(IsRegistered());
}

TEST_P(ReplicaTest, IndexOnlySyncRegistersAtOnce) {
  ASSERT_OK(other_.Join(admin_, admin_, Role::kWriter));
  ASSERT_OK(other_.Sync(SyncScope::kIndex));
  EXPECT_TRUE(IsRegistered());
}

TEST_P(ReplicaTest, PartialMountListsStoreAgainWhilePackIsMissing) {
  ASSERT_OK(other_.Join(admin_, admin_, Role::kReader));
  ASSERT_OK(store_->Remove(pack_key_, {}));
  ASSERT_OK(SetConfig(other_.vault(), "device_mode", "partial"));
  ASSERT_OK(other_.Sync(SyncScope::kEverything));
  ASSERT_OK(other_.Poll());  // Lists once more, because the first round changed the roster.
  ASSERT_OK(PutPackInStore());
  other_.clock().AdvanceSeconds(30);
  ASSERT_OK(other_.Poll());
  EXPECT_FALSE(IsSafeToRemove());
  other_.clock().AdvanceSeconds(31);
  ASSERT_OK(other_.Poll());
  EXPECT_TRUE(IsSafeToRemove());
}

TEST_P(ReplicaTest, UnitThatTwoClonesPackedKeepsBothLocations) {
  ASSERT_OK(admin_.simulated_vault().Put("journaled", "in no pack yet"));
  ASSERT_OK(clone_.CloneFrom(admin_));
  ASSERT_OK(clone_.Sync(SyncScope::kEverything));
  // So that the admin's Locator is the newest record on both devices.
  admin_.clock().AdvanceSeconds(int64_t{10} * 86'400);
  ASSERT_OK(admin_.simulated_vault().Put("later", "makes the admin's pack differ"));
  for (Device* device : {&admin_, &clone_}) {
    ASSERT_OK(device->Sync(SyncScope::kEverything));
    const auto get_duplicates = [](Tree& tree) { return tree.totals().duplicate_units(); };
    EXPECT_EQ(device->vault().engine().ledger().Read(get_duplicates), 1) << device->name();
  }
  ASSERT_OK(Collect(admin_.vault(), {.thorough = true}));
  for (Device* device : {&admin_, &clone_}) {
    ASSERT_OK(device->Sync(SyncScope::kEverything));
    EXPECT_EQ(device->simulated_vault().Get("journaled").value_or(""), "in no pack yet");
  }
}

TEST_P(ReplicaTest, FileRenamedInBackupKeepsItsContentIfLaterVersionWasCollected) {
  ASSERT_OK(clone_.CloneFrom(admin_));
  ASSERT_OK(admin_.simulated_vault().Put("file", Noise(GetParam(), /*choice=*/1)));
  ASSERT_OK(admin_.Sync(SyncScope::kEverything));
  ASSERT_OK(admin_.vault().Unlink({kRootNode, "file"}));
  ASSERT_OK(Retire(admin_.vault(), {.keep_last = 1, .deleted = true}));
  ASSERT_OK(Collect(admin_.vault(), {}));
  ASSERT_TRUE(network_.Packs().empty());

  clone_.clock().AdvanceSeconds(int64_t{10} * 86'400);  // So that the rename follows the deletion.
  ASSERT_OK(
      clone_.vault().Rename({kRootNode, "file"}, {kRootNode, "renamed"}, RenameMode::kReplace));
  for (Device* device : {&clone_, &admin_}) {
    ASSERT_OK(device->Sync(SyncScope::kEverything));
    const StatusOr<std::string> bytes = device->simulated_vault().Get("renamed");
    ASSERT_OK(bytes) << device->name();
    EXPECT_TRUE(*bytes == content_) << device->name();
  }
}

TEST_P(ReplicaTest, ReadBeforeRescueIsUnreachableAndNotCorruption) {
  ASSERT_NO_FATAL_FAILURE(PublishReferenceToDroppedPack());
  ASSERT_OK(other_.Join(admin_, admin_, Role::kReader));
  ASSERT_OK(other_.Sync(SyncScope::kEverything));
  EXPECT_EQ(FailureOf(other_.simulated_vault().Get("copy").status()), Failure::kUnreachable);
  EXPECT_TRUE(other_.vault().GetStatus().value().damage.empty());

  ASSERT_OK(clone_.Sync(SyncScope::kEverything));
  ASSERT_OK(other_.Sync(SyncScope::kEverything));
  EXPECT_TRUE(other_.simulated_vault().Get("copy").value() == content_);
}

TEST_P(ReplicaTest, PartialDeviceHoldsPackThatItRescuesFromStore) {
  ASSERT_NO_FATAL_FAILURE(PublishReferenceToDroppedPack());
  ASSERT_OK(other_.Join(admin_, admin_, Role::kWriter));
  ASSERT_OK(SetConfig(other_.vault(), "device_mode", "partial"));
  // As in a mirrored directory that the admin's deletion reaches late.
  ASSERT_OK(PutPackInStore());
  ASSERT_OK(other_.Sync(SyncScope::kEverything));
  ASSERT_OK(store_->Remove(pack_key_, {}));
  EXPECT_TRUE(other_.simulated_vault().Get("copy").value_or("") == content_);
}

}  // namespace
}  // namespace cipherfs
