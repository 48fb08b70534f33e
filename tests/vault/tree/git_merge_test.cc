// The files of a git directory, written as git writes them. tests/mounted runs git itself.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <map>
#include <ranges>
#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "tests/vault/tree/merge_fixture.h"
#include "vault/merge/reftable.h"

namespace cipherfs {
namespace {

class GitMergeTest : public MergeFixture {
 protected:
  static std::string GetObjectId(char digit) { return std::string(40, digit); }

  static std::string FormatPackedRef(char digit, const std::string& branch = "main") {
    return GetObjectId(digit) + " refs/heads/" + branch + "\n";
  }

  void SetUp() override {
    MergeFixture::SetUp();
    Put(first_, "HEAD", "ref: refs/heads/main\n");
    Put(first_, "refs/heads/keep", GetObjectId('1'));
    for (const char digit : {'1', '2', '3', '4'})
      Put(first_, "objects/" + GetObjectId(digit).insert(2, "/"), "");
    SyncAll();
  }

  void Replace(Device& device, const std::string& path, const std::string& text) {
    Put(device, path + ".lock", text);
    Rename(device, path + ".lock", path);
  }

  // The first digit of each conflict ref's object id.
  static std::string ListConflictRefs(const Files& files) {
    std::string digits;
    for (const auto& [path, text] : files) {
      if (path.starts_with("refs/") && path.contains(".conflict-")) digits += text.front();
    }
    return digits;
  }
};

TEST_F(GitMergeTest, AShadowedPackedRefIsKeptAfterReopening) {
  Replace(first_, "refs/heads/main", GetObjectId('2'));
  Replace(second_, "packed-refs", FormatPackedRef('3'));
  ExchangeRecords();
  ASSERT_OK(first_.Reopen());
  Resolve(first_);
  EXPECT_EQ(ListConflictRefs(ReadFiles(first_)), "3");
}

TEST_F(GitMergeTest, ARewrittenPackedRefsWithAnOldValueIsNoConflict) {
  Replace(second_, "packed-refs", FormatPackedRef('1'));
  SyncAll();
  Replace(first_, "refs/heads/main", GetObjectId('2'));
  Replace(second_, "packed-refs", FormatPackedRef('1') + FormatPackedRef('3', "other"));
  EXPECT_EQ(ListConflictRefs(Converge()), "");
}

TEST_F(GitMergeTest, PackingTheValueThatAnotherDeviceReplacesIsNoConflict) {
  Replace(first_, "refs/heads/main", GetObjectId('1'));
  SyncAll();
  Replace(first_, "refs/heads/main", GetObjectId('2'));
  Replace(second_, "packed-refs", FormatPackedRef('1'));
  Unlink(second_, "refs/heads/main");
  EXPECT_EQ(ListConflictRefs(Converge()), "");
}

TEST_F(GitMergeTest, ALosingPackedRefsKeepsOnlyWhatItChanged) {
  const auto format = [](char main, char other) {
    return FormatPackedRef(main) + FormatPackedRef(other, "other");
  };
  Replace(first_, "packed-refs", format('1', '1') + FormatPackedRef('1', "removed"));
  SyncAll();
  Replace(first_, "packed-refs", format('1', '3') + FormatPackedRef('1', "removed"));
  Replace(second_, "packed-refs", format('2', '4'));
  const Files files = Converge();
  EXPECT_EQ(ListConflictRefs(files), "3");
  EXPECT_FALSE(files.contains("refs/heads/removed"));
}

// A clone logs no first value, so that is only the old id of the next line.
TEST_F(GitMergeTest, AnOldIdInTheReflogIsNoConflict) {
  Put(first_, "logs/refs/heads/main", GetObjectId('1') + " " + GetObjectId('2') + " commit\n");
  Replace(first_, "refs/heads/main", GetObjectId('2'));
  Replace(second_, "packed-refs", FormatPackedRef('1'));
  EXPECT_EQ(ListConflictRefs(Converge()), "");
}

class ReftableMergeTest : public GitMergeTest {
 protected:
  using Refs = std::map<std::string, char>;  // The digit of each branch's object id.

