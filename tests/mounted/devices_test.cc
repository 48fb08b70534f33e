// Adding stores and devices, and syncing by command.

#include <absl/strings/str_replace.h>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class DevicesTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store/"});
  }
  bool IsSafeToRemove(const std::string& device) {
    return Query({"status", device}).at("safe_to_remove");
  }

  const std::string large_ = SeededRandom(1).Bytes(20 * kMiB);
};

TEST_F(DevicesTest, CarriesFilesAndTheirHistoryBothWays) {
  Do({"put", "vault", "d/large"}, large_);
  Do({"put", "vault", "note"}, "first");
  AddDevice("second");
  Do({"put", "second", "note"}, "second");
  Do({"sync", "second"});
  EXPECT_GT(Query({"sync", "vault"}).at("fetched_bytes"), 0);

  EXPECT_EQ(Do({"get", "vault", "note"}), "second");
  EXPECT_EQ(Each("version_id", {"history", "vault", "note"}).size(), 2);
  EXPECT_THAT(Each("name", {"member", "list", "second"}), ElementsAre("device", "second"));
  EXPECT_EQ(Do({"sync", "vault"}), "Sent 0 B and fetched 0 B.\n");
  fs::remove_all(Scratch("store"));
  EXPECT_TRUE(SameBytes(Do({"get", "second", "d/large"}), large_));
  EXPECT_TRUE(Succeeded(Try({"check", "second", "--read-data"})));
}

TEST_F(DevicesTest, IsSafeToRemoveOnlyWhileAStoreHasEverything) {
  Do({"put", "vault", "large"}, large_);
  EXPECT_FALSE(IsSafeToRemove("vault"));
  EXPECT_GE(Query({"status", "vault"}).at("unpublished_bytes"), large_.size());
  Do({"sync", "vault"});
  EXPECT_TRUE(IsSafeToRemove("vault"));
  EXPECT_EQ(Query({"status", "vault"}).at("unpublished_bytes"), 0);
  Do({"put", "vault", "empty"});
  EXPECT_FALSE(IsSafeToRemove("vault"));
  Do({"sync", "vault"});
  Do({"store", "remove", "vault", "store"});
  EXPECT_FALSE(IsSafeToRemove("vault"));
  EXPECT_THAT(Each("url", {"store", "list", "vault"}), IsEmpty());
}

TEST_F(DevicesTest, FetchesTheIndexAloneAndContentWhenItIsRead) {
  AddDevice("second");
  Do({"put", "vault", "large"}, large_);
  Do({"sync", "vault"});
  Do({"sync", "second", "--index-only"});
  EXPECT_THAT(Keys("second"), ElementsAre("large"));
  EXPECT_EQ(Query({"status", "second"}).at("missing_units"), 2);
  EXPECT_TRUE(Exited(Try({"check", "second"}), 0, "not checked: 2 packs"));
  EXPECT_TRUE(Exited(Try({"store", "remove", "second", "store"}), 1, "--force"));

  fs::rename(Scratch("store"), Scratch("away"));
  EXPECT_TRUE(Exited(Try({"get", "second", "large"}), 5));
  fs::rename(Scratch("away"), Scratch("store"));
  EXPECT_TRUE(SameBytes(Do({"get", "second", "large"}), large_));
  Do({"sync", "second"});
  EXPECT_EQ(Query({"status", "second"}).at("missing_units"), 0);
}

TEST_F(DevicesTest, RecoversFromTheKeyAndTheStoreAlone) {
  Do({"init", "lost", "--store", "other", "--recovery-key-out", "paper"});
  Do({"put", "lost", "large"}, large_);
  Do({"sync", "lost"});
  fs::remove_all(Scratch("lost"));

  const std::string wrong = MakeFile("wrong", recovery_key_);
  EXPECT_TRUE(Exited(Try({"join", "new", "--recovery-key-file", wrong, "--store", "other"}), 12));
  EXPECT_TRUE(Exited(Try({"join", "new", "--recovery-key-file", "paper", "--store", "no"}), 5));
  Do({"join", "new", "--recovery-key-file", "paper", "--store", "other"});
  Do({"sync", "new"});
  EXPECT_TRUE(SameBytes(Do({"get", "new", "large"}), large_));
  EXPECT_EQ(Query({"status", "new"}).at("role"), "admin");
  Do({"put", "new", "more"}, "text");
  Do({"sync", "new"});
  EXPECT_TRUE(IsSafeToRemove("new"));
}

