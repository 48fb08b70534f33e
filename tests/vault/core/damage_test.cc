#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "tests/support/status_checks.h"
#include "tests/vault/core/model.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/check/check.h"
#include "vault/history/deleted.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/paths/listing.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Files = std::map<std::string, std::string>;

// The harmful versions of a file; absent for its deletion.
std::map<std::string, std::optional<std::string>> HarmsOf(const std::string& path, const Files& now,
                                                          const Files& earlier) {
  const std::string& bytes = now.at(path);
  std::map<std::string, std::optional<std::string>> harms = {
      {"delete", std::nullopt},
      {"cut", bytes.substr(0, bytes.size() / 2)},
      {"zero", std::string(bytes.size(), '\0')}};
  for (const size_t at : {size_t{0}, bytes.size() / 3, bytes.size() - 1}) {
    std::string& flipped = harms["flip " + std::to_string(at)].emplace(bytes);
    flipped[at] ^= 1;
  }
  // The nearest other file in the order of paths, which is of the same kind if there is another.
  const auto self = now.find(path);
  const auto next = std::next(self);
  const bool has_next = next != now.end() && (self == now.begin() || next->first[0] == path[0]);
  const std::string& other = (has_next ? next : std::prev(self))->second;
  if (other != bytes) harms["swap"] = other;
  if (earlier.contains(path) && earlier.at(path) != bytes) harms["older"] = earlier.at(path);
  return harms;
}

class DamageTest : public testing::Test {
 protected:
  void Put(const std::string& key, size_t size) {
    expected_[key] = Noise(size, ++puts_);
    ASSERT_OK(vault_.Put(key, expected_[key]));
  }

  Files Stored(const std::string& under = "") {
    Files files;
    const AnchoredDirectory directory = vault_.Directory(under).value();
    for (const auto names = directory.List().value(); const std::string& name : names) {
      if (name == "reserve") continue;
      if (directory.Child(name, AnchoredDirectory::IfMissing::kFail).ok()) {
        files.merge(Stored(under + name + "/"));
      } else if (std::string bytes = directory.ReadFile(name, kGiB).value(); !bytes.empty()) {
        files[under + name] = std::move(bytes);
      }
    }
    return files;
  }

  void Replace(const std::string& path, const std::optional<std::string>& bytes) {
    const size_t slash = path.rfind('/');
    const AnchoredDirectory directory = vault_.Directory(path.substr(0, slash)).value();
    const std::string name = path.substr(slash + 1);
    ASSERT_OK(bytes ? directory.ReplaceFile(name, *bytes) : directory.Remove(name));
  }

  // Closes the vault, and returns the paths of both copies of the segments since `before`.
  std::vector<std::string> NewSegments(const Files& before) {
    EXPECT_OK(vault_.Close());
    std::vector<std::string> paths;
    for (const auto& [path, bytes] : Stored()) {
      if (path.starts_with("segments") && !before.contains(path)) paths.push_back(path);
    }
    return paths;
  }

  void DeleteIndex() {
    for (const auto& [path, bytes] : Stored("index/")) Replace(path, std::nullopt);
  }

  // Checks that every other file is right.
  std::set<std::string> Unreadable() {
    std::set<std::string> keys;
    for (const auto& [key, bytes] : expected_) {
      const StatusOr<std::string> read = vault_.Get(key);
      if (read.ok()) {
        EXPECT_TRUE(*read == bytes) << key;
      } else {
        EXPECT_EQ(FailureOf(read.status()), Failure::kDamage) << read.status();
        EXPECT_THAT(std::string(MessageOf(read.status())), testing::StartsWith(key + ": "));
        keys.insert(key);
      }
    }
    return keys;
  }

  std::vector<Problem> Check(bool read_data, bool repair) {
    std::vector<Problem> problems;
    const auto report = [&](const Problem& problem) {
      problems.push_back(problem);
      return Ok();
    };
    const StatusOr<CheckSummary> summary = CheckVault(*vault_, {read_data, repair, report});
    EXPECT_OK(summary);
    EXPECT_EQ(summary.value_or(CheckSummary()).problems, problems.size());
    return problems;
  }

