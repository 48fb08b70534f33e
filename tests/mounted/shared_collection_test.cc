// Collecting, and repairing, among several devices and their store.

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;

// Both devices have a file whose first version, of 10 MiB, is now retired on the first.
class SharedCollectionTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "file"}, old_);
    AddDevice("second");
    Do({"put", "vault", "file"}, "new");
    Do({"retire", "vault", "--keep-last", "1"});
  }

  Words Awaited() const { return StatusOf("vault").at("awaited_devices"); }
  void ExpectFreedIn(const Words& places) const {
    for (const std::string& place : places) EXPECT_LT(BytesIn(place + "/packs"), kMiB) << place;
  }

  const std::string old_ = SeededRandom(1).Bytes(10 * kMiB);
};

TEST_F(SharedCollectionTest, NothingGoesUntilEveryWriterHasAnswered) {
  AddDevice("reader", "reader");
  AddPartialDevice("small");
  const Json first = Query({"gc", "vault"});
  EXPECT_EQ(first.at("freed_bytes"), 0);
  EXPECT_GT(first.at("condemned_bytes"), 10 * kMiB);
  Sync({"second", "vault"});
  EXPECT_THAT(Awaited(), ElementsAre("small"));
  EXPECT_GT(BytesIn("store/packs"), 10 * kMiB);
  EXPECT_GT(BytesIn("vault/packs"), 10 * kMiB);

  Sync({"small", "vault", "second", "reader"});
  EXPECT_THAT(Awaited(), IsEmpty());
  ExpectFreedIn({"store", "vault", "second", "reader"});
  for (const char* device : {"vault", "second", "reader", "small"}) {
    EXPECT_EQ(Do({"get", device, "file"}), "new");
    EXPECT_TRUE(Succeeded(Try({"check", device, "--read-data"})));
  }
  EXPECT_TRUE(Exited(Try({"gc", "second"}), 6, "is a writer"));
}

TEST_F(SharedCollectionTest, MountsFinishItByThemselvesAndRevokingReleasesIt) {
  AddDevice("lost");
  MountDevice("second", {"--read-only"});
  MountDevice("vault");
  Do({"gc", "vault"});
  EXPECT_TRUE(Eventually([&] { return Awaited() == Words{"lost"}; }));
  Do({"member", "revoke", "vault", "lost"});
  EXPECT_TRUE(Patiently(
      "soon eval 'large=$(find {store,vault,second}/packs -size +1M) && [[ -z $large ]]'"));
}

TEST_F(SharedCollectionTest, ADeviceThatStillUsesTheContentVetoes) {
  Do({"gc", "vault"});
  fs::rename(Scratch("store"), Scratch("away"));
  MountDevice("second");
  ASSERT_TRUE(Patiently("cp second.mount/file second.mount/copy"));
  Unmount();
  fs::rename(Scratch("away"), Scratch("store"));
  Sync({"second", "vault", "second"});
  EXPECT_THAT(Awaited(), IsEmpty());
  AddDevice("third");
  EXPECT_TRUE(SameBytes(Do({"get", "third", "copy"}), old_));
}

TEST_F(SharedCollectionTest, SoDoesOneThatOnlyHasItOpen) {
  MountDevice("second");
  EXPECT_TRUE(Patiently(R"(
    exec 3<second.mount/file
    for step in 'gc vault' 'sync second' 'sync vault' 'sync second'; do "$CIPHERFS" $step >/dev/null; done
    cat <&3 >read
  )"));
  EXPECT_THAT(Awaited(), IsEmpty());
  EXPECT_TRUE(SameBytes(ReadWholeFile(Scratch("read")), old_));
}

TEST_F(SharedCollectionTest, TheSameBytesAreSealedAnewAfterAnAnswer) {
  Do({"gc", "vault"});
  // Its answer is on its way when it is given those bytes again.
  Sync({"second"});
  Do({"put", "second", "again"}, old_);
  Do({"put", "vault", "again too"}, old_);
  Sync({"vault", "second", "vault"});
  AddDevice("third");
  EXPECT_TRUE(SameBytes(Do({"get", "third", "again"}), old_));
  EXPECT_TRUE(SameBytes(Do({"get", "third", "again too"}), old_));
}

TEST_F(SharedCollectionTest, ARestoredBackupBringsBackWhatItBuildsOn) {
  fs::copy(Scratch("second"), Scratch("backup"), fs::copy_options::recursive);
  Do({"gc", "vault"});
  Sync({"second", "vault"});
  ExpectFreedIn({"store"});
  Do({"restore", "backup", "file", "--version",
      Each("version_id", {"history", "backup", "file"}).at(0), "--to", "copy"});
  Sync({"backup", "vault"});
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "copy"}), old_));
}

