// What format 1 stored must open, whole, in every later build. The files in 1/ never change.

#include "tests/mounted/devices_fixture.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// make-fixture tells how the devices came to be: a Full admin that was killed, a Partial writer,
// and one that has asked to join.
class Format1Test : public DevicesFixture {
 protected:
  static constexpr const char* kStoreThen = "/media/store";

  void SetUp() override {
    DevicesFixture::SetUp();
    ASSERT_TRUE(Succeeded(Shell("tar --no-same-owner -xf '" CIPHERFS_FORMATS "/1/vaults.tar.xz'")));
  }

  void ForgetStore(const std::string& device) const {
    EXPECT_THAT(Each("url", {"store", "list", device}), ElementsAre(kStoreThen));
    Do({"store", "remove", device, kStoreThen, "--force"});
  }
  void FindStore(const std::string& device) const {
    ForgetStore(device);
    Do({"store", "add", device, "store"});
  }
  void ExpectWhole(const std::string& device) {
    MountDevice(device);
    const Outcome shown = Shell("'" CIPHERFS_FORMATS "/describe' \"$MOUNT\"");
    EXPECT_TRUE(Succeeded(shown));
    EXPECT_EQ(shown.out, ReadWholeFile(CIPHERFS_FORMATS "/1/expected.txt"));
    Unmount();
    EXPECT_THAT(Query({"check", device, "--read-data"}).at("entries"), IsEmpty());
  }
  void ExpectTheJournalsFiles(const std::string& device) const {
    EXPECT_EQ(Do({"get", device, "journal/closed"}), "closed\n");
    EXPECT_EQ(Do({"get", device, "journal/open"}), "one\ntwo\n");
  }
};

TEST_F(Format1Test, ADeviceOpensAlone) {
  ASSERT_THAT(FilesIn("laptop/journal"), testing::Not(IsEmpty()));
  ForgetStore("laptop");
  ExpectWhole("laptop");
  ExpectTheJournalsFiles("laptop");

  const Json status = StatusOf("laptop");
  EXPECT_EQ(status.at("role"), "admin");
  EXPECT_EQ(status.at("devices"), 2);
  EXPECT_EQ(status.at("retention"),
            "scratch --keep-last 2 --keep-within 30d --keep-daily 7 --deleted");
  EXPECT_THAT(status.at("awaited_devices"), ElementsAre("desktop"));
  EXPECT_THAT(Each("name", {"member", "list", "laptop"}),
              UnorderedElementsAre("laptop", "desktop", "stolen", "spare"));
  const Json settings = Query({"config", "laptop"});
  EXPECT_EQ(settings.at("transient_names"), "4913,*.tmp");
  EXPECT_EQ(settings.at("bandwidth_limit"), "104857600");
}

TEST_F(Format1Test, ADeviceOpensWithoutItsIndex) {
  ASSERT_GT(std::filesystem::remove_all(Scratch("laptop/index")), 1);
  ForgetStore("laptop");
  ExpectWhole("laptop");
  ExpectTheJournalsFiles("laptop");
}

TEST_F(Format1Test, TheStoreAndTheRecoveryKeyAreEnough) {
  Do({"join", "new", "--recovery-key-file", "recovery-key", "--store", "store"});
  Do({"sync", "new"});
  ExpectWhole("new");
}

TEST_F(Format1Test, TheRecoveryKeyResetsThePassword) {
  Do({"passwd", "laptop", "--recovery-key-file", "recovery-key", "--new-password-file",
      MakeFile("other", "other")});
  MakeFile("password", "other");
  ExpectTheJournalsFiles("laptop");
}

TEST_F(Format1Test, APartialDeviceKeepsItsPinsAndCache) {
  ForgetStore("desktop");
  EXPECT_THAT(StatusOf("desktop").at("pins"), ElementsAre("rivals"));
  EXPECT_EQ(Do({"get", "desktop", "rivals/merged/laptop"}), "laptop\n");
  const Words cached = {"get", "desktop", "content/4194304-bytes", "--range", "1M:8"};
  EXPECT_EQ(Do(cached), "4325376\n");
  EXPECT_TRUE(Exited(Try({"get", "desktop", "content/4194304-bytes"}), 5));
  Do({"store", "add", "desktop", "store"});
  ExpectWhole("desktop");
}

TEST_F(Format1Test, TheDevicesGoOnSyncingCollectingAndJoining) {
  for (const char* device : {"laptop", "desktop", "tablet"}) FindStore(device);
  Do({"put", "desktop", "journal/later"}, "later");
  Sync({"laptop", "desktop", "laptop"});
  EXPECT_THAT(StatusOf("laptop").at("awaited_devices"), IsEmpty());
  EXPECT_EQ(Do({"get", "laptop", "journal/later"}), "later");
  Do({"gc", "laptop", "--thorough"});
  Sync({"laptop", "desktop", "laptop"});

  Do({"member", "approve", "laptop", "request.txt", "--role", "reader", "--yes"});
  Do({"sync", "tablet"});
  ExpectWhole("tablet");
  ExpectTheJournalsFiles("tablet");
  Do({"join", "invited", "--invite", "invitation.txt", "--store", "store"});
}

}  // namespace
}  // namespace cipherfs