  SimulatedVault vault_{1};
  Files expected_;
  uint64_t puts_ = 0;
};

TEST_F(DamageTest, AnyHarmToAnyFileCostsOnlyWhatItTouches) {
  Put("first/a", 20'000);
  Put("first/b", 20'000);
  ASSERT_OK(vault_.Reopen());
  const Files earlier = Stored();
  Put("large", (4 * kMiB) + 1);
  for (int i = 0; i < 200; ++i) Put("second/" + std::to_string(i), 50);
  EXPECT_THAT(Check(true, false), IsEmpty());
  ASSERT_OK(vault_.Close());
  const Files stored = Stored();
  const SimulatedDisk whole(vault_.disk(), 1);

  std::set<std::string> kinds;
  for (const auto& [path, bytes] : stored) {
    const std::string kind = path.substr(0, path.find_first_of("./"));
    kinds.insert(kind);
    for (const auto& [harm, harmed] : HarmsOf(path, stored, earlier)) {
      SCOPED_TRACE(testing::Message() << harm << " " << path);
      vault_.Restore(whole);
      Replace(path, harmed);
      ASSERT_OK(vault_.Open());
      const std::set<std::string> unreadable = Unreadable();
      EXPECT_EQ(unreadable.empty(), kind != "packs");
      EXPECT_LE(unreadable.size(), harm.starts_with("flip") ? 1 : 200);

      std::set<std::string> named;
      for (const Problem& problem : Check(true, true)) {
        if (problem.key) named.insert(*problem.key);
        EXPECT_EQ(problem.repaired, kind != "packs") << problem.description;
      }
      EXPECT_EQ(named, unreadable);
      EXPECT_EQ(Check(true, false).empty(), kind != "packs");
      ASSERT_OK(vault_.Put("new", "still writable"));
      if (HasFailure()) return;
    }
  }
  EXPECT_THAT(kinds, ElementsAre("index", "keys", "members", "packs", "segments"));
}

TEST_F(DamageTest, OnlyReadingTheDataFindsAFlipAndEitherFindsALostPack) {
  Put("file", 1000);
  ASSERT_OK(vault_.Reopen());
  auto [path, bytes] = std::pair<std::string, std::string>(*Stored("packs/").begin());
  bytes[5] ^= 1;
  Replace(path, bytes);
  EXPECT_THAT(Check(false, false), IsEmpty());
  EXPECT_EQ(Check(true, false).at(1).key, "file");

  Replace(path, std::nullopt);
  Put("file", 2000);
  EXPECT_THAT(Check(false, false).at(1).description, HasSubstr("damaged only in 1 past version"));
  EXPECT_THAT(Unreadable(), IsEmpty());
}

TEST_F(DamageTest, DamageDeepInTheIndexIsHealedWhenItIsMet) {
  for (int i = 0; i < 2000; ++i) ASSERT_OK(vault_->Create({kRootNode, std::to_string(i)}, {}));
  Put("file", 10);
  ASSERT_OK_AND_ASSIGN(const TreeSummary before, Summarize(*vault_));
  ASSERT_OK(vault_.Close());
  const Files index = Stored("index/");
  const auto& [path, bytes] =
      *std::ranges::max_element(index, {}, [](const auto& file) { return file.second.size(); });
  const SimulatedDisk whole(vault_.disk(), 1);
  for (size_t tenth = 0; tenth < 10 && !HasFailure(); ++tenth) {
    vault_.Restore(whole);
    std::string flipped = bytes;
    flipped[(bytes.size() * tenth / 10) + 100] ^= 1;
    Replace(path, flipped);
    ASSERT_OK(vault_.Open());
    ASSERT_OK(vault_->Rename({kRootNode, "1000"}, {kRootNode, "moved"}));
    ASSERT_OK(vault_->Rename({kRootNode, "moved"}, {kRootNode, "1000"}));
    EXPECT_EQ(Summarize(*vault_).value(), before);
    ASSERT_OK(vault_.Reopen());
    for (const Problem& problem : Check(false, false)) EXPECT_TRUE(problem.repaired);
    EXPECT_THAT(Check(false, false), IsEmpty());
  }
}

TEST_F(DamageTest, AListingThatTakesTurnsHealsTheIndexToo) {
  constexpr size_t kFiles = 1000;
  for (size_t i = 0; i < kFiles; ++i) {
    ASSERT_OK(vault_.Put(std::to_string(i), "text"));
    ASSERT_OK(vault_->Unlink({kRootNode, std::to_string(i)}));
  }
  ASSERT_OK(vault_.Close());
  const Files index = Stored("index/");
  const auto& [path, bytes] =
      *std::ranges::max_element(index, {}, [](const auto& file) { return file.second.size(); });
  const SimulatedDisk whole(vault_.disk(), 1);
  for (size_t tenth = 0; tenth < 10; ++tenth) {
    vault_.Restore(whole);
    std::string flipped = bytes;
    flipped[(bytes.size() * tenth / 10) + 100] ^= 1;
    Replace(path, flipped);
    ASSERT_OK(vault_.Open());
    ASSERT_OK_AND_ASSIGN(const KeyPage page, ListDeletedPrefix(*vault_, "", kMaxPageEntries));
    EXPECT_EQ(page.entries.size(), kFiles);
  }
}

TEST_F(DamageTest, RepairStoresALostSegmentAgainFromTheIndex) {
  const Files before = Stored();
  Put("d/lost", 100);
  const std::vector<std::string> lost = NewSegments(before);
  ASSERT_EQ(lost.size(), 2);
  ASSERT_OK(vault_.Open());
  Put("d/later", 100);
  ASSERT_OK(vault_.Close());
  for (const std::string& path : lost) Replace(path, std::nullopt);

  ASSERT_OK(vault_.Open());
  EXPECT_THAT(vault_->GetStatus()->damage, testing::SizeIs(1));
  EXPECT_THAT(Check(false, true).back().description, HasSubstr("stored them again"));
  ASSERT_OK(vault_.Close());
  DeleteIndex();
  ASSERT_OK(vault_.Open());
  EXPECT_THAT(Unreadable(), IsEmpty());
}

TEST_F(DamageTest, ALostSegmentStopsCollectionUntilItIsGivenUp) {
  const Files before = Stored();
  Put("lost", 100);
  const std::vector<std::string> lost = NewSegments(before);
  ASSERT_OK(vault_.Open());
  Put("later", 100);
  ASSERT_OK(vault_.Close());
  for (const std::string& path : lost) Replace(path, std::nullopt);
  DeleteIndex();
  ASSERT_OK(vault_.Open());
  const Files packs = Stored("packs/");
  EXPECT_EQ(FailureOf(Collect(*vault_).status()), Failure::kDamage);
  Check(false, true);
  EXPECT_EQ(FailureOf(Collect(*vault_).status()), Failure::kDamage);
  EXPECT_EQ(Stored("packs/"), packs);

  ASSERT_OK_AND_ASSIGN(const CheckSummary repair,
                       CheckVault(*vault_, {.repair = true,
                                            .report = [](const Problem&) { return Ok(); },
                                            .give_up_lost = true}));
  EXPECT_EQ(repair.problems, repair.repaired);
  ASSERT_OK(vault_.Reopen());
  EXPECT_GT(Collect(*vault_).value().removed_packs, 0);
  EXPECT_THAT(Check(true, false), IsEmpty());
  EXPECT_TRUE(vault_.Get("later").value() == expected_.at("later"));
}

TEST_F(DamageTest, CollectionLeavesADamagedPackThatIsStillNeeded) {
  Put("kept", 1000);
  ASSERT_OK(vault_.Put("gone", Noise(1000, 7)));
  ASSERT_OK(vault_->Unlink({kRootNode, "gone"}));
  ASSERT_OK(vault_.Reopen());
  auto [path, bytes] = std::pair<std::string, std::string>(*Stored("packs/").begin());
  bytes[5] ^= 1;
  Replace(path, bytes);
  ASSERT_OK(Retire(*vault_, {.deleted = true}));
  EXPECT_EQ(Collect(*vault_).value().damaged_packs, 1);
  EXPECT_EQ(Stored("packs/"), (Files{{path, bytes}}));
}

TEST_F(DamageTest, WhatAGapLeavesNamelessGoesToLostAndFound) {
  const Files before = Stored();
  Put("d/lost", 100);
  Put("edited", 100);
  const std::vector<std::string> lost = NewSegments(before);
  ASSERT_OK(vault_.Open());
  Put("d/later", 100);
  Put("edited", 200);
  Put("whole", 100);
  const std::string directory = "lost+found/" + vault_.Stat("d")->node.Hex();
  const std::string file = "lost+found/" + vault_.Stat("edited")->node.Hex();
  ASSERT_OK(vault_.Close());
  for (const std::string& path : lost) Replace(path, "garbage");
  DeleteIndex();

  ASSERT_OK(vault_.Open());
  EXPECT_THAT(vault_->GetStatus()->damage, testing::Not(IsEmpty()));
  Check(false, true);
  ASSERT_OK(vault_.Reopen());
  expected_ = {{directory + "/later", expected_["d/later"]},
               {file, expected_["edited"]},
               {"whole", expected_["whole"]}};
  EXPECT_THAT(Unreadable(), IsEmpty());
  EXPECT_EQ(vault_.Stat(file)->mode, S_IFREG | 0600);
  EXPECT_EQ(ListPrefix(*vault_, "", 100)->entries.size(), 5);
}

TEST_F(DamageTest, ARepairCutShortLosesNothing) {
  Put("a", 100);
  ASSERT_OK(vault_.Close());
  const SimulatedDisk whole(vault_.disk(), 1);
  for (uint64_t step = 0, finished = 0; finished == 0; ++step) {
    ASSERT_LT(step, 1000);
    vault_.Restore(whole);
    ASSERT_OK(vault_.Open());
    vault_.disk().CutPowerAfter(step);
    const CheckOptions options{.repair = true, .report = [](const Problem&) { return Ok(); }};
    if (CheckVault(*vault_, options).ok()) finished = step;
    vault_.CutPower();
    ASSERT_OK(vault_.Open());
    ASSERT_THAT(Unreadable(), IsEmpty()) << step;
  }
}

TEST_F(DamageTest, AJournalLeftByACrashLosesOnlyTheDamagedFlush) {
  for (const char* key : {"a", "b", "c"}) Put(key, 1000);
  vault_.CutPower();
  auto [path, bytes] = std::pair<std::string, std::string>(*Stored("journal/").begin());
  bytes[bytes.size() / 2] ^= 1;
  Replace(path, bytes);
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(PosixErrorOf(vault_.Stat("b").status()), ENOENT);
  expected_.erase("b");
  EXPECT_THAT(Unreadable(), IsEmpty());
  EXPECT_THAT(Check(false, false).at(0).description, HasSubstr("journal"));
}

TEST_F(DamageTest, AnOldJournalPutBackChangesNothing) {
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("file"));
  ASSERT_OK(file->Write(0, "draft"));
  ASSERT_OK(file->Sync());
  const Files journal = Stored("journal/");
  ASSERT_OK(file->Close());
  Put("file", 100);
  ASSERT_OK(vault_.Close());
  for (const auto& [path, bytes] : journal) Replace(path, bytes);
  DeleteIndex();
  ASSERT_OK(vault_.Open());
  EXPECT_THAT(Unreadable(), IsEmpty());
  EXPECT_THAT(Stored("journal/"), IsEmpty());
}

}  // namespace
}  // namespace cipherfs
