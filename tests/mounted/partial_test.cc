// A Partial device, "small", beside a Full one, with a directory as their store.

#include <sys/mount.h>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/skip.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

class PartialTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "work/film"}, film_);
    Do({"put", "vault", "work/note"}, "text");
    Do({"put", "vault", "other"}, other_);
    AddPartialDevice("small", "4MiB");
  }

  void Unplug() const { fs::rename(Scratch("store"), Scratch("away")); }
  void Plug() const { fs::rename(Scratch("away"), Scratch("store")); }

  const std::string film_ = SeededRandom(1).Bytes(21 * kMiB);
  const std::string other_ = SeededRandom(2).Bytes(kMiB);
};

TEST_F(PartialTest, ShowsEverythingAndFetchesOnDemandWithinItsLimit) {
  EXPECT_EQ(Keys("small"), Keys("vault"));
  EXPECT_EQ(BytesIn("small/packs"), 0);
  EXPECT_EQ(StatusOf("small").at("missing_units"), 0);
  EXPECT_FALSE(IsLocal("small", "other"));

  EXPECT_TRUE(SameBytes(Do({"get", "small", "work/film"}), film_));
  EXPECT_TRUE(SameBytes(Do({"get", "small", "other"}), other_));
  EXPECT_LE(BytesIn("small/cache"), 4 * kMiB);
  EXPECT_GE(StatusOf("small").at("cache_bytes"), BytesIn("small/cache"));
  EXPECT_TRUE(IsLocal("small", "other"));
  EXPECT_FALSE(IsLocal("small", "work/film"));
  EXPECT_TRUE(Succeeded(Try({"check", "small", "--read-data"})));

  Unplug();
  EXPECT_TRUE(SameBytes(Do({"get", "small", "other"}), other_));
  EXPECT_TRUE(Exited(Try({"get", "small", "work/film"}), 5, "is not on this device"));
  Do({"config", "small", "read_cache_max_bytes", "0"});
  EXPECT_EQ(BytesIn("small/cache"), 0);
  Plug();
  EXPECT_TRUE(SameBytes(Do({"get", "small", "work/film"}), film_));
}

TEST_F(PartialTest, JoinsAsOneWithTheCacheSizeGiven) {
  Do({"join", "new", "--recovery-key-file", MakeFile("key", recovery_key_), "--store", "store",
      "--partial", "--cache-size", "2 gb"});
  const Json config = Query({"config", "new"});
  EXPECT_EQ(config.at("device_mode"), "partial");
  EXPECT_EQ(config.at("read_cache_max_bytes"), "2000000000");
  EXPECT_EQ(Query({"config", "vault"}).at("read_cache_max_bytes"), "8589934592");
}

TEST_F(PartialTest, APinKeepsATreeAndWhatComesIntoItWhereverItMoves) {
  Do({"pin", "small", "work"});
  Do({"put", "vault", "work/new"}, "fresh");
  MountDevice("vault");
  fs::rename(InMount("work"), InMount("done"));
  Sync({"vault", "small"});
  Do({"get", "small", "other"});
  Do({"config", "small", "read_cache_max_bytes", "0"});
  Unplug();
  EXPECT_TRUE(SameBytes(Do({"get", "small", "done/film"}), film_));
  EXPECT_EQ(Do({"get", "small", "done/new"}), "fresh");
  EXPECT_EQ(StatusOf("small").at("pins"), Json::array({"done"}));
  EXPECT_TRUE(Exited(Try({"evict", "small", "done/film"}), 1, "kept by the pin on done"));
  EXPECT_TRUE(Exited(Try({"unpin", "small", "done/film"}), 1, "kept by the pin on done"));
  EXPECT_TRUE(Exited(Try({"pin", "small", "other"}), 5, "is pinned, but has yet to be fetched"));
  EXPECT_TRUE(Exited(Try({"pin", "small", "absent"}), 4));

  Plug();
  Do({"unpin", "small", ""});
  Do({"evict", "small", "done"});
  EXPECT_EQ(BytesIn("small/packs"), 0);
  EXPECT_FALSE(IsLocal("small", "done/new"));
}

TEST_F(PartialTest, WhatItWroteGoesOnlyOnceAStoreListsIt) {
  const std::string mine = SeededRandom(3).Bytes(9 * kMiB);
  Unplug();
  Do({"put", "small", "mine"}, mine);
  EXPECT_TRUE(Exited(Try({"evict", "small", "mine"}), 5, "stays until a store"));
  EXPECT_EQ(StatusOf("small").at("safe_to_remove"), false);
  EXPECT_EQ(StatusOf("small").at("cache_bytes"), 0);
  EXPECT_TRUE(SameBytes(Do({"get", "small", "mine"}), mine));

  Plug();
  Do({"sync", "small"});
  EXPECT_EQ(StatusOf("small").at("safe_to_remove"), true);
  EXPECT_LE(BytesIn("small/packs") + BytesIn("small/cache"), 4 * kMiB);
  EXPECT_TRUE(SameBytes(Do({"get", "small", "mine"}), mine));
  EXPECT_TRUE(Exited(Try({"store", "remove", "small", "store"}), 1, "only copy"));
}

TEST_F(PartialTest, RepairTellsWhenAPackIsNeitherHereNorInAStore) {
  EXPECT_TRUE(Succeeded(Try({"check", "small", "--repair"})));
  const auto expect_one_is_nowhere = [&] {
    const Outcome check = Try({"check", "small", "--repair"});
    EXPECT_TRUE(Exited(check, 3));
    EXPECT_THAT(check.out, testing::ContainsRegex("pack [0-9a-f]{64} is neither here nor in"));
    EXPECT_THAT(check.out, testing::HasSubstr(": damaged"));
  };
  fs::remove(FilesIn("store/packs").at(0));
  expect_one_is_nowhere();
  Do({"sync", "vault"});
  EXPECT_TRUE(Succeeded(Try({"check", "small", "--repair"})));

  Do({"put", "small", "unsent"}, "text");
  for (const std::string& pack : FilesIn("small/packs")) fs::remove(pack);
  expect_one_is_nowhere();
}

