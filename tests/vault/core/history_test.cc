#include "tests/vault/core/history_fixture.h"
#include "vault/config.h"

namespace cipherfs {
namespace {

using HistoryTest = HistoryFixture;

TEST_F(HistoryTest, EveryWayOfSavingIsAVersionOfThePath) {
  Put("d/f", "1");
  Put("d/f", "2");
  SaveLikeSed("d/f", "3");
  SaveLikeVim("d/f", "4");
  Put("d/f", "5");
  Remove("d/f");
  Put("d/f", "6");
  EXPECT_EQ(History("d/f"), (Texts{"6", "5", "4", "3", "2", "1"}));

  const HistoryPage page = ListHistory(*vault_, "d/f", 3).value();
  EXPECT_TRUE(page.entries[0].is_head);
  EXPECT_FALSE(page.entries[1].is_head);
  EXPECT_EQ(page.entries[1].parents, std::vector{page.entries[2].version});
  EXPECT_THAT(Deleted(), testing::IsEmpty());
}

TEST_F(HistoryTest, AFileBringsItsEarlierVersionsAndLeavesThoseItHadThere) {
  Put("old", "a1");
  Put("old", "a2");
  Put("f", "b1");
  Move("old", "f");
  Put("f", "a3");
  EXPECT_EQ(History("f"), (Texts{"a3", "a2", "b1", "a1"}));
  EXPECT_EQ(History("old"), (Texts{"a2", "a1"}));
}

TEST_F(HistoryTest, AFileThatLeavesAndComesBackShowsEachVersionOnce) {
  Put("f", "1");
  Move("f", "g");
  Move("g", "f");
  EXPECT_EQ(History("f"), Texts{"1"});
  Move("f", "g");
  Put("g", "2");
  Put("g", "3");
  Put("f", "other");
  Move("g", "f");
  EXPECT_EQ(History("f"), (Texts{"3", "other", "2", "1"}));
}

TEST_F(HistoryTest, ADirectoryTakesItsPastAlongOrLeavesItWhenDeleted) {
  Put("d/f", "1");
  Remove("d/f");
  Remove("d");
  Put("d/f", "2");
  EXPECT_EQ(History("d/f"), (Texts{"2", "1"}));
  Move("d", "e");
  EXPECT_EQ(History("e/f"), Texts{"2"});
  EXPECT_EQ(History("d/f"), Texts{"1"});
}

TEST_F(HistoryTest, LongHistoriesArePagedWholeAndATokenOutlastsNewSaves) {
  Texts expected;
  for (int i = 0; i < 150; ++i) {
    expected.insert(expected.begin(), std::to_string(i));
    i % 50 < 10 ? Put("f", expected[0]) : SaveLikeSed("f", expected[0]);
  }
  for (const size_t limit : {31, 32, 33, 1024}) EXPECT_EQ(History("f", limit), expected);

  const HistoryPage first = ListHistory(*vault_, "f", 1).value();
  SaveLikeVim("f", "new");
  ASSERT_OK(vault_.Reopen());
  const HistoryEntry second = ListHistory(*vault_, "f", 1, *first.next).value().entries.at(0);
  EXPECT_EQ(TextOf(second.file, {.version = second.version}), "148");
}

TEST_F(HistoryTest, SaysWhatIsWrongWithAKeyOrAToken) {
  Put("d/f", "1");
  EXPECT_EQ(PosixErrorOf(ListHistory(*vault_, "d", 1).status()), EISDIR);
  EXPECT_EQ(PosixErrorOf(ListHistory(*vault_, "d/g", 1).status()), ENOENT);
  EXPECT_EQ(FailureOf(ListHistory(*vault_, "d/f", 1, "pYWJj").status()), Failure::kBadInput);
  EXPECT_EQ(PosixErrorOf(FindInHistory(*vault_, "d/f", {.time = 5}).status()), ENOENT);
  EXPECT_EQ(PosixErrorOf(vault_.Put(".cipherfs/f", "")), EPERM);
}

TEST_F(HistoryTest, ListsWhatIsDeletedAtAnyDepth) {
  for (const char* key : {"a/b/c", "a/b/d", "a/kept", "ab", "moved", "z"}) Put(key, key);
  for (const char* key : {"a/b/c", "a/b/d", "a/b", "ab", "z"}) Remove(key);
  Move("moved", "elsewhere");
  Put("z", "again");
  EXPECT_EQ(Deleted(), (Texts{"a/b", "a/b/c", "a/b/d", "ab"}));
  EXPECT_EQ(Deleted("a"), (Texts{"a/b", "a/b/c", "a/b/d"}));
  EXPECT_EQ(ListDeletedPrefix(*vault_, "a", 10).value().entries.size(), 4);
  EXPECT_EQ(ListDeletedPrefix(*vault_, "ab", 10).value().entries.at(0).attributes.size, 2);
}

TEST_F(HistoryTest, WhatStaysIsFoundAfterManyFilesCameAndWent) {
  Texts stay = {"d"};
  for (int i = 1000; i < 1500; ++i) {
    const std::string key = "d/" + std::to_string(i);
    Put(key, "x");
    i % 100 == 0 ? stay.push_back(key) : Remove(key);
    if (i % 170 == 0) {
      ASSERT_OK(vault_.Reopen());
    }
  }
  EXPECT_EQ(Keys(), stay);
  EXPECT_EQ(Deleted().size(), 495);
}

TEST_F(HistoryTest, OnlyWhatWasAlwaysTransientLeavesNoHistory) {
  ASSERT_OK(SetConfig(*vault_, "transient_names", "*.tmp,&.bak"));
  const Texts transient = {"data.bak", "f.tmp"};
  const Texts other = {"f~", "travel.bak"};
  Put("data", "database");
  for (const Texts& keys : {transient, other}) {
    for (const std::string& key : keys) {
      Put(key, "1");
      Put(key, "2");
      Remove(key);
    }
  }
  EXPECT_EQ(Deleted(), other);
  for (const std::string& key : transient) EXPECT_EQ(History(key), Texts());

  Move("data", "data.tmp");
  Remove("data.tmp");
  EXPECT_EQ(History("data"), Texts{"database"});
}

TEST_F(HistoryTest, ASnapshotHasWhatOpenFilesHeldAndKeepsItsTimes) {
  Put("d/old", "old");
  ASSERT_OK_AND_ASSIGN(const auto file, vault_.OpenForWriting("open"));
  ASSERT_OK(file->Write(0, "before"));
  const Attributes directory = vault_.Stat("d").value();
  const Moment snapshot = Snapshot("s");
  ASSERT_OK(file->Write(0, "after!"));
  ASSERT_OK(file->Close());
  Remove("d/old");
  Put("d/new", "new");

  EXPECT_EQ(Keys(snapshot), (Texts{"d", "d/old", "open"}));
  EXPECT_EQ(TextOf(vault_.Stat("open")->node, {.at = snapshot}), "before");
  EXPECT_EQ(vault_->GetAttributes(directory.node, snapshot).value().mtime, directory.mtime);
  EXPECT_TRUE(MessageOf(CreateSnapshot(*vault_, "s").status()).contains("exists"));
  EXPECT_EQ(FailureOf(CreateSnapshot(*vault_, "a/b").status()), Failure::kBadInput);
  EXPECT_EQ(CreateSnapshot(*vault_, {}).value().name, "2027-01-15T08:00:03Z");
  EXPECT_EQ(CreateSnapshot(*vault_, {}).value().name, "2027-01-15T08:00:03Z-2");
  ASSERT_OK(DeleteSnapshot(*vault_, "s"));
  EXPECT_EQ(PosixErrorOf(vault_->GetAttributes(kRootNode, snapshot).status()), ENOENT);
}

}  // namespace
}  // namespace cipherfs
