// Revoking, also against devices that go on using the store's credentials.

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"
#include "vault/content/map_page.h"
#include "vault/engine.h"
#include "vault/log/segment.h"
#include "vault/members/membership.h"
#include "vault/paths/key.h"
#include "vault/sync/head.h"
#include "vault/sync/store_layout.h"
#include "vault/tree/nodes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class RevocationTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    Do({"put", "vault", "old"}, "text");
    AddDevice("phone");
    AddDevice("desk");
    Do({"put", "phone", "honest"}, "text");
    Sync({"phone", "vault", "desk"});
  }

  // Gives a device a copy of the store, in which it learns nothing more.
  void Isolate(const std::string& device) const {
    fs::copy(Scratch("store"), Scratch(device + ".store"), fs::copy_options::recursive);
    Do({"store", "add", device, device + ".store"});
    Do({"store", "remove", device, "store"});
  }
  void Pour(const std::string& from, const std::string& into = "store") const {
    fs::copy(Scratch(from), Scratch(into),
             fs::copy_options::recursive | fs::copy_options::skip_existing);
  }
  void Revoke(const std::string& device, const std::string& on = "vault") const {
    Do({"member", "revoke", on, device});
  }
  Words Remaining(const std::string& device) const {
    Words names;
    for (const Json page = Query({"member", "list", device});
         const Json& member : page.at("entries")) {
      if (member.at("revoked") == false) names.push_back(member.at("name"));
    }
    return names;
  }
  Words KeysAfterRecovery() const {
    Do({"join", "new", "--recovery-key-file", MakeFile("key", recovery_key_), "--store", "store"});
    Do({"sync", "new"});
    return Keys("new");
  }
  std::unique_ptr<UnlockedVault> Unlock(const std::string& device) const {
    return UnlockedVault::Unlock(Scratch(device), Password::Parse(kPassword).value()).value();
  }
};

TEST_F(RevocationTest, TheDeviceKeepsWhatItHadAndCanDoNothingMore) {
  Do({"put", "phone", "unsent"}, "mine");
  Revoke("phone");
  EXPECT_TRUE(Exited(Try({"sync", "phone"}), 6, "has been revoked"));
  EXPECT_TRUE(Exited(Try({"put", "phone", "more"}, "x"), 6, "has been revoked"));
  EXPECT_EQ(Do({"get", "phone", "unsent"}), "mine");
  EXPECT_EQ(StatusOf("phone").at("revoked"), true);
  Sync({"desk"});
  EXPECT_THAT(Remaining("desk"), ElementsAre("desk", "device"));
  EXPECT_THAT(KeysAfterRecovery(), ElementsAre("honest", "old"));
  AddDevice("phone2");
  EXPECT_EQ(Do({"get", "phone2", "honest"}), "text");
}

