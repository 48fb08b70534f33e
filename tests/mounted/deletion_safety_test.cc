// No device deletes a pack while a kept version needs it and it has no other verified copy.

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <filesystem>

#include "tests/mounted/bucket_fixture.h"
#include "tests/support/fakes.h"
#include "tests/support/skip.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

// The only writer, "vault", has published "file", which is one pack.
class DeletionSafetyTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "file"}, content_);
    Sync({"vault"});
    version_ = Each("version_id", {"history", "vault", "file"}).at(0);
  }

  void CopyDirectory(const std::string& from, const std::string& to) const {
    ASSERT_TRUE(Succeeded(Shell("rm -rf " + to + "; cp -a " + from + " " + to)));
  }
  void DisconnectStore() const { fs::rename(Scratch("store"), Scratch("disconnected")); }
  void ConnectStore() const { fs::rename(Scratch("disconnected"), Scratch("store")); }
  void MakePartial(const std::string& cache_size) const {
    Do({"config", "vault", "device_mode", "partial"});
    Do({"config", "vault", "read_cache_max_bytes", cache_size});
    Sync({"vault"});
  }
  // Makes "copy" share the content of "file".
  Outcome ShareContent(const std::string& device) const {
    return Try({"restore", device, "file", "--version", version_, "--to", "copy"});
  }
  void RetireContent(const std::string& device) const {
    Do({"put", device, "file"}, "replacement");
    Do({"retire", device, "--keep-last", "1"});
  }
  std::string FindLargePack(const std::string& directory) const {
    for (const std::string& path : FilesIn(directory + "/packs")) {
      if (fs::file_size(path) > 4 * kMiB) return path;
    }
    throw std::runtime_error(directory + " has no large pack");
  }
  // On a new device, which reads from the store alone.
  void ExpectRecoverable(const std::string& path, const std::string& admin = "vault") const {
    AddDevice("new", "reader", admin);
    EXPECT_TRUE(SameBytes(Do({"get", "new", path}), content_));
  }
  void ExpectAtRisk(const std::string& device, std::string_view problem) const {
    EXPECT_EQ(StatusOf(device).at("safe_to_remove"), false);
    const Outcome check = Try({"check", device});
    EXPECT_TRUE(Exited(check, 3));
    EXPECT_THAT(check.out, testing::HasSubstr(problem));
  }

  const std::string content_ = SeededRandom(1).Bytes(5 * kMiB);
  std::string version_;
};

TEST_F(DeletionSafetyTest, SingleWriterFreesSpaceAtOnceAlsoAfterRestore) {
  CopyDirectory("vault", "restored");
  RetireContent("restored");
  EXPECT_GT(Query({"gc", "restored"}).at("freed_bytes"), 5 * kMiB);
  EXPECT_LT(BytesIn("store/packs") + BytesIn("restored/packs"), kMiB);
}

TEST_F(DeletionSafetyTest, SinglePartialWriterFreesSpaceAtOnce) {
  MakePartial("1G");
  RetireContent("vault");
  Do({"gc", "vault"});
  EXPECT_LT(BytesIn("store/packs") + BytesIn("vault/packs") + BytesIn("vault/cache"), kMiB);
}

TEST_F(DeletionSafetyTest, RestoredBackupDropsNothingBeforeSync) {
  CopyDirectory("vault", "backup");
  ASSERT_TRUE(Succeeded(ShareContent("vault")));
  Sync({"vault"});
  CopyDirectory("backup", "vault");
  DisconnectStore();
  RetireContent("vault");
  EXPECT_TRUE(Exited(Try({"gc", "vault"}), 5));
  EXPECT_GT(BytesIn("vault/packs"), 5 * kMiB);
  ConnectStore();
  Sync({"vault"});
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "copy"}), content_));
  ExpectRecoverable("copy");
}

