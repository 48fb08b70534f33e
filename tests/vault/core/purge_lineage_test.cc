#include <gtest/gtest.h>

#include "tests/vault/core/history_fixture.h"
#include "vault/maintenance/purge.h"

namespace cipherfs {
namespace {

using PurgeLineageTest = HistoryFixture;

TEST_F(PurgeLineageTest, FollowsRenamesAndEditorSaves) {
  Put("d/first", "1");
  SaveLikeSed("d/first", "2");
  Move("d/first", "d/second");
  SaveLikeVim("d/second", "3");
  SaveLikeSed("d/second", "4");
  Move("d", "e");
  Move("e/second", "third");
  SaveLikeVim("third", "5");
  const Moment snapshot = Snapshot("s");
  EXPECT_EQ(Purge(*vault_, "third").value().versions, 5);
  for (const char* key : {"e/first", "e/second", "third"}) EXPECT_EQ(History(key), Texts()) << key;
  EXPECT_EQ(Keys(snapshot), Texts{"e"});
  EXPECT_EQ(StoredBytes(), 0);
}

TEST_F(PurgeLineageTest, KeepsUnrelatedFilesThatUsedAnEarlierName) {
  Put("name", "deleted before");
  Remove("name");
  Put("name", "rotated away");
  Move("name", "name.1");
  Put("name", "secret");
  SaveLikeSed("name", "secret 2");
  Put("overwritten", "unrelated");
  Move("name", "overwritten");
  Move("overwritten", "final");
  Put("name", "later");
  SaveLikeSed("name", "later 2");
  ASSERT_OK(Purge(*vault_, "final"));
  EXPECT_EQ(History("name"), (Texts{"later 2", "later", "rotated away", "deleted before"}));
  EXPECT_EQ(History("overwritten"), Texts{"unrelated"});
}

TEST_F(PurgeLineageTest, FollowsHardLinksAndNamesTheRemainingOne) {
  Put("first", "1");
  SaveLikeSed("first", "2");
  Put("first", "3");
  ASSERT_OK(vault_->Link(vault_.Stat("first")->node, At("link")));
  const PurgeSummary summary = Purge(*vault_, "link").value();
  EXPECT_EQ(summary.sharers, Texts{"first"});
  EXPECT_EQ(summary.lost_history, Texts{"first"});
  EXPECT_EQ(History("first"), Texts{"3"});
  Remove("first");
  ASSERT_OK(Purge(*vault_, "link"));
  EXPECT_EQ(History("first"), Texts());
}

TEST_F(PurgeLineageTest, NamesAnEditorBackupThatStillExists) {
  Put("f", "1");
  for (const char* text : {"2", "3"}) {
    Move("f", "f~");
    Put("f", text);
  }
  Move("f", "g");
  EXPECT_EQ(Purge(*vault_, "g").value().sharers, Texts{"f~"});
  EXPECT_EQ(History("f~"), Texts{"2"});
}

TEST_F(PurgeLineageTest, DirectoryPurgeKeepsAndNamesFilesThatExistOutsideIt) {
  for (const char* key : {"in/moved", "in/saved", "in/deleted", "out/linked", "out/relinked"})
    Put(key, key);
  for (const std::string name : {"moved", "saved", "deleted"}) Move("in/" + name, "out/" + name);
  for (const std::string name : {"linked", "relinked"})
    ASSERT_OK(vault_->Link(vault_.Stat("out/" + name)->node, At("in/" + name)));
  const Moment snapshot = Snapshot("s");
  for (const char* key : {"out/moved", "out/linked"}) Put(key, "new");
  for (const char* key : {"out/saved", "out/relinked"}) SaveLikeSed(key, "new");
  Move("out/saved", "final");
  Remove("out/deleted");

  const PurgeSummary summary = Purge(*vault_, "in").value();
  EXPECT_EQ(summary.versions, 1);
  EXPECT_THAT(summary.sharers, testing::IsSupersetOf({"out/moved", "out/saved", "out/linked"}));
  EXPECT_EQ(summary.lost_history, Texts());
  EXPECT_EQ(History("out/moved"), (Texts{"new", "in/moved"}));
  EXPECT_EQ(History("out/linked"), (Texts{"new", "out/linked"}));
  EXPECT_EQ(History("out/deleted"), Texts());
  EXPECT_EQ(Keys(snapshot), (Texts{"out", "out/linked", "out/moved", "out/relinked", "out/saved"}));
}

TEST_F(PurgeLineageTest, PurgeOfAnEarlierNameReportsTheFileThatLostVersions) {
  Put("draft", "secret");
  Move("draft", "final");
  Put("final", "public");
  EXPECT_EQ(Purge(*vault_, "draft").value().lost_history, Texts{"final"});
  EXPECT_EQ(History("final"), Texts{"public"});
}

TEST_F(PurgeLineageTest, ErasesTheLogsOfADatabaseUnderAllItsNames) {
  Put("old-wal", MakeWal("unrelated"));
  Remove("old-wal");
  Put("old", MakeDatabase("rows"));
  Put("old-wal", MakeWal("first"));
  Remove("old-wal");
  Move("old", "db");
  Put("db-journal", "zeroed header");
  Remove("db-journal");
  Put("db-wal", MakeWal("second"));
  for (const char* key : {"notes", "notes-journal"}) Put(key, key);
  for (const char* key : {"db", "notes"}) ASSERT_OK(Purge(*vault_, key));
  EXPECT_EQ(Keys(), Texts{"notes-journal"});
  EXPECT_EQ(History("old-wal"), Texts{MakeWal("unrelated")});
  for (const char* key : {"db-wal", "db-journal"}) EXPECT_EQ(History(key), Texts()) << key;
}

class PurgeConflictTest : public HistoryFixture {
 protected:
  // Gives "f" two heads, and returns the name of its conflict copy.
  std::string CreateConflict() {
    Put("f", "base");
    const auto file = vault_.OpenForWriting("f").value();
    Put("f", "loser");
    EXPECT_OK(file->Write(0, "winner"));
    EXPECT_OK(file->Close());
    return Keys().at(1);
  }
};

TEST_F(PurgeConflictTest, ErasesTheConflictCopiesOfThePath) {
  const std::string copy = CreateConflict();
  ASSERT_OK(Purge(*vault_, "f"));
  EXPECT_EQ(Keys(), Texts());
  EXPECT_EQ(History(copy), Texts());
  EXPECT_EQ(StoredBytes(), 0);
}

TEST_F(PurgeConflictTest, ErasesARenamedCopyFromTheHistoryOfItsOrigin) {
  Move(CreateConflict(), "copy");
  EXPECT_THAT(Purge(*vault_, "copy").value().sharers, testing::IsEmpty());
  EXPECT_EQ(History("f"), (Texts{"winner", "base"}));
}

}  // namespace
}  // namespace cipherfs