TEST_F(RevocationTest, AMountThatLearnsOfItsRevocationStillSavesItsOpenFile) {
  MountDevice("phone");
  EXPECT_TRUE(Patiently(R"(
    exec 3>phone.mount/open; echo saved >&3; sync phone.mount/open
    "$CIPHERFS" member revoke vault phone 3>&-
    soon eval '! mkdir phone.mount/$RANDOM$RANDOM 2>/dev/null'
  )"));
  Unmount();
  EXPECT_EQ(Do({"get", "phone", "open"}), "saved\n");
  EXPECT_TRUE(Succeeded(Try({"check", "phone"})));
}

TEST_F(RevocationTest, ItCannotReadWhatIsWrittenAfterwards) {
  Revoke("phone");
  const std::vector<std::string> before = FilesIn("store/segments");
  Do({"put", "vault", "secret"}, "text");
  Sync({"vault", "desk"});
  Do({"put", "desk", "secret too"}, "text");
  Sync({"desk"});
  Try({"sync", "phone"});
  const auto membership = Unlock("phone")->membership();
  int newer = 0;
  for (const std::string& segment : FilesIn("store/segments")) {
    const bool is_old = std::ranges::contains(before, segment);
    newer += is_old ? 0 : 1;
    EXPECT_EQ(OpenSegment(ReadWholeFile(segment), *membership).ok(), is_old);
  }
  EXPECT_EQ(newer, 2);
}

TEST_F(RevocationTest, NothingThatItPutsInTheStoreAfterwardsIsAccepted) {
  AddDevice("boss", "admin");
  Isolate("boss");
  Revoke("boss");
  Sync({"desk"});
  Do({"put", "boss", "planted"}, "text");
  AddDevice("puppet", "admin", "boss");
  Do({"put", "puppet", "planted too"}, "text");
  Revoke("desk", "boss");
  Sync({"puppet", "boss"});
  Do({"purge", "boss", "old"});
  Pour("boss.store");

  for (const char* device : {"vault", "desk", "phone"}) {
    Do({"sync", device});
    EXPECT_THAT(Keys(device), ElementsAre("honest", "old"));
    EXPECT_THAT(Remaining(device), ElementsAre("desk", "device", "phone"));
  }
  EXPECT_THAT(KeysAfterRecovery(), ElementsAre("honest", "old"));
}

TEST_F(RevocationTest, WhatAWriterHadTakenStaysEverywhereAndIsListed) {
  Isolate("desk");
  Isolate("phone");
  Revoke("phone");
  Do({"put", "phone", "late"}, "text");
  Do({"sync", "phone"});
  Pour("phone.store", "desk.store");
  Do({"sync", "desk"});
  Do({"put", "phone", "too late"}, "text");
  Do({"sync", "phone"});
  Do({"store", "add", "desk", "store"});
  Do({"sync", "desk"});
  Pour("phone.store");

  Sync({"desk", "vault"});
  for (const char* device : {"vault", "desk"}) {
    EXPECT_THAT(Keys(device), ElementsAre("honest", "late", "old"));
    EXPECT_THAT(StatusOf(device).at("late_keys").get<Words>(), ElementsAre("late"));
  }
  EXPECT_THAT(KeysAfterRecovery(), ElementsAre("honest", "late", "old"));
}

TEST_F(RevocationTest, AMountedReaderGivesUpWhatOnlyItHadTaken) {
  AddDevice("reader", "reader");
  Isolate("reader");
  Isolate("phone");
  Revoke("phone");
  Do({"put", "phone", "dir/late"}, "text");
  Do({"put", "phone", "old"}, "overwritten");
  Do({"sync", "phone"});
  Pour("phone.store", "reader.store");
  MountDevice("reader");
  ASSERT_TRUE(Patiently("cd reader.mount; soon holds dir/late text; soon holds old overwritten"));
  Pour("store", "reader.store");
  EXPECT_TRUE(
      Patiently("cd reader.mount; soon holds old text; soon test ! -e dir; [[ $(ls | xargs) == "
                "'honest old' ]]"));
  Unmount();
  Do({"sync", "reader"});
  EXPECT_EQ(Keys("reader"), Keys("vault"));
  EXPECT_TRUE(Succeeded(Try({"check", "reader"})));
}

TEST_F(RevocationTest, RevocationsMadeApartConverge) {
  AddDevice("left", "admin");
  AddDevice("right", "admin");
  Sync({"left", "vault"});
  Isolate("left");
  Isolate("right");
  Revoke("phone", "left");
  Revoke("desk", "right");
  Revoke("right");
  for (const char* device : {"left", "right"}) Pour(device + std::string(".store"));
  Do({"store", "add", "left", "store"});
  // The second is void, since its author was revoked by one who had not seen it.
  for (const char* device : {"vault", "left", "desk", "vault"}) {
    Do({"put", device, device}, "text");
    Do({"sync", device});
    EXPECT_THAT(Remaining(device), ElementsAre("desk", "device", "left"));
  }
  Sync({"left", "desk"});
  EXPECT_EQ(Keys("left"), Keys("vault"));
  EXPECT_EQ(Do({"get", "desk", "left"}), "text");
}

TEST_F(RevocationTest, RecoveryOpensWhatWasSealedUnderVoidObjects) {
  AddDevice("boss", "admin");
  Isolate("vault");
  Revoke("phone", "boss");
  Sync({"desk"});
  Do({"put", "desk", "under a void epoch"}, "text");
  Revoke("boss");
  Sync({"desk"});
  Pour("vault.store");
  Sync({"desk"});
  Do({"put", "desk", "later"}, "text");
  Sync({"desk"});
  EXPECT_THAT(KeysAfterRecovery(), ElementsAre("honest", "later", "old", "under a void epoch"));
}

TEST_F(RevocationTest, AnAdminIsRevokedOnlyFromAboveOrWithTheRecoveryKey) {
  AddDevice("boss", "admin");
  EXPECT_TRUE(Exited(Try({"member", "revoke", "desk", "phone"}), 6, "is a writer"));
  EXPECT_TRUE(Exited(Try({"member", "revoke", "boss", "device"}), 6, "--recovery-key-file"));
  EXPECT_TRUE(Exited(Try({"member", "revoke", "boss", "boss"}), 2, "cannot revoke itself"));
  EXPECT_TRUE(Exited(Try({"member", "revoke", "boss", "nobody"}), 2, "no device is named"));
  const std::string other = MakeFile("other", MakeVault(Scratch("another")));
  EXPECT_TRUE(
      Exited(Try({"member", "revoke", "boss", "device", "--recovery-key-file", other}), 12));
  Do({"member", "revoke", "boss", "device", "--recovery-key-file", MakeFile("key", recovery_key_)});
  Do({"put", "boss", "more"}, "text");
  Sync({"boss", "desk"});
  EXPECT_THAT(Remaining("desk"), ElementsAre("boss", "desk", "phone"));
  EXPECT_THAT(KeysAfterRecovery(), ElementsAre("honest", "more", "old"));
}

TEST_F(RevocationTest, AReaderGetsNoRecordAccepted) {
  AddDevice("reader", "reader");
  Do({"put", "phone", "planted"}, "text");
  {
    // It signs records that are sound in themselves, and a head that names them.
    const auto reader = Unlock("reader");
    const auto membership = reader->membership();
    const auto phone = Unlock("phone");
    for (const std::string& path : FilesIn("phone/segments")) {
      Segment segment = OpenSegment(ReadWholeFile(path), *phone->membership()).value();
      segment.header.grant = membership->own()->grant;
      const std::string bytes = SealSegment(segment.header, segment.payload,
                                            *membership->epochs().KeyOf(segment.header.epoch),
                                            reader->identity().signing, SystemRandom())
                                    .value();
      const SegmentPlace place{segment.header.depth, Sha256::Of(bytes)};
      MakeFile("store/" + SegmentKey(place), bytes);
      const std::string head = Head::Of({place.digest}, {{place, bytes.size()}}, *membership)
                                   .Sign(*membership, reader->identity())
                                   .value();
      MakeFile("store/" + HeadKey("reader", Sha256::Of(head)), head);
    }
  }
  Do({"sync", "vault"});
  EXPECT_THAT(Keys("vault"), ElementsAre("honest", "old"));
}

TEST_F(RevocationTest, AReaderGetsNoForgedFrameAccepted) {
  for (const size_t size : {100 * kKiB, 5 * kMiB}) {
    const std::string key = std::to_string(size);
    Do({"put", "vault", key}, SeededRandom(size).Bytes(size));
  }
  AddDevice("reader", "reader");
  AddPartialDevice("small");
  const auto reader = Vault::Open(Unlock("reader")).value();
  for (const size_t size : {100 * kKiB, 5 * kMiB}) {
    const std::string key = std::to_string(size);
    const NodeId file = FindKey(*reader, SplitKey(key).value())->node;
    const std::string map = reader->engine().ledger().Read(
        [&](Tree& tree) { return ViewNode(tree, file)->head->content().map(); });
    const Unit unit = *MapPage::Decode(map)->extents.at(0).slice.unit;
    // With the unit's key, its frames pass their tags.
    std::string forged(unit.sealed_size(), '\0');
    const std::string plain(unit.size, 'F');
    SealFrames(unit, std::array{std::string_view(plain)}, forged.data());
    const UnitLocation location = reader->engine().contents().units().Locate(unit)->at(0);
    const std::string path = Scratch("store/" + PackKey(location.pack));
    WriteWholeFile(path, ReadWholeFile(path).replace(location.offset, forged.size(), forged));

    const Outcome got = Try({"get", "small", key, "--range", "0:4K"});
    EXPECT_TRUE(Exited(got, 5, "is damaged"));
    EXPECT_EQ(got.out, "");
  }
  EXPECT_TRUE(Exited(Try({"sync", "desk"}), 1, "not everything could be fetched"));
}

}  // namespace
}  // namespace cipherfs