// Such a backup drops at once, and its Drop reaches the store later.
TEST_F(DeletionSafetyTest, DropFromBackupWithoutStoreIsUndoneFromStore) {
  MakeVault(Scratch("solo"));
  Do({"put", "solo", "file"}, content_);
  version_ = Each("version_id", {"history", "solo", "file"}).at(0);
  CopyDirectory("solo", "backup");
  fs::remove_all(Scratch("store"));
  Do({"store", "add", "solo", "store"});
  ASSERT_TRUE(Succeeded(ShareContent("solo")));
  Sync({"solo"});

  RetireContent("backup");
  Do({"gc", "backup"});
  ASSERT_LT(BytesIn("backup/packs"), kMiB);
  Do({"store", "add", "backup", "store"});
  Sync({"backup"});
  EXPECT_TRUE(SameBytes(Do({"get", "backup", "copy"}), content_));
  ExpectRecoverable("copy", "backup");
}

TEST_F(DeletionSafetyTest, CollectionWaitsForPartialClone) {
  MakePartial("0");
  CopyDirectory("vault", "clone");
  Sync({"clone"});
  DisconnectStore();
  ASSERT_TRUE(Succeeded(ShareContent("clone")));
  ConnectStore();
  RetireContent("vault");
  EXPECT_THAT(Do({"gc", "vault"}), testing::HasSubstr("--forget-copies"));
  Sync({"clone", "vault", "clone"});
  EXPECT_EQ(StatusOf("vault").at("awaited_devices"), Json::array());
  ExpectRecoverable("copy");
}

TEST_F(DeletionSafetyTest, CloneWaitsForPartialOriginalUntilItIsForgotten) {
  MakePartial("0");
  CopyDirectory("vault", "clone");
  RetireContent("clone");
  EXPECT_EQ(Query({"gc", "clone"}).at("freed_bytes"), 0);
  EXPECT_GT(BytesIn("store/packs"), 5 * kMiB);
  Do({"gc", "clone", "--forget-copies"});
  EXPECT_LT(BytesIn("store/packs"), kMiB);
}

TEST_F(DeletionSafetyTest, UnsyncedCloneAddsNoReferenceToAbsentContent) {
  MakePartial("0");
  CopyDirectory("vault", "clone");
  DisconnectStore();
  EXPECT_TRUE(Exited(ShareContent("clone"), 5, "run 'cipherfs sync'"));
  MountDevice("clone");
  EXPECT_TRUE(Succeeded(Shell(R"(
    cd clone.mount
    if cp file copy || mv file renamed; then exit 1; fi
    echo text >new; mv new moved; echo text >file
  )")));
}

TEST_F(DeletionSafetyTest, PackWhoseRecordsAreLateOutlivesAnswerOfClone) {
  AddDevice("second");
  CopyDirectory("second", "clone");
  ASSERT_TRUE(Succeeded(Shell("mkdir earlier; cp -r store/{segments,heads} earlier")));
  const std::string late = SeededRandom(2).Bytes(5 * kMiB);
  Do({"put", "second", "late"}, late);
  Sync({"second"});
  fs::remove_all(Scratch("second"));
  ASSERT_TRUE(Succeeded(Shell("mkdir later; mv store/{segments,heads} later; mv earlier/* store")));
  Do({"gc", "vault", "--thorough"});
  Sync({"clone", "vault", "clone"});
  ASSERT_TRUE(Succeeded(Shell("cp -r later/* store")));
  Sync({"vault"});
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "late"}), late));
}

TEST_F(DeletionSafetyTest, ReaderKeepsDroppedPackUntilItHoldsReplacement) {
  ASSERT_TRUE(Succeeded(
      Shell("mkdir in; head -c 1M /dev/urandom >in/file; head -c 1M /dev/urandom >in/kept")));
  Do({"put", "vault", "", "in"});
  AddDevice("reader", "reader");
  RetireContent("vault");
  Do({"gc", "vault"});
  Do({"sync", "reader", "--index-only"});
  DisconnectStore();
  EXPECT_TRUE(SameBytes(Do({"get", "reader", "kept"}), ReadWholeFile(Scratch("in/kept"))));
  ConnectStore();
  Sync({"reader"});
  EXPECT_EQ(BytesIn("reader/packs"), BytesIn("store/packs"));
}

TEST_F(DeletionSafetyTest, ReaderWithOnlyCopyIsNotSafeToRemove) {
  AddDevice("reader", "reader");
  fs::remove(FindLargePack("store"));
  Sync({"reader"});
  ExpectAtRisk("reader", "is on this device only");
  Sync({"vault", "reader"});
  EXPECT_EQ(StatusOf("reader").at("safe_to_remove"), true);
}

