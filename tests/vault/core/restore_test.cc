#include <ranges>

#include "tests/vault/core/history_fixture.h"
#include "vault/paths/tree_transfer.h"

namespace cipherfs {
namespace {

class RestoreTest : public HistoryFixture {
 protected:
  // Has one of everything.
  void MakeTree() {
    for (int i = 0; i < 150; ++i) Put("d/many/" + std::to_string(i), std::to_string(i));
    Put("d/large", Noise(5 * kMiB));
    Put("d/sub/f", "text");
    ASSERT_OK(vault_->Link(vault_.Stat("d/sub/f")->node, At("d/link")));
    ASSERT_OK(vault_->Create(At("d/empty"), {}));
    ASSERT_OK(vault_->Create(At("d/symlink"), {.mode = S_IFLNK, .link_target = "sub/f"}));
    ASSERT_OK(vault_->SetXattr(vault_.Stat("d/large")->node, "user.a", "b"));
    ASSERT_OK(vault_->SetAttributes(vault_.Stat("d/sub")->node, {.permissions = 0710}));
  }
  void RemoveTree(const std::string& key) {
    const Texts keys = Keys();
    for (const std::string& each : std::views::reverse(keys)) {
      if (each == key || each.starts_with(key + "/")) Remove(each);
    }
  }
  TreeSummary Now() { return Summarize(*vault_).value(); }
};

TEST_F(RestoreTest, AVersionComesBackAsANewOneAndStoresNothing) {
  Put("f", Noise(kMiB));
  const HistoryEntry first = ListHistory(*vault_, "f", 1).value().entries.at(0);
  SaveLikeSed("f", "newer");
  const uint64_t stored = StoredBytes();
  ASSERT_OK(Restore(*vault_, "f", {.version = first.version}));
  ASSERT_OK(Restore(*vault_, "f", {.version = first.version, .to = "new/copy"}));

  EXPECT_TRUE(History("f") == (Texts{std::string(Noise(kMiB)), "newer", std::string(Noise(kMiB))}));
  EXPECT_TRUE(vault_.Get("new/copy").value() == Noise(kMiB));
  EXPECT_EQ(vault_.Stat("f")->mtime, first.mtime);
  EXPECT_EQ(StoredBytes(), stored);
}

TEST_F(RestoreTest, ADeletedTreeComesBackWithoutWhatWentLongBefore) {
  MakeTree();
  const TreeSummary whole = Now();
  Put("d/sub/early", "x");
  Remove("d/sub/early");
  Pass(kDay);
  RemoveTree("d");
  ASSERT_OK_AND_ASSIGN(const RestoreSummary summary, Restore(*vault_, "d", {}));
  EXPECT_EQ(Now(), whole);
  EXPECT_EQ(summary.deleted_earlier.keys, Texts{"d/sub/early"});

  EXPECT_EQ(Restore(*vault_, "d", {.includes_earlier_deletes = true}).value().restored, 1);
  EXPECT_EQ(vault_.Get("d/sub/early").value(), "x");
}

TEST_F(RestoreTest, AFileBringsBackItsDirectoriesAsPrivateAsTheyWere) {
  MakeTree();
  RemoveTree("d");
  ASSERT_OK(Restore(*vault_, "d/sub/f", {}));
  EXPECT_EQ(Keys(), (Texts{"d", "d/sub", "d/sub/f"}));
  EXPECT_EQ(vault_.Stat("d/sub")->mode, S_IFDIR | 0710);
}

TEST_F(RestoreTest, ATreeGoesBackToAMomentAndRemovesOnlyWhenAsked) {
  MakeTree();
  const TreeSummary whole = Now();
  const Timestamp mtime = vault_.Stat("d/many")->mtime;
  const Moment time{.time = vault_.clock().Now()};
  for (const Moment& moment : {time, Snapshot("s")}) {
    RemoveTree("d/many");
    RemoveTree("d/sub");
    Put("d/sub", "a file where a directory was");
    Put("d/large", "short");
    Remove("d/symlink");
    Put("d/symlink/inside", "a directory where a link was");
    Put("d/new.db-wal", "new");
    ASSERT_OK(vault_->SetXattr(vault_.Stat("d/large")->node, "user.new", "c"));

    ASSERT_OK_AND_ASSIGN(const RestoreSummary gentle, Restore(*vault_, "d", {.at = moment}));
    EXPECT_EQ(gentle.extras, 2);
    EXPECT_EQ(gentle.blocked.keys, Texts{"d/symlink"});
    EXPECT_EQ(vault_.Get("d/new.db-wal").value(), "new");
    ASSERT_OK(Restore(*vault_, "", {.at = moment, .removes_extras = true}));
    EXPECT_EQ(Now(), whole);
    EXPECT_EQ(vault_.Stat("d/many")->mtime, mtime);
    EXPECT_EQ(History("d/new.db-wal").at(0), "new");
    EXPECT_EQ(History("d/large").at(1), "short");
    EXPECT_EQ(Restore(*vault_, "d", {.at = moment}).value().restored, 0);
  }
}

TEST_F(RestoreTest, ATreeCanGoInsideItselfEvenFromATimeToCome) {
  Put("d/f", "text");
  const Moment tomorrow{.time = Timestamp{vault_.clock().Now().seconds + kDay}};
  ASSERT_OK(Restore(*vault_, "d", {.at = tomorrow, .to = "d/copy"}));
  EXPECT_EQ(Keys(), (Texts{"d", "d/copy", "d/copy/f", "d/f"}));
}

TEST_F(RestoreTest, WhatIsReplacedStaysInHistoryAndOtherLinksStayAsTheyAre) {
  Put("f", "old");
  const Moment snapshot = Snapshot("s");
  Remove("f");
  Put("other", "other");
  ASSERT_OK(vault_->Link(vault_.Stat("other")->node, At("f")));
  ASSERT_OK_AND_ASSIGN(const auto file, vault_.OpenForWriting("f"));
  ASSERT_OK(file->Write(0, "typed"));
  ASSERT_OK(Restore(*vault_, "f", {.at = snapshot}));
  EXPECT_EQ(History("f"), (Texts{"old", "typed", "other", "old"}));
  EXPECT_EQ(vault_.Get("other").value(), "typed");
}

TEST_F(RestoreTest, SaysWhatItCannotRestore) {
  Put("d/f", "1");
  Put("d/g", "1");
  const Moment then{.time = vault_.clock().Now()};
  const VersionId first = *vault_.Stat("d/f")->version;
  Put("d/f", "2");
  Remove("d/g");
  ASSERT_OK(Retire(*vault_, {.keep_last = 1}));

  EXPECT_EQ(PosixErrorOf(Restore(*vault_, "d/f", {.version = first}).status()), ENOENT);
  EXPECT_EQ(PosixErrorOf(Restore(*vault_, "d/f", {.at = then}).status()), ENOENT);
  EXPECT_EQ(PosixErrorOf(Restore(*vault_, "never", {}).status()), ENOENT);
  EXPECT_THAT(std::string(MessageOf(Restore(*vault_, "d/f", {}).status())),
              testing::HasSubstr("is not deleted"));
  EXPECT_EQ(Keys(then), (Texts{"d", "d/g"}));
  EXPECT_EQ(Restore(*vault_, "d", {.at = then, .removes_extras = true}).value().retired.keys,
            Texts{"d/f"});
  EXPECT_EQ(vault_.Get("d/f").value(), "2");
  EXPECT_EQ(vault_.Get("d/g").value(), "1");
}

TEST_F(RestoreTest, RejoinsHardLinksWhicheverOneWasRemoved) {
  Put("d/x", "old");
  ASSERT_OK(vault_->Link(vault_.Stat("d/x")->node, At("d/y")));
  const Moment snapshot = Snapshot("s");
  for (const auto& [removed, edited] : {std::pair("d/x", "d/y"), std::pair("d/y", "d/x")}) {
    Remove(removed);
    Put(edited, "new");
    ASSERT_OK(Restore(*vault_, "d", {.at = snapshot}));
    EXPECT_EQ(vault_.Stat("d/x")->node, vault_.Stat("d/y")->node);
    EXPECT_EQ(vault_.Get(edited).value(), "old");
    EXPECT_EQ(Restore(*vault_, "d", {.at = snapshot}).value().restored, 0);
  }
}

class DatabaseRestoreTest : public HistoryFixture {
 protected:
  // Saves "d/db" and its WAL together, as when a connection closes. Returns the database's version.
  VersionId SaveWithWal(const std::string& text) {
    Pass(10);
    std::vector<std::unique_ptr<FileHandle>> files;
    for (const std::string key : {"d/db", "d/db-wal"}) {
      if (!vault_.Stat(key).ok()) {
        EXPECT_OK(vault_->Create(At(key), {}));
      }
      files.push_back(vault_->OpenFile(vault_.Stat(key)->node, {.write = true}).value());
      EXPECT_OK(files.back()->Write(0, key == "d/db" ? MakeDatabase(text) : MakeWal(text)));
    }
    for (const auto& file : files) EXPECT_OK(file->Close());
    return vault_.Stat("d/db")->version.value();
  }
  void SetUp() override { Put("d/db", MakeDatabase("0")); }
};

TEST_F(DatabaseRestoreTest, RemovesAndNamesTheLogOfTheReplacedVersion) {
  const VersionId version = vault_.Stat("d/db")->version.value();
  const Moment snapshot = Snapshot("s");
  for (const auto& [key, options] : {std::pair("d", RestoreOptions{.at = snapshot}),
                                     std::pair("d/db", RestoreOptions{.at = snapshot}),
                                     std::pair("d/db", RestoreOptions{.version = version})}) {
    SaveWithWal("1");
    const RestoreSummary summary = Restore(*vault_, key, options).value();
    EXPECT_EQ(summary.removed_logs.keys, Texts{"d/db-wal"});
    EXPECT_EQ(summary.extras, 0);
    EXPECT_EQ(Keys(), (Texts{"d", "d/db"}));
    EXPECT_EQ(vault_.Get("d/db").value(), MakeDatabase("0"));
    EXPECT_EQ(History("d/db-wal").at(0), MakeWal("1"));
  }
}

TEST_F(DatabaseRestoreTest, RestoresTheLogOfTheRestoredVersion) {
  const VersionId version = SaveWithWal("1");
  const Moment snapshot = Snapshot("s");
  for (const auto& [key, options] : {std::pair("d", RestoreOptions{.at = snapshot}),
                                     std::pair("d/db", RestoreOptions{.at = snapshot}),
                                     std::pair("d/db", RestoreOptions{.version = version})}) {
    SaveWithWal("2");
    EXPECT_EQ(Restore(*vault_, key, options).value().removed_logs.count, 0);
    EXPECT_EQ(vault_.Get("d/db").value(), MakeDatabase("1"));
    EXPECT_EQ(vault_.Get("d/db-wal").value(), MakeWal("1"));
    EXPECT_EQ(Restore(*vault_, key, options).value().restored, 0);
  }
  ASSERT_OK(Restore(*vault_, "d/db", {.version = version, .to = "copy"}));
  EXPECT_EQ(vault_.Get("copy-wal").value(), MakeWal("1"));
}

TEST_F(DatabaseRestoreTest, DatabaseWithRetiredVersionKeepsItsCurrentLog) {
  const Moment time_without_wal{.time = vault_.clock().Now()};
  SaveWithWal("1");
  const Moment time_with_wal{.time = vault_.clock().Now()};
  SaveWithWal("2");
  ASSERT_OK(Retire(*vault_, {.key = "d/db", .keep_last = 1}));
  for (const Moment& time : {time_with_wal, time_without_wal}) {
    EXPECT_EQ(Restore(*vault_, "d", {.at = time, .removes_extras = true}).value().retired.keys,
              Texts{"d/db"});
    EXPECT_EQ(vault_.Get("d/db-wal").value(), MakeWal("2"));
  }
}

TEST_F(DatabaseRestoreTest, LeavesOtherFilesWithSidecarNamesAlone) {
  for (const char* key : {"d/notes", "d/notes-journal"}) Put(key, "old");
  const Moment snapshot = Snapshot("s");
  for (const char* key : {"d/notes-journal", "d/notes-wal", "d/notes"}) Put(key, "new");
  ASSERT_OK(Restore(*vault_, "d/notes", {.at = snapshot}));
  EXPECT_EQ(vault_.Get("d/notes-journal").value(), "new");
  EXPECT_EQ(Restore(*vault_, "d", {.at = snapshot}).value().extras, 1);
  EXPECT_EQ(vault_.Get("d/notes-wal").value(), "new");
}

TEST_F(DatabaseRestoreTest, PutRemovesTheLogOfTheReplacedVersionOnly) {
  SaveWithWal("1");
  Put("d/db", MakeDatabase("2"));
  EXPECT_EQ(Keys(), (Texts{"d", "d/db"}));

  SaveWithWal("3");
  const std::string bytes = MakeDatabase("4");
  std::vector<TreeEntry> entries = {{.name = "", .mode = S_IFDIR | 0700, .mtime = {}}};
  for (const char* name : {"db-journal", "db"}) {
    entries.push_back(
        {.depth = 1, .name = name, .mode = S_IFREG | 0600, .mtime = {}, .size = bytes.size()});
  }
  size_t index = 0;
  const auto read_entry = [&]() -> StatusOr<std::optional<TreeEntry>> {
    return index < entries.size() ? std::optional(entries[index++]) : std::nullopt;
  };
  ASSERT_OK(PutTree(*vault_, "d", read_entry,
                    [&](MutableBytes out) { return bytes.copy(out.data(), out.size()); }));
  EXPECT_EQ(Keys(), (Texts{"d", "d/db", "d/db-journal"}));
}

}  // namespace
}  // namespace cipherfs
