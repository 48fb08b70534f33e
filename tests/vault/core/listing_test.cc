#include "vault/paths/listing.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>

#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/tree/name_cache.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Keys = std::vector<std::string>;

Keys KeysOf(const KeyPage& page) {
  Keys keys;
  for (const KeyEntry& entry : page.entries) keys.push_back(entry.key);
  return keys;
}

class ListingTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* key : {"a/x", "a/y/1", "a/y/2", "a.b", "ab/c", "b", "\x01", "\xff/z"}) {
      ASSERT_OK(vault_.Put(key, key));
    }
  }

  // Checks that every page size gives the same keys, and no empty page at the end.
  Keys All(decltype(ListKey) list, std::string_view text) {
    Keys whole = KeysOf(list(*vault_, text, kMaxPageEntries, {}).value());
    for (size_t limit = 1; limit <= whole.size(); ++limit) {
      Keys paged;
      for (std::optional<std::string> token = ""; token;) {
        const KeyPage page = list(*vault_, text, limit, *token).value();
        EXPECT_EQ(page.entries.size(), std::min(limit, whole.size() - paged.size()));
        EXPECT_THAT(page.entries, testing::Not(IsEmpty()));
        for (const std::string& key : KeysOf(page)) paged.push_back(key);
        token = page.next;
      }
      EXPECT_EQ(paged, whole) << "limit " << limit;
    }
    return whole;
  }

  SimulatedVault vault_{1};
};

TEST_F(ListingTest, ADirectoryInByteOrder) {
  EXPECT_THAT(All(ListKey, ""), ElementsAre("\x01", "a", "a.b", "ab", "b", "\xff"));
  EXPECT_THAT(All(ListKey, "./a//"), ElementsAre("a/x", "a/y"));
  EXPECT_THAT(All(ListKey, "a/y/1"), ElementsAre("a/y/1"));
  EXPECT_EQ(PosixErrorOf(ListKey(*vault_, "none", 1).status()), ENOENT);
  EXPECT_EQ(PosixErrorOf(ListKey(*vault_, "b/c", 1).status()), ENOTDIR);
}

TEST_F(ListingTest, APrefixDepthFirst) {
  EXPECT_THAT(All(ListPrefix, "a"),
              ElementsAre("a", "a/x", "a/y", "a/y/1", "a/y/2", "a.b", "ab", "ab/c"));
  EXPECT_THAT(All(ListPrefix, "a/"), ElementsAre("a/x", "a/y", "a/y/1", "a/y/2"));
  EXPECT_THAT(All(ListPrefix, "a/y/2"), ElementsAre("a/y/2"));
  EXPECT_THAT(All(ListPrefix, "a."), ElementsAre("a.b"));
  EXPECT_THAT(All(ListPrefix, "\x01"), ElementsAre("\x01"));
  EXPECT_THAT(All(ListPrefix, "\xff"), ElementsAre("\xff", "\xff/z"));
  EXPECT_EQ(All(ListPrefix, "").size(), 12);
  for (const char* prefix : {"aa", "c", "b/", "none/x"})
    EXPECT_THAT(All(ListPrefix, prefix), IsEmpty());
}

TEST_F(ListingTest, ATokenOutlivesItsEntryAndARestart) {
  ASSERT_OK_AND_ASSIGN(const KeyPage first, ListPrefix(*vault_, "a", 4));
  ASSERT_EQ(first.entries.back().key, "a/y/1");
  ASSERT_OK(vault_->Rename({vault_.Stat("a")->node, "y"}, {kRootNode, "moved"}));
  ASSERT_OK(vault_.Put("a/z", ""));
  ASSERT_OK(vault_.Reopen());
  EXPECT_THAT(KeysOf(ListPrefix(*vault_, "a", 10, first.next.value()).value()),
              ElementsAre("a/z", "a.b", "ab", "ab/c"));
}

TEST_F(ListingTest, BadInputIsNamed) {
  const auto failure = [&](std::string_view key, size_t limit, std::string_view token) {
    return FailureOf(ListKey(*vault_, key, limit, token).status());
  };
  EXPECT_EQ(failure("/a", 1, ""), Failure::kBadInput);
  EXPECT_EQ(failure("a/../b", 1, ""), Failure::kBadInput);
  EXPECT_EQ(failure(std::string(256, 'x'), 1, ""), Failure::kBadInput);
  EXPECT_EQ(failure("a", 0, ""), Failure::kBadInput);
  EXPECT_EQ(failure("a", kMaxPageEntries + 1, ""), Failure::kBadInput);
  EXPECT_EQ(failure("a", 1, "not a token"), Failure::kBadInput);
}

TEST(ListingOfManyTest, GivesEachFileItsOwnAttributesHoweverTheirRowsLie) {
  SimulatedVault vault(1);
  // Runs of neighbours, with ever more of another directory's files between them.
  for (size_t i = 0; i < 60; ++i) {
    ASSERT_OK(vault.Put("d/" + std::to_string(999 - i), std::string(i, 'x')));
    for (size_t other = 0; other < (i % 10 < 6 ? 0 : i / 2); ++other)
      ASSERT_OK(vault.Put("e/" + std::to_string((100 * i) + other), ""));
  }
  ASSERT_OK(vault.Reopen());
  const KeyPage page = ListKey(*vault, "d", 100).value();
  ASSERT_EQ(page.entries.size(), 60);
  for (const KeyEntry& entry : page.entries)
    EXPECT_EQ(entry.key, "d/" + std::to_string(999 - entry.attributes.size));
}

TEST_F(ListingTest, ADirectoryOutgrowsTheCacheOfNamesAndComesBackIntoIt) {
  constexpr size_t kNames = NameCache::kMaxNamesPerDirectory + 10;
  const NodeId directory =
      vault_->Create({kRootNode, "many"}, {.mode = S_IFDIR | 0700}).value().node;
  const auto expect_names = [&](size_t first, size_t end) {
    EXPECT_EQ(vault_->List(directory, "", 2 * kNames).value().size(), end - first);
    for (size_t name = 0; name <= kNames; ++name) {
      ASSERT_EQ(vault_->Lookup(directory, std::to_string(name)).value().has_value(),
                name >= first && name < end)
          << name;
    }
  };
  for (size_t name = 0; name < kNames; ++name) {
    if (name == 100) expect_names(0, name);
    ASSERT_OK(vault_->Create({directory, std::to_string(name)}, {}));
  }
  expect_names(0, kNames);
  for (size_t name = 0; name < kNames - 5; ++name) {
    if (name == 100) expect_names(name, kNames);
    ASSERT_OK(vault_->Unlink({directory, std::to_string(name)}));
  }
  expect_names(kNames - 5, kNames);
  ASSERT_OK(vault_.Reopen());
  expect_names(kNames - 5, kNames);
}

}  // namespace
}  // namespace cipherfs