TEST_F(DeletionSafetyTest, ContentThatIsNowhereIsReportedWithoutStore) {
  MakePartial("0");
  fs::remove(FindLargePack("store"));
  Try({"sync", "vault"});
  DisconnectStore();
  ExpectAtRisk("vault", "file: damaged");
}

TEST_F(DeletionSafetyTest, ReaderWithOnlyCopyOfSegmentIsNotSafeToRemove) {
  AddDevice("reader", "reader");
  for (const std::string& segment : FilesIn("store/segments")) fs::remove(segment);
  Sync({"reader"});
  ExpectAtRisk("reader", "no store has all the segments");
  Sync({"vault", "reader"});
  EXPECT_EQ(StatusOf("reader").at("safe_to_remove"), true);
}

TEST_F(DeletionSafetyTest, CorruptionFoundByReadIsReportedUntilStoreIsRepaired) {
  AddPartialDevice("partial");
  FlipAByte(FindLargePack("store"));
  ASSERT_NE(Try({"get", "partial", "file"}).code, 0);
  ExpectAtRisk("partial", "file: damaged");
  Sync({"partial"});
  ExpectAtRisk("partial", "file: damaged");

  Do({"check", "vault", "--read-data", "--repair"});
  Sync({"partial"});
  EXPECT_EQ(StatusOf("partial").at("safe_to_remove"), true);
  EXPECT_TRUE(SameBytes(Do({"get", "partial", "file"}), content_));
}

TEST_F(DeletionSafetyTest, AbsenceFoundByReadIsReported) {
  MakePartial("0");
  fs::remove(FindLargePack("store"));
  ASSERT_NE(Try({"get", "vault", "file"}).code, 0);
  ExpectAtRisk("vault", "file: damaged");
}

TEST_F(DeletionSafetyTest, BackupRestoredInPlaceAddsNoReferenceToCollectedContent) {
  MakePartial("0");
  CopyDirectory("vault", "backup");
  RetireContent("vault");
  Do({"gc", "vault"});
  ASSERT_TRUE(Succeeded(Shell("rsync -a --delete backup/ vault/")));
  DisconnectStore();
  EXPECT_TRUE(Exited(ShareContent("vault"), 5));
}

TEST_F(DeletionSafetyTest, CheckReportsVersionWhoseLargePackIsDropped) {
  CopyDirectory("vault", "clone");
  ASSERT_TRUE(Succeeded(ShareContent("clone")));
  RetireContent("vault");
  Do({"gc", "vault"});
  fs::remove(FindLargePack("clone"));
  Try({"sync", "clone"});
  EXPECT_THAT(Try({"check", "clone"}).out, testing::HasSubstr("copy: damaged"));
  ExpectAtRisk("clone", "copy: damaged");
}

TEST_F(DeletionSafetyTest, StoreAddRewritesCorruptVaultObject) {
  FlipAByte(Scratch("store/vault"));
  EXPECT_THAT(Try({"sync", "vault"}).err, testing::HasSubstr("'vault' in the store"));
  Do({"store", "add", "vault", "store"});
  ExpectRecoverable("file");
}

// The store is a file system with space for one large pack.
class SmallStoreTest : public DeletionSafetyTest {
 protected:
  void SetUp() override {
    DeletionSafetyTest::SetUp();
    fs::rename(Scratch("store"), Scratch("original"));
    fs::create_directory(Scratch("store"));
    if (mount("tmpfs", Scratch("store").c_str(), "tmpfs", 0, "size=8m") != 0)
      SKIP_OR_FAIL("only root can mount a tmpfs");
    ASSERT_TRUE(Succeeded(Shell("cp -a original/. store")));
  }
  void TearDown() override {
    umount2(Scratch("store").c_str(), MNT_DETACH);
    DeletionSafetyTest::TearDown();
  }
};

TEST_F(SmallStoreTest, CollectionFreesSpaceForUnpublishedContent) {
  const std::string newer = SeededRandom(2).Bytes(5 * kMiB);
  Do({"put", "vault", "file"}, newer);
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5));
  Do({"retire", "vault", "--keep-last", "1"});
  const uint64_t segment_bytes = BytesIn("store/segments");
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5));
  EXPECT_EQ(BytesIn("store/segments"), segment_bytes);
  Do({"gc", "vault"});
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), true);
  AddDevice("new", "reader");
  EXPECT_TRUE(SameBytes(Do({"get", "new", "file"}), newer));
}

