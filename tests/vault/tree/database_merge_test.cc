// The files of a database, written as SQLite writes them. tests/mounted runs SQLite itself.

#include "tests/vault/tree/merge_fixture.h"
#include "vault/ledger/ledger.h"

namespace cipherfs {
namespace {

class DatabaseMergeTest : public MergeFixture {
 protected:
  static constexpr const char* kWal = "\x37\x7f\x06\x82 frames";

  struct Connection {
    std::unique_ptr<FileHandle> database;
    std::unique_ptr<FileHandle> log;
  };

  void SetUp() override {
    MergeFixture::SetUp();
    Put(first_, "x.db", "db0");
    SyncAll();
  }

  Connection Connect(Device& device, const std::string& suffix = "-wal",
                     const std::string& name = "x.db") {
    return {Open(device, name), Open(device, name + suffix)};
  }

  // Leaves `bytes` in the database, and no log.
  void CheckpointAndClose(Device& device, std::string_view bytes) {
    const Connection connection = Connect(device);
    ASSERT_OK(connection.database->Write(0, bytes));
    Unlink(device, "x.db-wal");
  }
};

TEST_F(DatabaseMergeTest, ALosingLogKeepsItsBaseDatabase) {
  for (const std::string suffix : {"-wal", "-journal"}) {
    const std::string base = ReadFiles(first_).at("x.db");
    const Connection connection = Connect(first_, suffix);
    ASSERT_OK(connection.log->Write(0, "log"));
    ASSERT_OK(first_.vault().engine().files().SaveAll());
    Put(second_, "x.db", suffix);
    const Files files = Converge();
    const std::string copy = FindCopy(first_);
    ASSERT_EQ(files, (Files{{"x.db", suffix}, {copy, base}, {copy + suffix, "log"}}));
    Unlink(first_, copy);
    Unlink(first_, copy + suffix);
    SyncAll();
  }
}

TEST_F(DatabaseMergeTest, AnIdleConnectionWritesAfterAnotherDeviceRemovedItsLog) {
  const Connection connection = Connect(first_);
  SyncAll();
  CheckpointAndClose(second_, "db1");
  ASSERT_EQ(Converge(), (Files{{"x.db", "db1"}}));
  AdvanceClocks();
  ASSERT_OK(connection.log->Write(0, "log"));
  const Files files = Converge();
  EXPECT_EQ(files, (Files{{"x.db", "db0"}, {"x.db-wal", "log"}, {FindCopy(first_), "db1"}}));
}

TEST_F(DatabaseMergeTest, EqualDatabasesWithDifferentLogsStayApart) {
  const Connection first = Connect(first_);
  const Connection second = Connect(second_);
  ASSERT_OK(first.log->Write(0, "log1"));
  ASSERT_OK(second.log->Write(0, "log2"));
  const Files files = Converge();
  const std::string copy = FindCopy(first_);
  EXPECT_EQ(files,
            (Files{{"x.db", "db0"}, {"x.db-wal", "log2"}, {copy, "db0"}, {copy + "-wal", "log1"}}));
}

TEST_F(DatabaseMergeTest, ALosingConnectionThatContinuesLeavesTheSettledCopyAlone) {
  const Connection connection = Connect(first_);
  ASSERT_OK(connection.log->Write(0, "log1"));
  Sync(first_);
  CheckpointAndClose(second_, "db1");
  SyncAll();
  const std::string copy = FindCopy(second_);
  ASSERT_OK(Open(second_, copy)->Close());
  SyncAll();
  ASSERT_OK(connection.log->Write(0, "log2"));
  const Files files = Converge();
  EXPECT_EQ(files.at(copy + "-wal"), "log1");
  EXPECT_EQ(files.at("x.db"), "db0");
  EXPECT_EQ(files.at("x.db-wal"), "log2");
}

TEST_F(DatabaseMergeTest, CopiedFilesArePairedByTheirDevice) {
  const std::string name(240, 'n');
  Put(first_, name, "db1");
  Put(second_, name, "db2");
  Put(second_, name + "-wal", "log2");
  Put(first_, name + "-wal", "log1");
  const Files files = Converge();
  const std::string copy = FindCopy(first_);
  EXPECT_EQ(files.at(name) + files.at(name + "-wal"), "db2log2");
  EXPECT_EQ(files.at(copy) + files.at(copy + "-wal"), "db1log1");
}

TEST_F(DatabaseMergeTest, AWalThatIsCopiedInAloneKeepsItsBaseDatabase) {
  Put(first_, "x.db-wal", kWal);
  Put(second_, "x.db", "db1");
  const Files files = Converge();
  const std::string copy = FindCopy(first_);
  EXPECT_EQ(files, (Files{{"x.db", "db1"}, {copy, "db0"}, {copy + "-wal", kWal}}));
}

// As rsync does it. Both devices repair it before either sees the other's repair.
TEST_F(DatabaseMergeTest, AWalThatIsRenamedIntoPlaceKeepsItsBaseDatabase) {
  Put(second_, "new", "db1");
  Rename(second_, "new", "x.db");
  Put(first_, "new", kWal);
  Rename(first_, "new", "x.db-wal");
  ExchangeRecords();
  for (Device* device : {&first_, &second_}) Resolve(*device);
  const Files files = Converge();
  const std::string copy = FindCopy(first_);
  EXPECT_EQ(files, (Files{{"x.db", "db1"}, {copy, "db0"}, {copy + "-wal", kWal}}));
}

TEST_F(DatabaseMergeTest, AWalFollowsADatabaseThatAnotherDeviceRenamed) {
  const Connection connection = Connect(first_);
  ASSERT_OK(connection.log->Write(0, kWal));
  Rename(second_, "x.db", "old.db");
  Put(second_, "x.db", "db1");
  EXPECT_EQ(Converge(), (Files{{"x.db", "db1"}, {"old.db", "db0"}, {"old.db-wal", kWal}}));
}

TEST_F(DatabaseMergeTest, ARenameDoesNotPutADeletedWalBesideANewerDatabase) {
  Put(first_, "x.db-wal", kWal);
  SyncAll();
  Unlink(second_, "x.db-wal");
  Put(second_, "x.db", "db1");
  Rename(first_, "x.db", "y.db");
  Rename(first_, "x.db-wal", "y.db-wal");
  const Files files = Converge();
  EXPECT_EQ(files.at("y.db"), "db1");
  EXPECT_FALSE(files.contains("y.db-wal"));
}

TEST_F(DatabaseMergeTest, SidecarsStayWhereOneDeviceLeftThem) {
  Put(first_, "x.db-wal", kWal);
  SyncAll();
  Put(first_, "x.db", "db1");
  ASSERT_EQ(Converge(), (Files{{"x.db", "db1"}, {"x.db-wal", kWal}}));
  Put(first_, "x.db-wal", kWal);
  Rename(first_, "x.db", "y.db");
  EXPECT_EQ(Converge(), (Files{{"y.db", "db1"}, {"x.db-wal", kWal}}));
}

TEST_F(DatabaseMergeTest, AFileWithoutSqlitesHeaderIsNotMoved) {
  Put(first_, "x.db-journal", "notes");
  Put(second_, "x.db", "db1");
  EXPECT_EQ(Converge(), (Files{{"x.db", "db1"}, {"x.db-journal", "notes"}}));
}

TEST_F(DatabaseMergeTest, AWalThatWasSavedBeforeItsCheckpointStaysInThePast) {
  const Connection connection = Connect(first_);
  ASSERT_OK(connection.log->Write(0, kWal));
  ASSERT_OK(connection.log->Close());
  AdvanceClocks();
  const Moment before_checkpoint{.time = first_.clock().Now()};
  AdvanceClocks();
  ASSERT_OK(connection.database->Write(0, "db1"));
  Unlink(first_, "x.db-wal");
  EXPECT_TRUE(first_.vault().Lookup(kRootNode, "x.db-wal", before_checkpoint).value());
}

TEST_F(DatabaseMergeTest, AWalThatWasSavedOnlyAfterItsCheckpointIsRetired) {
  const Connection connection = Connect(first_);
  ASSERT_OK(connection.log->Write(0, kWal));
  ASSERT_OK(connection.database->Write(0, "db1"));
  ASSERT_OK(connection.log->Close());
  AdvanceClocks();
  const Moment after_checkpoint{.time = first_.clock().Now()};
  Unlink(first_, "x.db-wal");
  EXPECT_FALSE(first_.vault().Lookup(kRootNode, "x.db-wal", after_checkpoint).value());
}

TEST_F(DatabaseMergeTest, ALogIsNotRemovedBeforeTheDatabaseHasItsChanges) {
  const Connection connection = Connect(first_);
  ASSERT_OK(connection.log->Write(0, "log"));
  SyncAll();
  ASSERT_OK(connection.database->Write(0, "db1"));
  Unlink(first_, "x.db-wal");
  ASSERT_OK(first_.Poll());  // Publishes without saving the open files.
  Sync(second_);
  EXPECT_EQ(ReadFiles(second_), (Files{{"x.db", "db1"}}));
}

TEST_F(DatabaseMergeTest, RollbackTransactionsMakeNoVersions) {
  const auto database = Open(first_, "x.db");
  const uint64_t version_count = first_.vault().GetStatus()->versions;
  for (const char* bytes : {"db1", "db2"}) {
    const auto journal = Open(first_, "x.db-journal");
    ASSERT_OK(journal->Write(0, "\xd9\xd5\x05\xf9 and old pages"));  // SQLite's magic number.
    ASSERT_OK(journal->Sync());
    ASSERT_OK(database->Write(0, bytes));
    ASSERT_OK(journal->Close());
    Unlink(first_, "x.db-journal");
  }
  ASSERT_OK(database->Close());
  EXPECT_EQ(first_.vault().GetStatus()->versions, version_count + 1);
  EXPECT_FALSE(first_.vault().engine().files().has_changes());
}

TEST_F(DatabaseMergeTest, ARecoveredLogKeepsItsBaseDatabase) {
  {
    const Connection connection = Connect(first_);
    ASSERT_OK(connection.log->Write(0, "log"));
    ASSERT_OK(connection.log->Sync());
    ASSERT_OK(third_.CloneFrom(first_));  // As after a crash of `first_`.
  }
  Put(second_, "x.db", "db1");
  for (Device* device : {&third_, &second_}) Sync(*device);
  const std::string copy = FindCopy(second_);
  EXPECT_EQ(ReadFiles(second_), (Files{{"x.db", "db1"}, {copy, "db0"}, {copy + "-wal", "log"}}));
}

TEST_F(DatabaseMergeTest, ASnapshotWithoutTheApplicationRulesKeepsItsNames) {
  Put(first_, "x.db", "db1");
  Put(first_, "x.db-wal", "log");
  Put(second_, "x.db", "db2");
  SyncAll();
  const auto has_wal = [&](bool uses_application_rules) {
    Moment snapshot;
    EXPECT_OK(first_.vault().engine().ledger().Write([&](Transaction& transaction) {
      snapshot.snapshot = transaction.next_id().As<SnapshotId>();
      std::string log_ends;
      CFS_RETURN_IF_ERROR(transaction.tree().ForEachLog([&](const Tree::LogSpan& span) {
        RecordId{.time = span.last, .log = span.log}.AppendTo(log_ends);
      }));
      pb::Snapshot& record = *transaction.Add().mutable_snapshot();
      record.set_name(uses_application_rules ? "new" : "old");
      record.set_log_ends(log_ends);
      record.set_had_conflicts(true);
      record.set_uses_application_rules(uses_application_rules);
      return transaction.Commit();
    }));
    return first_.vault().Lookup(kRootNode, "x.db-wal", snapshot).value().has_value();
  };
  EXPECT_TRUE(has_wal(false));
  EXPECT_FALSE(has_wal(true));
}

}  // namespace
}  // namespace cipherfs