TEST_F(DevicesTest, RolesLimitWhatADeviceMayDo) {
  Do({"put", "vault", "note"}, "text");
  AddDevice("reader", "reader");
  AddDevice("writer");
  const std::string request = AskToJoin("pending");

  EXPECT_EQ(Do({"get", "reader", "note"}), "text");
  EXPECT_TRUE(Exited(Try({"put", "reader", "note"}, "new"), 6));
  EXPECT_TRUE(Exited(Try({"member", "approve", "writer", request, "--yes"}), 6));
  EXPECT_TRUE(Exited(Try({"retire", "writer", "--keep-last", "1"}), 6));
  EXPECT_TRUE(Exited(Try({"sync", "pending"}), 6, "approv"));
  EXPECT_TRUE(Exited(Try({"put", "pending", "note"}, "new"), 6));
  EXPECT_THAT(Do({"status", "pending"}), HasSubstr("awaits approval"));
  EXPECT_THAT(Keys("pending"), IsEmpty());
}

TEST_F(DevicesTest, ApprovesOnlyAfterAYes) {
  const std::string mailed =
      absl::StrReplaceAll(ReadWholeFile(AskToJoin("second")), {{"\n", "\r\n"}});
  const Words approve = {"member", "approve", "vault", MakeFile("mail", mailed)};
  EXPECT_TRUE(Exited(Try(approve), 2, "--yes"));
  for (const std::string_view answer : {"\n", "Yes\n"}) {
    EXPECT_EQ(Each("name", {"member", "list", "vault"}).size(), 1);
    const auto process = Start(approve, {.terminal = true});
    ASSERT_TRUE(process->WaitForError("[y/N]"));
    process->Type(answer);
    EXPECT_EQ(process->Finish().code, answer == "\n" ? 1 : 0);
  }
  EXPECT_THAT(Each("role", {"member", "list", "vault"}), ElementsAre("admin", "writer"));
}

TEST_F(DevicesTest, RefusesMistakesAndMakesNothing) {
  EXPECT_TRUE(Exited(Try({"init", "new", "--store", "store"}), 5, "another vault"));
  EXPECT_TRUE(Exited(Try({"init", "new", "--store", "new/store"}), 2, "separate"));
  EXPECT_TRUE(Exited(Try({"init", "new", "--region", "eu-west-1"}), 2));
  EXPECT_TRUE(Exited(Try({"store", "add", "vault", "vault/packs"}), 2, "separate"));
  EXPECT_TRUE(Exited(Try({"join", "new"}), 2, "--invite"));
  EXPECT_TRUE(Exited(Try({"join", "new", "--invite", "/dev/zero"}), 2, "/dev/zero"));
  EXPECT_TRUE(Exited(Try({"member", "approve", "vault", "x", "--role", "boss"}), 2, "not a role"));
  EXPECT_FALSE(fs::exists(Scratch("new")));
  Mount();
  EXPECT_TRUE(Exited(Try({"store", "add", "vault", InMount("store")}), 2, "mounted vault"));
}

TEST_F(DevicesTest, ACloneAndItsOriginalBothKeepTheirWrites) {
  Do({"put", "vault", "shared"}, "0");
  fs::copy(vault_, Scratch("clone"), fs::copy_options::recursive);
  Do({"put", "vault", "one"}, "1");
  Do({"put", "clone", "two"}, "2");
  for (const char* device : {"vault", "clone", "vault"}) Do({"sync", device});
  EXPECT_THAT(Keys("vault"), ElementsAre("one", "shared", "two"));
  EXPECT_EQ(Query({"ls", "clone"}), Query({"ls", "vault"}));
}

TEST_F(DevicesTest, WhatACopyCollectedBeforeItHadAStoreSurvives) {
  Do({"init", "original"});
  Do({"put", "original", "note"}, "first");
  fs::copy(Scratch("original"), Scratch("copy"), fs::copy_options::recursive);
  Do({"restore", "original", "note", "--at", "now", "--to", "kept"});
  Do({"purge", "copy", "note"});
  for (const char* device : {"original", "copy"}) Do({"store", "add", device, "other"});
  for (const char* device : {"original", "copy", "original", "copy"}) Do({"sync", device});
  EXPECT_EQ(Do({"get", "original", "kept"}), "first");
  EXPECT_EQ(Do({"get", "copy", "kept"}), "first");
}

TEST_F(DevicesTest, ADamagedPackIsNeverCalledPublished) {
  Do({"put", "vault", "note"}, "text");
  for (const auto& entry : fs::recursive_directory_iterator(Scratch("vault/packs"))) {
    if (entry.is_regular_file()) WriteWholeFile(entry.path(), std::string(entry.file_size(), 'x'));
  }
  EXPECT_TRUE(Exited(Try({"sync", "vault", "--index-only"}), 3, "not published"));
  EXPECT_FALSE(IsSafeToRemove("vault"));
}

TEST_F(DevicesTest, CarriesOneStoresNewsToAnother) {
  AddDevice("second");
  Do({"store", "add", "vault", "stick"});
  Do({"put", "second", "note"}, "text");
  Do({"sync", "second"});
  Do({"sync", "vault"});
  Do({"join", "third", "--recovery-key-file", MakeFile("key", recovery_key_), "--store", "stick"});
  Do({"sync", "third"});
  EXPECT_EQ(Do({"get", "third", "note"}), "text");
}

}  // namespace
}  // namespace cipherfs