TEST_F(SharedCollectionTest, APackThatCameBeforeItsRecordsCanBePurgedLikeAnyOther) {
  Sync({"vault", "second"});
  ASSERT_TRUE(Patiently("mkdir earlier; cp -r store/{segments,heads} earlier"));
  const std::string late = SeededRandom(2).Bytes(5 * kMiB);
  Do({"put", "second", "late"}, late);
  Do({"sync", "second"});
  ASSERT_TRUE(Patiently("rm -r store/{segments,heads}; mv earlier/* store"));
  Do({"gc", "vault", "--thorough"});
  Sync({"second", "vault", "second"});
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "late"}), late));

  Do({"purge", "vault", "late"});
  Sync({"second", "vault", "second"});
  ExpectFreedIn({"store", "vault", "second"});
}

TEST_F(SharedCollectionTest, APartialAdminPurgesAndRepacksFromTheStore) {
  ASSERT_TRUE(Patiently(
      "mkdir in; head -c 2M /dev/urandom >in/secret; head -c 300K /dev/urandom >in/kept"));
  Do({"put", "vault", "", "in"});
  Do({"config", "vault", "device_mode", "partial"});
  Do({"config", "vault", "read_cache_max_bytes", "1M"});
  Sync({"vault", "second"});
  EXPECT_THAT(Query({"purge", "vault", "secret"}).at("awaited_devices").get<Words>(),
              ElementsAre("second"));
  Sync({"second", "vault", "second"});
  ExpectFreedIn({"store", "second"});
  EXPECT_LT(BytesIn("vault/cache"), 400 * kKiB);
  for (const char* device : {"vault", "second"}) {
    EXPECT_TRUE(SameBytes(Do({"get", device, "kept"}), ReadWholeFile(Scratch("in/kept"))));
  }
}

// The first device is Partial, and "kept" shares a pack with garbage.
class RepackingTest : public SharedCollectionTest {
 protected:
  void SetUp() override {
    SharedCollectionTest::SetUp();
    ASSERT_TRUE(Patiently(
        "mkdir in; head -c 900K /dev/urandom >in/gone; head -c 100K /dev/urandom >in/kept"));
    Do({"put", "vault", "", "in"});
    Do({"put", "vault", "gone"}, "text");
    Do({"retire", "vault", "--keep-last", "1"});
  }
  void BecomePartial() const {
    Do({"config", "vault", "device_mode", "partial"});
    Do({"config", "vault", "read_cache_max_bytes", "0"});
    Sync({"vault"});
  }
  void ExpectKeptOn(const std::string& device) const {
    EXPECT_TRUE(SameBytes(Do({"get", device, "kept"}), ReadWholeFile(Scratch("in/kept"))));
  }
};

TEST_F(RepackingTest, AStoreThatWasAwayGetsTheReplacements) {
  Do({"member", "revoke", "vault", "second"});
  Do({"store", "add", "vault", "stick"});
  BecomePartial();
  fs::rename(Scratch("stick"), Scratch("away"));
  EXPECT_TRUE(Exited(Try({"gc", "vault"}), 5));
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5));
  fs::rename(Scratch("away"), Scratch("stick"));
  Sync({"vault"});
  EXPECT_LT(BytesIn("stick/packs"), 200 * kKiB);
  fs::remove_all(Scratch("store"));
  ExpectKeptOn("vault");
}

TEST_F(RepackingTest, NoCopyIsGivenUpForAReplacementThatWasLost) {
  AddDevice("lost", "admin");
  BecomePartial();
  const Words before = FilesIn("store/packs");
  Do({"gc", "lost"});
  for (const std::string& pack : FilesIn("store/packs")) {
    if (!std::ranges::contains(before, pack)) fs::remove(pack);
  }
  Try({"sync", "vault"});
  Do({"member", "revoke", "vault", "lost"});
  for (const char* device : {"vault", "second", "vault", "second", "vault", "second"}) {
    Try({device == std::string("vault") ? "gc" : "sync", device});
  }
  ExpectKeptOn("second");
  ExpectKeptOn("vault");
}

