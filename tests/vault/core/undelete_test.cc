#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <ranges>
#include <string>

#include "tests/vault/core/history_fixture.h"
#include "vault/history/restore.h"
#include "vault/maintenance/retire.h"

namespace cipherfs {
namespace {

class UndeleteTest : public HistoryFixture {
 protected:
  static constexpr uint32_t kUnknownOperation = 0;
  static constexpr const char* kWalContent = "\x37\x7f\x06\x82 frames";
  static constexpr const char* kJournalContent = "\xd9\xd5\x05\xf9 pages";

  void RemoveKey(const std::string& key, uint32_t operation) {
    ASSERT_OK(S_ISDIR(vault_.Stat(key).value().mode) ? vault_->RemoveDirectory(At(key), operation)
                                                     : vault_->Unlink(At(key), operation));
  }
  void RemoveTree(const std::string& root, uint32_t operation, int64_t pause_seconds = 0) {
    const Texts keys = Keys();
    for (const std::string& key : std::views::reverse(keys)) {
      if (key != root && !key.starts_with(root + "/")) continue;
      RemoveKey(key, operation);
      Pass(pause_seconds);
    }
  }
  void CreateFiles(const std::string& directory) {
    for (int index = 0; index < 10; ++index) Put(directory + "/" + std::to_string(index), "x");
  }
  std::unique_ptr<FileHandle> OpenAndWrite(const std::string& key, std::string_view text) {
    if (!vault_.Stat(key).ok()) {
      EXPECT_OK(vault_->Create(At(key), {}));
    }
    auto file = vault_->OpenFile(vault_.Stat(key).value().node, {.write = true}).value();
    EXPECT_OK(file->Write(0, text));
    return file;
  }
};

TEST_F(UndeleteTest, OmitsAndNamesWhatAnotherProcessDeletedAtTheSameInstant) {
  CreateFiles("d/sub");
  Put("d/f", "1");
  Move("d/f", "d/f~");
  Put("d/f", "2");
  const Texts expected_keys = Keys();
  Put("d/sub/earlier", "x");
  RemoveKey("d/sub/earlier", 1);
  RemoveTree("d", 2);
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(Restore(*vault_, "d", {}).value().deleted_earlier.keys, Texts{"d/sub/earlier"});
    EXPECT_EQ(Keys(), expected_keys);
  }
  RemoveTree("d", 3);
  ASSERT_OK(Restore(*vault_, "d", {}));
  EXPECT_EQ(Keys(), expected_keys);
  ASSERT_OK(Restore(*vault_, "d/sub/earlier", {}));
}

TEST_F(UndeleteTest, SlowDeleteWithConcurrentWriterIsRestoredWhole) {
  CreateFiles("d/a");
  CreateFiles("d/b");
  const Texts expected_keys = Keys();
  RemoveTree("d/b", 1, 200);
  Put("d/lock", "x");
  RemoveKey("d/lock", 2);
  RemoveTree("d", 1, 200);
  ASSERT_OK(Restore(*vault_, "d", {}));
  EXPECT_EQ(Keys(), expected_keys);
}

TEST_F(UndeleteTest, EstimatesTheStartOfADeleteOfUnknownOperation) {
  for (const int64_t pause_seconds : {0, 100}) {
    const std::string root = "d" + std::to_string(pause_seconds);
    Put(root + "/before-write", "x");
    RemoveKey(root + "/before-write", kUnknownOperation);
    CreateFiles(root + "/.git");
    const Texts expected_keys = Keys();
    Put(root + "/.git/gc.pid", "x");
    RemoveKey(root + "/.git/gc.pid", kUnknownOperation);
    RemoveTree(root, kUnknownOperation, pause_seconds);
    const RestoreSummary summary = Restore(*vault_, root, {}).value();
    EXPECT_EQ(Keys(), expected_keys);
    EXPECT_EQ(summary.deleted_earlier.keys, Texts{root + "/before-write"});
    EXPECT_EQ(summary.temporary.keys, Texts{root + "/.git/gc.pid"});
  }
}

TEST_F(UndeleteTest, PauseBeforeAFastDeleteOfUnknownOperationSeparatesIt) {
  CreateFiles("d");
  Remove("d/0");
  Pass(2);
  RemoveTree("d", kUnknownOperation);
  EXPECT_EQ(Restore(*vault_, "d", {}).value().deleted_earlier.keys, Texts{"d/0"});
}

TEST_F(UndeleteTest, FilesRemovedByOneProcessEachAreRestoredWithTheirDirectory) {
  CreateFiles("d");
  const Texts expected_keys = Keys();
  for (uint32_t index = 0; index < 10; ++index) RemoveKey("d/" + std::to_string(index), index + 1);
  Pass(20);
  RemoveKey("d", 100);
  ASSERT_OK(Restore(*vault_, "d", {}));
  EXPECT_EQ(Keys(), expected_keys);
}

TEST_F(UndeleteTest, FollowsATreeThatWasMovedToTheTrash) {
  CreateFiles("d");
  const Texts expected_keys = Keys();
  Put("trash/other", "x");
  Move("d", "trash/d.1");
  EXPECT_THAT(std::string(MessageOf(Restore(*vault_, "d", {}).status())),
              testing::HasSubstr("renamed to trash/d.1"));
  RemoveTree("trash", 1);
  ASSERT_OK(Restore(*vault_, "d", {}));
  EXPECT_EQ(Keys(), expected_keys);
}

TEST_F(UndeleteTest, BoundsTheKeysOfOmittedNames) {
  for (size_t index = 0; index < 2 * OmittedNames::kMaxKeys; ++index) {
    Put("d/" + std::to_string(index), "x");
    RemoveKey("d/" + std::to_string(index), 1);
  }
  Put("d/last", "x");
  RemoveTree("d", 2);
  const OmittedNames omitted = Restore(*vault_, "d", {}).value().deleted_earlier;
  EXPECT_EQ(omitted.count, 2 * OmittedNames::kMaxKeys);
  EXPECT_EQ(omitted.keys.size(), OmittedNames::kMaxKeys);
}

TEST_F(UndeleteTest, NoDefaultPatternMakesAFileUnrecoverable) {
  Put("notes", "x");
  const auto open_file = OpenAndWrite("notes", "y");
  for (const char* key :
       {".f.swp", "4913", "~$budget", "index.lock", "a.db-wal", "notes-journal"}) {
    for (const char* text : {"first", "second"}) {
      Put(key, text);
      Remove(key);
    }
    EXPECT_EQ(History(key), (Texts{"second", "first"})) << key;
    EXPECT_OK(Restore(*vault_, key, {})) << key;
  }
}

TEST_F(UndeleteTest, ExistingDirectoryGetsNoStaleLockOrDatabaseLog) {
  for (const char* key : {"d/.git/main.lock", "d/.f.swp", "d/Cargo.lock", "d/db", "d/db-journal"}) {
    Put(key, "x");
  }
  for (const char* key : {"d/.git/main.lock", "d/.f.swp", "d/Cargo.lock", "d/db-journal"}) {
    Remove(key);
  }
  EXPECT_EQ(Restore(*vault_, "d", {}).value().temporary.keys,
            (Texts{"d/.f.swp", "d/db-journal", "d/.git/main.lock"}));
  EXPECT_EQ(Keys(), (Texts{"d", "d/.git", "d/Cargo.lock", "d/db"}));
}

TEST_F(UndeleteTest, DatabaseIsRestoredWithTheLogThatWasDeletedWithIt) {
  Put("db", "x");
  Put("db-wal", kWalContent);
  for (const char* key : {"db-wal", "db"}) Remove(key);
  ASSERT_OK(Restore(*vault_, "db", {.to = "copy"}));
  EXPECT_EQ(Keys(), (Texts{"copy", "copy-wal"}));
}

TEST_F(UndeleteTest, LogIsNotRestoredBesideARecreatedDatabase) {
  Put("d/db", MakeDatabase("old"));
  Put("d/db-wal", kWalContent);
  RemoveTree("d", 1);
  Put("d/db", MakeDatabase("new"));
  const RestoreSummary summary = Restore(*vault_, "d", {}).value();
  EXPECT_EQ(Keys(), (Texts{"d", "d/db"}));
  EXPECT_EQ(summary.superseded.keys, Texts{"d/db"});
  EXPECT_EQ(summary.temporary.keys, Texts{"d/db-wal"});
}

TEST_F(UndeleteTest, DatabaseKeepsTheLogThatWasLeftBehindOrMovedWithIt) {
  Put("trash/other", "x");
  Put("db", MakeDatabase("rows"));
  Put("db-wal", kWalContent);
  Remove("db");
  ASSERT_OK(Restore(*vault_, "db", {}));
  for (const std::string key : {"db", "db-wal"}) Move(key, "trash/" + key);
  RemoveTree("trash", 1);
  ASSERT_OK(Restore(*vault_, "db", {}));
  EXPECT_EQ(Keys(), (Texts{"db", "db-wal"}));
}

TEST_F(UndeleteTest, NamesDeletedFilesWhoseNamesWereReused) {
  for (const char* key : {"d/directory", "d/file", "d/other", "d/renamed", "e/file", "e/saved"})
    Put(key, "old");
  RemoveTree("d", 1);
  RemoveKey("e/file", 2);
  SaveLikeSed("e/saved", "new");
  for (const char* key : {"d/directory/inner", "d/file", "d/renamed", "e/file"}) Put(key, "new");
  Move("d/renamed", "renamed");
  for (int run = 0; run < 2; ++run) {
    EXPECT_THAT(Restore(*vault_, "", {}).value().superseded.keys,
                testing::UnorderedElementsAre("d/directory", "d/file", "d/renamed", "e/file"));
  }
}

TEST_F(UndeleteTest, ExistingRepositoryGetsNoObsoleteGitState) {
  for (const char* key : {"r/.git/HEAD", "r/.git/config", "r/.git/objects/1",
                          "r/.git/refs/heads/main", "r/MERGE_NOTES"})
    Put(key, "x");
  const Texts expected_keys = Keys();
  const Texts obsolete_keys = {"r/.git/MERGE_HEAD", "r/.git/rebase-merge",
                               "r/.git/refs/heads/packed"};
  for (const char* key :
       {"r/.git/MERGE_HEAD", "r/.git/rebase-merge/onto", "r/.git/refs/heads/packed"})
    Put(key, "x");
  for (const std::string& key : obsolete_keys) RemoveTree(key, 1);
  Put("r/.git/objects/tmp_obj_1", "x");
  RemoveKey("r/.git/objects/tmp_obj_1", 1);
  for (const char* key : {"r/MERGE_NOTES", "r/.git/objects/1"}) RemoveKey(key, 2);
  EXPECT_EQ(Restore(*vault_, "r", {}).value().deleted_earlier.keys, obsolete_keys);
  EXPECT_EQ(Keys(), expected_keys);

  // The state of a merge in progress returns if it was deleted with HEAD.
  Put("r/.git/MERGE_HEAD", "x");
  const Texts merging_keys = Keys();
  for (const char* key :
       {"r/.git/MERGE_HEAD", "r/.git/HEAD", "r/.git/config", "r/.git/refs/heads/main"})
    RemoveKey(key, 3);
  ASSERT_OK(Restore(*vault_, "r", {}));
  EXPECT_EQ(Keys(), merging_keys);
}

TEST_F(UndeleteTest, ConflictRefKeepsItsNameWhileItsRepositoryIsDeleted) {
  for (const char* key : {"r/HEAD", "r/objects/1", "r/refs/heads/main"}) Put(key, "x");
  const auto file = OpenAndWrite("r/refs/heads/main", "base");
  Put("r/refs/heads/main", "loser");
  ASSERT_OK(file->Write(0, "winner"));
  ASSERT_OK(file->Close());
  const Texts expected_keys = Keys();
  ASSERT_THAT(expected_keys.back(), testing::StartsWith("r/refs/heads/main.conflict-"));
  for (const char* key : {"r/HEAD", "r/objects"}) RemoveTree(key, 1);
  EXPECT_EQ(Keys().back(), expected_keys.back());
  RemoveTree("r", 1);
  ASSERT_OK(Restore(*vault_, "r", {}));
  EXPECT_EQ(Keys(), expected_keys);
}

TEST_F(UndeleteTest, OpenFilesAreRestoredWithTheirUnsavedWrites) {
  Put("d/db", "old");
  const auto database = OpenAndWrite("d/db", "new");
  const auto wal = OpenAndWrite("d/db-wal", kWalContent);
  RemoveTree("d", 1);
  ASSERT_OK(Restore(*vault_, "d", {}));
  EXPECT_EQ(vault_.Get("d/db").value(), "new");
  EXPECT_EQ(vault_.Get("d/db-wal").value(), kWalContent);
}

TEST_F(UndeleteTest, SpentJournalsLeaveNoHistoryUnlessASavedDatabaseNeedsThem) {
  const auto database = OpenAndWrite("db", "pages");
  for (int transaction = 0; transaction < 10; ++transaction) {
    ASSERT_OK(OpenAndWrite("db-journal", kJournalContent)->Close());
    ASSERT_OK(database->Write(0, std::to_string(transaction)));
    if (transaction == 5) Snapshot("s");
    Remove("db-journal");
  }
  EXPECT_EQ(History("db-journal").size(), 1);
}

// SQLite would take the journal for a hot one, and roll the transaction back.
TEST_F(UndeleteTest, JournalOfCommittedTransactionIsNotRestoredWithDatabase) {
  const auto database = OpenAndWrite("db", "pages");
  ASSERT_OK(OpenAndWrite("db-journal", kJournalContent)->Close());
  ASSERT_OK(database->Write(0, "P"));
  Snapshot("s");
  Remove("db-journal");
  ASSERT_OK(database->Close());
  Remove("db");
  ASSERT_OK(Restore(*vault_, "db", {}));
  EXPECT_EQ(vault_.Get("db").value(), "Pages");
  EXPECT_EQ(PosixErrorOf(vault_.Stat("db-journal").status()), ENOENT);
}

class AutosaveRetentionTest : public UndeleteTest {
 protected:
  void Autosave() {
    Pass(30);
    ASSERT_OK(vault_->Maintain());
  }
  Texts RetireAndListHistory(const Retention& retention = {.keep_last = 1}) {
    EXPECT_OK(Retire(*vault_, retention));
    return History("f");
  }
};

TEST_F(AutosaveRetentionTest, LastClosedVersionStaysUntilTheWriterCloses) {
  Put("f", "older");
  Put("f", "whole");
  const auto file = OpenAndWrite("f", "part1");
  Autosave();
  ASSERT_OK(file->Write(0, "part2"));
  Snapshot("s");
  Pass(2 * kDay);
  for (const Retention& retention : {Retention{.keep_daily = 1}, Retention{.keep_last = 1},
                                     Retention{.keep_within = std::chrono::hours(1)}}) {
    EXPECT_EQ(RetireAndListHistory(retention), (Texts{"part2", "whole"}));
  }
  ASSERT_OK(file->Close());
  EXPECT_EQ(RetireAndListHistory(), Texts{"part2"});
  const auto next_file = OpenAndWrite("f", "part3");
  Autosave();
  EXPECT_EQ(RetireAndListHistory(), (Texts{"part3", "part2"}));
}

TEST_F(AutosaveRetentionTest, RecoveredVersionDisplacesNoClosedOne) {
  Put("f", "whole");
  auto file = OpenAndWrite("f", "part1");
  ASSERT_OK(file->Sync());
  vault_.CutPower([&] { file.reset(); });
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(RetireAndListHistory(), (Texts{"part1", "whole"}));
  Put("f", "again");
  EXPECT_EQ(RetireAndListHistory(), Texts{"again"});
}

TEST_F(AutosaveRetentionTest, ReplacementThatIsStillBeingWrittenDisplacesNothing) {
  Put("f", "whole");
  Remove("f");
  const auto file = OpenAndWrite("f", "part1");
  EXPECT_EQ(RetireAndListHistory(), Texts{"whole"});
  Autosave();
  EXPECT_EQ(RetireAndListHistory(), (Texts{"part1", "whole"}));
}

}  // namespace
}  // namespace cipherfs