  // Returns the table's line in tables.list.
  std::string PutTable(Device& device, int update_index, const Refs& refs,
                       const std::string& git_directory = "") {
    Reftable table{.max_update_index = static_cast<uint64_t>(update_index)};
    for (const auto& [branch, digit] : refs)
      table.refs[branch == "HEAD" ? branch : "refs/heads/" + branch].digest =
          FromHex(GetObjectId(digit)).value();
    const std::string index = "0x" + std::to_string(update_index);
    const std::string name = index + "-" + index + "-" + device.name() + ".ref";
    Put(device, git_directory + "reftable/" + name, EncodeReftable(table));
    return name + "\n";
  }

  // Conflict refs are given as "BRANCH.conflict".
  static Refs ReadRefs(const Files& files) {
    Reftable stack;
    for (const auto name : std::views::split(files.at("reftable/tables.list"), '\n')) {
      if (name.empty()) continue;
      EXPECT_TRUE(ParseReftable(files.at("reftable/" + std::string(std::from_range, name)), stack));
    }
    Refs refs;
    for (const auto& [name, record] : stack.refs) {
      const std::string branch = name.substr(std::string_view("refs/heads/").size());
      refs[branch.substr(0, branch.find("-first"))] = ToHex(record.digest).front();
    }
    return refs;
  }
};

TEST_F(ReftableMergeTest, BothSidesKeepTheirRefsAfterOneCompacted) {
  const std::string base = PutTable(first_, 1, {{"main", '1'}, {"left", '1'}});
  Replace(first_, "reftable/tables.list", base);
  SyncAll();
  Replace(first_, "reftable/tables.list",
          PutTable(first_, 2, {{"main", '2'}, {"left", '2'}, {"new", '2'}, {"topic/a", '2'}}));
  Unlink(first_, "reftable/" + base.substr(0, base.size() - 1));
  Replace(second_, "reftable/tables.list",
          base + PutTable(second_, 2, {{"main", '3'}, {"topic", '3'}}));
  ExchangeRecords();
  for (Device* device : {&first_, &second_}) Resolve(*device);
  EXPECT_EQ(ReadRefs(Converge()), (Refs{{"main", '3'},
                                        {"main.conflict", '2'},
                                        {"left", '2'},
                                        {"new", '2'},
                                        {"topic", '3'},
                                        {"topic-a.conflict", '2'}}));
  EXPECT_EQ(CountConflicts(first_), 0);
}

TEST_F(ReftableMergeTest, ALinkedWorkTreesDetachedHeadBecomesABranch) {
  Replace(first_, "reftable/tables.list", PutTable(first_, 1, {{"main", '1'}}));
  const std::string linked = "worktrees/linked/";
  Put(first_, linked + "commondir", "../..");
  SyncAll();
  Replace(first_, linked + "reftable/tables.list", PutTable(first_, 1, {{"HEAD", '2'}}, linked));
  Replace(second_, linked + "reftable/tables.list", PutTable(second_, 1, {{"HEAD", '3'}}, linked));
  EXPECT_EQ(ReadRefs(Converge()), (Refs{{"main", '1'}, {"detached.conflict", '2'}}));
}

TEST_F(ReftableMergeTest, ARefThatOnlyTheLaterSideChangedIsNoConflict) {
  const std::string base = PutTable(first_, 1, {{"main", '1'}});
  Replace(first_, "reftable/tables.list", base);
  SyncAll();
  Replace(first_, "reftable/tables.list", base + PutTable(first_, 2, {{"new", '2'}}));
  Replace(second_, "reftable/tables.list", base + PutTable(second_, 2, {{"main", '3'}}));
  EXPECT_EQ(ReadRefs(Converge()), (Refs{{"main", '3'}, {"new", '2'}}));
}

}  // namespace
}  // namespace cipherfs