TEST_F(SharedCollectionTest, OfflineCollectionEndsAtNextSync) {
  Do({"member", "revoke", "vault", "second"});
  fs::rename(Scratch("store"), Scratch("away"));
  EXPECT_TRUE(Exited(Try({"gc", "vault"}), 5, "has done its part"));
  EXPECT_GT(BytesIn("vault/packs"), 10 * kMiB);
  fs::rename(Scratch("away"), Scratch("store"));
  Sync({"vault"});
  ExpectFreedIn({"vault", "store"});
}

class RepairTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "file"}, bytes_);
    Do({"sync", "vault"});
  }

  const std::string bytes_ = SeededRandom(1).Bytes(17 * kMiB);
};

TEST_F(RepairTest, ADeviceIsHealedFromItsStore) {
  const Words packs = FilesIn("vault/packs");
  FlipAByte(packs.at(0));
  fs::remove(packs.at(1));
  for (const char* folder : {"vault/segments", "vault/segments.copy"}) {
    for (const std::string& segment : FilesIn(folder)) FlipAByte(segment);
  }
  EXPECT_TRUE(Exited(Try({"check", "vault", "--read-data"}), 3));
  EXPECT_TRUE(Succeeded(Try({"check", "vault", "--read-data", "--repair"})));
  fs::remove_all(Scratch("store"));
  EXPECT_TRUE(Succeeded(Try({"check", "vault", "--read-data"})));
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "file"}), bytes_));
}

TEST_F(RepairTest, AStoreIsHealedFromAFullDevice) {
  const Words packs = FilesIn("store/packs");
  FlipAByte(packs.at(0));
  fs::remove(packs.at(1));
  FlipAByte(FilesIn("store/segments").at(0));
  FlipAByte(FilesIn("store/members").at(0));
  EXPECT_EQ(Each("problem", {"check", "vault", "--read-data", "--repair"}).size(), 3);
  Do({"join", "new", "--recovery-key-file", MakeFile("key", recovery_key_), "--store", "store"});
  Do({"sync", "new"});
  EXPECT_TRUE(SameBytes(Do({"get", "new", "file"}), bytes_));
}

TEST_F(RepairTest, ADamagedConflictCopyIsNamedAndNotTheFileThatWon) {
  AddDevice("second");
  const Words sound = FilesIn("vault/packs");
  for (const char* key : {"file", "new"}) Do({"put", "vault", key}, "loses");
  for (const std::string& pack : FilesIn("vault/packs")) {
    if (!std::ranges::contains(sound, pack)) FlipAByte(pack);
  }
  for (const char* key : {"file", "new"}) Do({"put", "second", key}, "wins");
  Do({"sync", "second"});
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 3));

  const Words copies = Each("key", {"conflicts", "vault"});
  ASSERT_EQ(copies.size(), 2);
  const std::string report = Try({"check", "vault", "--read-data"}).out;
  for (const std::string& copy : copies) {
    EXPECT_THAT(report, testing::HasSubstr(copy + ": damaged"));
    EXPECT_TRUE(Exited(Try({"get", "vault", copy}), 3, copy));
  }
  EXPECT_THAT(report, testing::Not(testing::ContainsRegex("(file|new): damaged")));
}

TEST_F(RepairTest, WhatIsDamagedInBothPlacesOrWasNeverPublishedIsReported) {
  for (const char* folder : {"vault/packs", "store/packs"}) {
    for (const std::string& pack : FilesIn(folder)) FlipAByte(pack);
  }
  const Outcome repair = Try({"check", "vault", "--read-data", "--repair"});
  EXPECT_TRUE(Exited(repair, 3));
  EXPECT_THAT(repair.out, testing::HasSubstr("file: damaged"));

  Do({"put", "vault", "unsent"}, "text");
  for (const std::string& pack : FilesIn("vault/packs")) fs::remove(pack);
  const Outcome check = Try({"check", "vault"});
  EXPECT_TRUE(Exited(check, 3));
  EXPECT_THAT(check.out, testing::HasSubstr("unsent: damaged"));
}

}  // namespace
}  // namespace cipherfs