TEST_F(PartialTest, FillsEveryStoreBeforeItLetsGo) {
  Do({"store", "add", "small", "stick"});
  Do({"put", "small", "mine"}, other_ + "more");
  Do({"config", "small", "read_cache_max_bytes", "0"});
  Do({"sync", "small"});
  EXPECT_EQ(BytesIn("small/packs"), 0);
  Unplug();
  EXPECT_TRUE(SameBytes(Do({"get", "small", "mine"}), other_ + "more"));

  Plug();
  Do({"store", "add", "vault", "stick"});
  Do({"sync", "vault"});
  EXPECT_TRUE(Succeeded(Try({"store", "remove", "small", "store"})));
}

TEST_F(PartialTest, AStoreGoesOnlyIfAnotherListsEverythingNow) {
  for (const char* device : {"vault", "small"}) Do({"store", "add", device, "stick"});
  Do({"sync", "vault"});
  MountDevice("small");
  Do({"sync", "small"});
  TakeAway("stick/packs");
  EXPECT_TRUE(Exited(Try({"store", "remove", "small", "store"}), 1, "only copy"));
}

TEST_F(PartialTest, WhatIsBeingWrittenUnderAPinStays) {
  Do({"pin", "small", "work"});
  MountDevice("small");
  EXPECT_TRUE(Patiently(R"sh(
    large() { find "$1/packs" -size +15M | wc -l; }
    exec 3>small.mount/work/new; head -c 100M /dev/urandom >&3
    soon eval '(($(large store) >= 3))'
    "$CIPHERFS" put vault nudge </dev/null; "$CIPHERFS" sync vault; soon test -e small.mount/nudge
    (($(large small) >= $(large store)))
  )sh"));
}

TEST_F(PartialTest, ChangesBetweenFullAndPartial) {
  EXPECT_TRUE(Exited(Try({"evict", "vault", "other"}), 1, "keeps everything"));
  Do({"config", "small", "device_mode", "Full"});
  EXPECT_GT(StatusOf("small").at("missing_units"), 0);
  Do({"config", "vault", "device_mode", "partial"});
  Do({"config", "vault", "read_cache_max_bytes", "1M"});
  Sync({"small", "vault"});
  EXPECT_EQ(BytesIn("small/packs"), BytesIn("store/packs"));
  EXPECT_LE(BytesIn("vault/packs") + BytesIn("vault/cache"), kMiB);
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "work/film"}), film_));
}

TEST_F(PartialTest, ADamagedCacheIsFetchedAgain) {
  Do({"get", "small", "other"});
  for (const std::string& run : FilesIn("small/cache")) FlipAByte(run);
  EXPECT_TRUE(SameBytes(Do({"get", "small", "other"}), other_));
  for (const std::string& run : FilesIn("small/cache")) fs::resize_file(run, 10);
  EXPECT_TRUE(SameBytes(Do({"get", "small", "other"}), other_));
}

TEST_F(PartialTest, OfflineItBrowsesOverwritesAndFailsOnlyTheReadsOfWhatIsAbsent) {
  MountDevice("vault");
  // The patches give the map pages of its own.
  ASSERT_TRUE(Patiently(
      R"(for at in {1..9}00; do dd if=/dev/urandom of=vault.mount/work/film bs=4k seek=$at count=1 conv=notrunc status=none; done; cp vault.mount/work/film expected)"));
  Sync({"vault", "small"});
  Do({"pin", "small", "other"});
  MountDevice("small");
  Unplug();
  EXPECT_TRUE(Patiently(R"(
    cd small.mount; here() { getfattr --only-values -n user.cipherfs.local "$1"; }
    attributes=$(getfattr -d other)
    [[ $(here other) == 1 && $(here work/film) == 0 && -z $attributes ]]
    ls -lR >/dev/null; df . >/dev/null; cmp other ../vault.mount/other
    [[ $(cat work/film 2>&1 >/dev/null) == *'Input/output error' ]]
    head -c 64k /dev/urandom >../patch
    for file in work/film ../expected; do dd if=../patch of=$file bs=4k seek=1000 conv=notrunc,fsync status=none; done
    echo new >work/note; cp work/film copy; sync .
    mv ../away ../store; cmp work/film ../expected; cmp copy ../expected
    soon holds ../vault.mount/work/note new
  )"));
}

TEST_F(PartialTest, WritesMoreThanItsDiskHolds) {
  const std::string disk = Scratch("disk");
  fs::create_directory(disk);
  if (mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=160M") != 0)
    SKIP_OR_FAIL("it takes root to make a small disk");
  EXPECT_TRUE(Patiently(R"(
    cp -a small disk/small; head -c 300M /dev/urandom >huge
    "$CIPHERFS" put disk/small by-put huge; "$CIPHERFS" sync disk/small >/dev/null
  )"));
  vault_ = Scratch("disk/small");
  Mount();
  EXPECT_TRUE(Patiently(
      R"(tr a b <huge | dd of=mount/by-mount bs=1M conv=fsync status=none; cmp huge mount/by-put)"));
  Do({"unmount", mount_point_, "--sync"});
  EXPECT_TRUE(Patiently(R"("$CIPHERFS" get disk/small by-mount | cmp - <(tr a b <huge))"));
  EXPECT_EQ(umount2(disk.c_str(), MNT_DETACH), 0);
}

}  // namespace
}  // namespace cipherfs
