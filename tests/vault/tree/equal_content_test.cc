// Conflicts whose sides have equal content, and the removal of a side during other changes.

#include "tests/vault/tree/merge_fixture.h"
#include "vault/config.h"
#include "vault/merge/conflict_resolver.h"

namespace cipherfs {
namespace {

class EqualContentTest : public MergeFixture {};

// The parameter says whether the sides are two versions of one file, or two new files.
class EqualSidesTest : public EqualContentTest, public testing::WithParamInterface<bool> {
 protected:
  // The side of `first_` becomes the conflict copy.
  void MakeConflict(std::string_view first_bytes, std::string_view second_bytes) {
    if (GetParam()) {
      Put(first_, "f", "base");
      SyncAll();
    }
    Put(first_, "f", first_bytes);
    Put(second_, "f", second_bytes);
    ExchangeRecords();
    ASSERT_EQ(CountConflicts(first_), 1);
  }
};

INSTANTIATE_TEST_SUITE_P(, EqualSidesTest, testing::Bool());

TEST_P(EqualSidesTest, OneSyncLeavesNoConflict) {
  MakeConflict("same", "same");
  Sync(second_);
  EXPECT_EQ(CountConflicts(second_), 0);
  EXPECT_EQ(Converge(), (Files{{"f", "same"}}));
}

TEST_P(EqualSidesTest, ADifferentLastByteStaysAConflict) {
  MakeConflict(std::string(600'000, 'x') + '1', std::string(600'000, 'x') + '2');
  Resolve(first_);
  EXPECT_EQ(Converge().size(), 2);
  EXPECT_EQ(CountConflicts(first_), 1);
}

TEST_P(EqualSidesTest, TwoDevicesResolveAtOnce) {
  MakeConflict("same", "same");
  Resolve(first_);
  Resolve(second_);
  ASSERT_EQ(CountConflicts(first_) + CountConflicts(second_), 0);
  EXPECT_EQ(Converge(), (Files{{"f", "same"}}));
}

TEST_P(EqualSidesTest, AUserDeletesTheSideThatAnotherDeviceKeeps) {
  MakeConflict("same", "same");
  const std::string copy = FindCopy(first_);
  Unlink(first_, "f");
  Resolve(second_);
  ASSERT_EQ(CountConflicts(second_), 0);
  EXPECT_EQ(Converge(), (Files{{copy, "same"}}));
}

TEST_P(EqualSidesTest, AConcurrentRenameOfTheRemovedSideSurvives) {
  MakeConflict("same", "same");
  ASSERT_OK(first_.vault().Rename({kRootNode, FindCopy(first_)}, {kRootNode, "g"}));
  Resolve(second_);
  EXPECT_EQ(Converge(), (Files{{"f", "same"}, {"g", "same"}}));
}

TEST_P(EqualSidesTest, AnOverriddenRenameIsRepeatedAfterReopening) {
  MakeConflict("same", "same");
  Rename(first_, FindCopy(first_), "g");
  Resolve(second_);
  ExchangeRecords();
  ASSERT_OK(first_.Reopen());
  Resolve(first_);
  EXPECT_EQ(ReadFiles(first_), (Files{{"f", "same"}, {"g", "same"}}));
}

TEST_P(EqualSidesTest, AnOverriddenRenameIsRepeatedAfterACrash) {
  MakeConflict("same", "same");
  Rename(first_, FindCopy(first_), "g");
  Resolve(second_);
  ExchangeRecords();
  ASSERT_OK(third_.CloneFrom(first_));  // Its index lacks the last segment.
  Resolve(third_);
  EXPECT_EQ(ReadFiles(third_), (Files{{"f", "same"}, {"g", "same"}}));
}

TEST_P(EqualSidesTest, ARebuiltIndexRepeatsNoFinishedRepair) {
  MakeConflict("one", "two");
  const std::string copy = FindCopy(first_);
  // This places the copy. The removal overrides that, which needs no repair while "f" exists.
  const NodeId node = first_.vault().Lookup(kRootNode, copy).value()->node;
  ASSERT_OK(first_.vault().SetAttributes(node, {.permissions = 0400}));
  Unlink(second_, copy);
  SyncAll();
  Unlink(first_, "f");
  SyncAll();
  ASSERT_OK(first_.vault().engine().ledger().RebuildIndex());
  EXPECT_EQ(Converge(), Files());
}

TEST_P(EqualSidesTest, AConcurrentEditOfTheRemovedSideSurvives) {
  MakeConflict("same", "same");
  const std::string copy = FindCopy(first_);
  Put(first_, copy, "edited");
  Resolve(second_);
  EXPECT_EQ(Converge(), (Files{{"f", "same"}, {copy, "edited"}}));
}

TEST_P(EqualSidesTest, AConcurrentEditOfTheKeptSideSurvives) {
  MakeConflict("same", "same");
  Put(first_, "f", "edited");
  Resolve(second_);
  EXPECT_EQ(Converge(), (Files{{"f", "edited"}}));
}

TEST_P(EqualSidesTest, TwoUsersDeleteDifferentSides) {
  MakeConflict("one", "two");
  const std::string copy = FindCopy(first_);
  Unlink(first_, "f");
  Unlink(second_, copy);
  EXPECT_EQ(Converge(), (Files{{copy, "one"}}));
}

TEST_P(EqualSidesTest, TwoUsersDeleteTheSameCopy) {
  MakeConflict("one", "two");
  const std::string copy = FindCopy(first_);
  Unlink(first_, copy);
  Unlink(second_, copy);
  EXPECT_EQ(Converge(), (Files{{"f", "two"}}));
}

TEST_F(EqualContentTest, ThreeDevicesImportOneTree) {
  const Files files = {{"d/e/empty", ""}, {"d/small", "text"}};
  for (Device* device : {&first_, &second_, &third_}) {
    for (const auto& [path, bytes] : files) Put(*device, path, bytes);
    ASSERT_OK(device->vault().Create({kRootNode, "link"}, {.mode = S_IFLNK, .link_target = "d"}));
    ASSERT_OK(device->vault().Create({kRootNode, "other"},
                                     {.mode = S_IFLNK, .link_target = device->name()}));
  }
  EXPECT_EQ(Converge(), files);
  EXPECT_EQ(CountConflicts(first_), 2);
  EXPECT_THAT(FindCopy(first_), testing::StartsWith("other (conflict"));
}

TEST_F(EqualContentTest, EqualFilesMergeThroughAPeer) {
  for (Device* device : {&first_, &second_}) {
    ASSERT_OK(RemoveStore(device->vault(), StoreUrl::FromText("/store").value(), /*force=*/true));
    Put(*device, "d/f", "same");
  }
  ASSERT_OK(second_.AddPeer(first_));
  Sync(second_);
  for (Device* device : {&first_, &second_})
    EXPECT_EQ(ReadFiles(*device), (Files{{"d/f", "same"}}));
}

TEST_F(EqualContentTest, ARenameMergesDirectoriesWithEqualFiles) {
  Put(first_, "a/sub/f", "same");
  Put(first_, "b/sub/f", "same");
  SyncAll();
  Rename(first_, "a", "c");
  Rename(second_, "b", "c");
  EXPECT_EQ(Converge(), (Files{{"c/sub/f", "same"}}));
}

TEST_F(EqualContentTest, ASegmentDoesNotMakeTheResolverListMergedDirectories) {
  for (int index = 0; index < 600; ++index) Put(first_, "d/" + std::to_string(index), "");
  Put(second_, "d/other", "");
  SyncAll();
  Engine& engine = first_.vault().engine();
  ConflictResolver resolver(engine.files(), engine.contents());
  const auto count_batches = [&](uint64_t segment_count) {
    int batch_count = 0;
    EXPECT_OK(resolver.Run({.applied_segment_count = segment_count}, [&](uint64_t, uint64_t) {
      ++batch_count;
      return Ok();
    }));
    return batch_count;
  };
  EXPECT_GE(count_batches(1), 4);
  EXPECT_EQ(count_batches(2), 1);
}

TEST_F(EqualContentTest, UnitBoundariesAndHolesDoNotMatter) {
  const std::string data(Noise(300'000));
  Put(first_, "f", data + std::string(100'000, '\0') + data);
  const auto file = Open(second_, "f");
  ASSERT_OK(file->Write(400'000, data));
  ASSERT_OK(file->Sync());
  ASSERT_OK(file->Write(0, data));
  ASSERT_OK(file->Close());
  EXPECT_EQ(Converge().size(), 1);
}

TEST_F(EqualContentTest, TheKeptSideGetsTheOthersExtendedAttributes) {
  Put(first_, "f", "same");
  ASSERT_OK(
      first_.vault().SetXattr(first_.vault().Lookup(kRootNode, "f").value()->node, "user.a", "1"));
  Put(second_, "f", "same");
  ASSERT_EQ(Converge().size(), 1);
  const NodeId kept = third_.vault().Lookup(kRootNode, "f").value()->node;
  EXPECT_EQ(third_.vault().GetXattr(kept, "user.a").value(), "1");
}

TEST_F(EqualContentTest, EqualDatabasesWithEqualLogsAreNoConflict) {
  for (Device* device : {&first_, &second_}) {
    Put(*device, "x.db", "db1");
    Put(*device, "x.db-wal", "log");
  }
  EXPECT_EQ(Converge(), (Files{{"x.db", "db1"}, {"x.db-wal", "log"}}));
}

TEST_F(EqualContentTest, APartialDeviceComparesWithoutDownloading) {
  ASSERT_OK(SetConfig(second_.vault(), "device_mode", "partial"));
  const std::string_view bytes = Noise(17 * kMiB);
  Put(first_, "f", bytes);
  Sync(first_);
  const NodeId remote_file = first_.vault().Lookup(kRootNode, "f").value()->node;
  Put(second_, "f", bytes);
  Sync(second_);
  EXPECT_EQ(CountConflicts(second_), 0);
  std::string byte(1, '\0');
  const auto remote = second_.vault().OpenFile(remote_file).value();
  EXPECT_EQ(FailureOf(remote->ReadIfHeld(0, byte).status()), Failure::kUnreachable);
  EXPECT_EQ(FailureOf(remote->ReadIfHeld(bytes.size() - 1, byte).status()), Failure::kUnreachable);
}

}  // namespace
}  // namespace cipherfs
