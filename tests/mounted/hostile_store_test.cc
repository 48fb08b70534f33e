// Whatever a store holds or lacks, nothing false is accepted and nothing is deleted.

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

// Both devices have "old". Only the first and the store have "new".
class HostileStoreTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "old"}, "old text");
    AddDevice("second");
    fs::copy(Scratch("store"), Scratch("earlier"), fs::copy_options::recursive);
    Do({"put", "vault", "new"}, new_);
    Do({"sync", "vault"});
  }

  std::vector<fs::path> NewObjects(const std::string& directory) const {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(Scratch("store/" + directory))) {
      const fs::path earlier = Scratch("earlier") / fs::relative(entry, Scratch("store"));
      if (entry.is_regular_file() && !fs::exists(earlier)) paths.push_back(entry);
    }
    EXPECT_FALSE(paths.empty());
    return paths;
  }
  void ExpectSecondIsWhole(const Words& keys) const {
    EXPECT_EQ(Keys("second"), keys);
    EXPECT_EQ(Do({"get", "second", "old"}), "old text");
    EXPECT_TRUE(Succeeded(Try({"check", "second", "--read-data"})));
  }
  void ExpectSecondCatchesUp() const {
    Do({"sync", "vault"});
    Do({"sync", "second"});
    EXPECT_TRUE(SameBytes(Do({"get", "second", "new"}), new_));
  }

  const std::string new_ = SeededRandom(1).Bytes(100 * kKiB);
};

enum class Harm : uint8_t { kChanged, kCutShort, kEmptied, kRemoved, kOversized, kDirectory };

class HarmedObjectTest : public HostileStoreTest,
                         public testing::WithParamInterface<std::tuple<const char*, Harm>> {
 protected:
  static void Apply(Harm harm, const fs::path& object) {
    std::string bytes = ReadWholeFile(object);
    fs::remove(object);
    if (harm == Harm::kRemoved) return;
    if (harm == Harm::kDirectory) {
      fs::create_directory(object);
      return;
    }
    if (harm == Harm::kChanged) bytes[bytes.size() / 2] ^= 1;
    WriteWholeFile(object, bytes);
    if (harm == Harm::kCutShort) fs::resize_file(object, bytes.size() / 2);
    if (harm == Harm::kEmptied) fs::resize_file(object, 0);
    if (harm == Harm::kOversized) fs::resize_file(object, 64 * kGiB);
  }
};

INSTANTIATE_TEST_SUITE_P(, HarmedObjectTest,
                         testing::Combine(testing::Values("segments", "packs"),
                                          testing::Values(Harm::kChanged, Harm::kCutShort,
                                                          Harm::kEmptied, Harm::kRemoved,
                                                          Harm::kOversized, Harm::kDirectory)));

TEST_P(HarmedObjectTest, IsNotAcceptedAndFailsTheSync) {
  const auto [directory, harm] = GetParam();
  for (const fs::path& object : NewObjects(directory)) Apply(harm, object);

  EXPECT_TRUE(Exited(Try({"sync", "second"}), 1, "not everything could be fetched"));
  const Outcome got = Try({"get", "second", "new"});
  // A range read verifies the bytes that it asked for, and never meets what was appended.
  const bool is_readable = directory == std::string("packs") && harm == Harm::kOversized;
  EXPECT_EQ(got.code == 0, is_readable);
  EXPECT_TRUE(SameBytes(got.out, is_readable ? new_ : ""));
  if (directory == std::string("packs")) {
    EXPECT_EQ(Do({"get", "second", "old"}), "old text");
    const Outcome check = Try({"check", "second", "--read-data"});
    EXPECT_TRUE(Exited(check, 3));
    EXPECT_THAT(check.out, testing::HasSubstr("is neither here nor in a store"));
  } else {
    ExpectSecondIsWhole({"old"});
  }
  if (harm == Harm::kChanged) Do({"sync", "vault", "--resend"});
  if (harm != Harm::kDirectory) ExpectSecondCatchesUp();
}

TEST_F(HostileStoreTest, AnEarlierStateTakesNothingAwayAndIsBroughtUpToDate) {
  Do({"sync", "second"});
  fs::remove_all(Scratch("store"));
  fs::rename(Scratch("earlier"), Scratch("store"));
  EXPECT_GT(Query({"sync", "second"}).at("sent_bytes"), new_.size());
  ExpectSecondIsWhole({"new", "old"});
}

TEST_F(HostileStoreTest, AMountNoticesAnEarlierStateByItself) {
  Mount();
  Do({"sync", "vault"});
  const fs::path pack = NewObjects("packs").at(0);
  TakeAway("store");
  fs::rename(Scratch("earlier"), Scratch("store"));
  EXPECT_TRUE(Eventually([&] { return fs::exists(pack); }));
}

TEST_F(HostileStoreTest, ASyncFailsWhileAWritersGrantIsAbsent) {
  Do({"join", "third", "--recovery-key-file", MakeFile("key", recovery_key_), "--store", "store"});
  Do({"sync", "third"});
  Do({"put", "third", "late"}, "text");
  Do({"sync", "third"});
  for (const fs::path& object : NewObjects("members")) fs::remove(object);
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 1, "not everything could be fetched"));
}

TEST_F(HostileStoreTest, AnotherVaultsObjectsArePassedOver) {
  Do({"init", "stranger", "--store", "strange"});
  Do({"put", "stranger", "planted"}, "text");
  Do({"sync", "stranger"});
  fs::copy(Scratch("strange"), Scratch("store"),
           fs::copy_options::recursive | fs::copy_options::skip_existing);
  Do({"sync", "second"});
  ExpectSecondIsWhole({"new", "old"});
  EXPECT_THAT(Each("name", {"member", "list", "second"}), ElementsAre("device", "second"));

  fs::remove_all(Scratch("store"));
  fs::rename(Scratch("strange"), Scratch("store"));
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 5, "another vault"));
  EXPECT_TRUE(Exited(Try({"store", "add", "second", "store"}), 5, "another vault"));
}

TEST_F(HostileStoreTest, AnUnpluggedOrEmptiedStoreIsAnErrorAndTheMountGoesOn) {
  Mount();
  TakeAway("store");
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 5, "missing"));
  fs::create_directory(Scratch("store"));
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 5));
  ExpectSecondIsWhole({"old"});

  WriteWholeFile(InMount("offline"), "text");
  EXPECT_TRUE(Exited(Try({"unmount", mount_point_, "--sync"}), 5, "stays mounted"));
  EXPECT_EQ(ReadWholeFile(InMount("offline")), "text");
  EXPECT_EQ(Query({"status", "vault"}).at("store_problems").size(), 1);
  EXPECT_TRUE(fs::is_empty(Scratch("store")));

  Do({"store", "add", "vault", "store"});
  ExpectSecondCatchesUp();
  ExpectSecondIsWhole({"new", "offline", "old"});
}

TEST_F(HostileStoreTest, ADeviceIsNotSafeToRemoveOnceItsStoreIsSeenEmptied) {
  fs::remove_all(Scratch("store"));
  fs::create_directory(Scratch("store"));
  fs::copy(Scratch("earlier/CIPHERFS-STORE"), Scratch("store"));
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5, "holds no vault"));
  EXPECT_EQ(Query({"status", "vault"}).at("safe_to_remove"), false);
}

}  // namespace
}  // namespace cipherfs