TEST_F(SmallStoreTest, CorruptPackThatCouldNotBeReplacedIsSentByLaterSync) {
  // Replacing an object takes as much space again.
  FlipAByte(FindLargePack("store"));
  ASSERT_NE(Try({"check", "vault", "--read-data", "--repair"}).code, 0);
  Try({"sync", "vault"});
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), false);

  ASSERT_EQ(mount(nullptr, Scratch("store").c_str(), nullptr, MS_REMOUNT, "size=16m"), 0);
  Sync({"vault"});
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), true);
  ExpectRecoverable("file");
}

TEST_F(DeletionSafetyTest, CacheRefillsEmptiedStore) {
  MakePartial("1G");
  ASSERT_EQ(BytesIn("vault/packs"), 0);
  fs::remove_all(Scratch("store"));
  Do({"store", "add", "vault", "store"});
  Sync({"vault"});
  ExpectRecoverable("file");
}

// The cache has the last intact copy of the pack.
class CorruptStoreCopyTest : public DeletionSafetyTest {
 protected:
  void SetUp() override {
    DeletionSafetyTest::SetUp();
    MakePartial("8M");
    FlipAByte(FindLargePack("store"));
  }
};

TEST_F(CorruptStoreCopyTest, CheckRepairsStoreFromCache) {
  EXPECT_THAT(Do({"check", "vault", "--read-data", "--repair"}),
              testing::HasSubstr("sent it again"));
  ExpectRecoverable("file");
}

TEST_F(CorruptStoreCopyTest, EvictRepairsStoreFirst) {
  Do({"evict", "vault", "file"});
  EXPECT_EQ(BytesIn("vault/packs") + BytesIn("vault/cache"), 0);
  ExpectRecoverable("file");
}

TEST_F(CorruptStoreCopyTest, LowerCacheLimitRepairsStoreFirst) {
  Do({"config", "vault", "read_cache_max_bytes", "0"});
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "file"}), content_));
  Sync({"vault"});
  EXPECT_EQ(BytesIn("vault/packs") + BytesIn("vault/cache"), 0);
  ExpectRecoverable("file");
}

TEST_F(CorruptStoreCopyTest, NewerContentInCacheRepairsStoreFirst) {
  Do({"put", "vault", "newer"}, SeededRandom(2).Bytes(5 * kMiB));
  Sync({"vault"});
  EXPECT_LE(BytesIn("vault/packs") + BytesIn("vault/cache"), 8 * kMiB);
  ExpectRecoverable("file");
}

class ArchivedObjectTest : public BucketFixture {
 protected:
  // As after a lifecycle rule has moved every pack to Glacier.
  void ArchivePacks() {
    proxy_->EditAnswer(
        [](HttpMessage& reply) {
          reply.body = absl::StrReplaceAll(reply.body, {{">STANDARD<", ">GLACIER<"}});
        },
        FaultProxy::kAlways, "GET .*prefix=.*packs");
    proxy_->Answer(HttpMessage::Response(403, "<Error><Code>InvalidObjectState</Code></Error>"),
                   FaultProxy::kAlways, "GET [^?]*/packs/");
  }
};

TEST_F(ArchivedObjectTest, IsNotCopyAndIsNotSentAgain) {
  const std::string content = SeededRandom(1).Bytes(5 * kMiB);
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  Do({"put", "vault", "file"}, content);
  Sync({"vault"});
  ArchivePacks();
  proxy_->ResetTraffic();
  Do({"config", "vault", "device_mode", "partial"});
  Do({"config", "vault", "read_cache_max_bytes", "0"});
  Sync({"vault"});
  EXPECT_EQ(proxy_->traffic().Count("PUT .*/packs/"), 0);
  EXPECT_TRUE(SameBytes(Do({"get", "vault", "file"}), content));
  EXPECT_EQ(StatusOf("vault").at("safe_to_remove"), false);
  EXPECT_TRUE(Exited(Try({"check", "vault"}), 3));

  Do({"member", "approve", "vault", AskToJoinQuickly("second"), "--yes"});
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 1, "is archived"));
}

}  // namespace
}  // namespace cipherfs
