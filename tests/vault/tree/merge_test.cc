#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>
#include <regex>

#include "tests/support/status_checks.h"
#include "tests/vault/tree/replica.h"
#include "vault/tree/conflict_name.h"

namespace cipherfs {
namespace {

using Contents = std::map<std::string, std::string>;

class MergeTest : public testing::Test {
 protected:
  // Exchanges all records. Conflict names lose their dates and tags.
  Contents Merge() {
    EXPECT_OK(a_.Receive(b_.records()));
    EXPECT_OK(b_.Receive(a_.records()));
    EXPECT_EQ(a_.Dump(), b_.Dump());
    Contents contents;
    for (const auto& [path, text] : a_.Contents()) {
      contents[std::regex_replace(path, std::regex(" 2027-01-15 [0-9a-f]{6}\\)"), ")")] = text;
    }
    return contents;
  }

  std::string PathOf(const std::string& text) {
    for (const auto& [path, found] : a_.Contents()) {
      if (found == text) return path;
    }
    return "";
  }

  void MakeConflict() {
    ASSERT_OK(a_.Write("f.txt", "base"));
    Merge();
    ASSERT_OK(a_.Write("f.txt", "from a"));
    ASSERT_OK(b_.Write("f.txt", "from b"));
    ASSERT_EQ(Merge(), (Contents{{"f.txt", "from b"}, {"f (conflict a).txt", "from a"}}));
    ASSERT_EQ(a_.totals().conflicts(), 1);
  }

  FakeClock clock_;
  Replica a_{"a", 0xA000000, clock_};
  Replica b_{"b", 0xB000001, clock_};
};

TEST_F(MergeTest, RemovingAConflictCopyResolvesIt) {
  MakeConflict();
  ASSERT_OK(a_.Remove(PathOf("from a")));
  EXPECT_EQ(Merge(), (Contents{{"f.txt", "from b"}}));
  EXPECT_EQ(a_.totals().conflicts(), 0);
}

TEST_F(MergeTest, RenamingAConflictCopyOverTheWinnerResolvesIt) {
  MakeConflict();
  ASSERT_OK(a_.Rename(PathOf("from a"), "f.txt"));
  EXPECT_EQ(Merge(), (Contents{{"f.txt", "from a"}}));
}

TEST_F(MergeTest, AConflictCopyStaysWhenTheWinnerGoes) {
  MakeConflict();
  ASSERT_OK(a_.Rename("f.txt", "g"));
  ASSERT_OK(b_.Chmod(PathOf("from a"), 0600));
  EXPECT_EQ(Merge(), (Contents{{"g", "from b"}, {"f (conflict a).txt", "from a"}}));
}

TEST_F(MergeTest, EditingAConflictCopyTakesNoName) {
  MakeConflict();
  ASSERT_OK(a_.Write(PathOf("from a"), "edited"));
  EXPECT_EQ(Merge(), (Contents{{"f.txt", "from b"}, {"f (conflict a).txt", "edited"}}));
}

TEST_F(MergeTest, TwoFilesUnderOneName) {
  ASSERT_OK(b_.Write("other", "from b"));
  ASSERT_OK(a_.Write("f", "from a"));
  ASSERT_OK(b_.Rename("other", "f"));
  EXPECT_EQ(Merge(), (Contents{{"f", "from b"}, {"f (conflict a)", "from a"}}));
}

TEST_F(MergeTest, TwoDirectoriesUnderOneNameAreOne) {
  for (Replica* replica : {&a_, &b_}) {
    ASSERT_OK(replica->MakeDirectory("d"));
    ASSERT_OK(replica->MakeDirectory("d/e"));
  }
  ASSERT_OK(a_.Write("d/e/x", "1"));
  ASSERT_OK(b_.Write("d/e/y", "2"));
  EXPECT_EQ(Merge(), (Contents{{"d", "/"}, {"d/e", "/"}, {"d/e/x", "1"}, {"d/e/y", "2"}}));
  ASSERT_OK(a_.Rename("d/e", "e"));
  ASSERT_OK(a_.Remove("d"));
  ASSERT_OK(a_.Remove("e/x"));
  EXPECT_EQ(PosixErrorOf(a_.Remove("e")), ENOTEMPTY);
  EXPECT_EQ(Merge(), (Contents{{"e", "/"}, {"e/y", "2"}}));
}

TEST_F(MergeTest, ADirectoryKeepsItsNameFromAFile) {
  ASSERT_OK(a_.MakeDirectory("n"));
  ASSERT_OK(b_.Write("n", "file"));
  EXPECT_EQ(Merge(), (Contents{{"n", "/"}, {"n (conflict b)", "file"}}));
}

TEST_F(MergeTest, AWrittenFileOutlivesTheRemovalOfItsPath) {
  ASSERT_OK(a_.MakeDirectory("d"));
  ASSERT_OK(a_.MakeDirectory("d/e"));
  ASSERT_OK(a_.Write("d/e/f", "base"));
  Merge();
  ASSERT_OK(b_.Write("d/e/f", "edited"));
  ASSERT_OK(b_.Write("d/new", "made"));
  for (const char* path : {"d/e/f", "d/e", "d"}) ASSERT_OK(a_.Remove(path));
  EXPECT_EQ(Merge(), (Contents{{"d", "/"}, {"d/e", "/"}, {"d/e/f", "edited"}, {"d/new", "made"}}));
  ASSERT_OK(a_.Remove("d/e/f"));
  ASSERT_OK(a_.Remove("d/new"));
  EXPECT_EQ(Merge(), (Contents{{"d", "/"}, {"d/e", "/"}}));
}

TEST_F(MergeTest, AnEditFollowsARename) {
  ASSERT_OK(a_.Write("f", "base"));
  Merge();
  ASSERT_OK(a_.Rename("f", "g"));
  ASSERT_OK(b_.Write("f", "edited"));
  EXPECT_EQ(Merge(), (Contents{{"g", "edited"}}));
}

TEST_F(MergeTest, TheLaterRenameRemovalOrAttributeWins) {
  for (const char* name : {"1", "2", "3"}) ASSERT_OK(a_.Write(name, name));
  Merge();
  ASSERT_OK(a_.Remove("1"));
  ASSERT_OK(b_.Rename("1", "kept"));
  ASSERT_OK(b_.Rename("2", "gone"));
  ASSERT_OK(a_.Remove("2"));
  ASSERT_OK(b_.Chmod("3", 0600));
  ASSERT_OK(a_.Chmod("3", 0640));
  ASSERT_OK(a_.Rename("3", "early"));
  ASSERT_OK(b_.Rename("3", "late"));
  EXPECT_EQ(Merge(), (Contents{{"kept", "1"}, {"late", "3"}}));
  EXPECT_EQ(a_.Stat("late")->mode, S_IFREG | 0640);
}

TEST_F(MergeTest, TheLaterOfTwoMovesIntoEachOtherIsDropped) {
  ASSERT_OK(a_.MakeDirectory("x"));
  ASSERT_OK(a_.MakeDirectory("y"));
  Merge();
  ASSERT_OK(a_.Rename("x", "y/x"));
  ASSERT_OK(b_.Rename("y", "x/y"));
  EXPECT_EQ(Merge(), (Contents{{"y", "/"}, {"y/x", "/"}}));
}

TEST(ConflictNameTest, FitsAndKeepsCharactersWhole) {
  std::string name;
  for (int i = 0; i < 83; ++i) name += "語";
  const std::string copy = ConflictName(name + ".txt", "a/b", 0, {.time = 0xABCDEF});
  EXPECT_EQ(copy, name.substr(0, 210) + " (conflict a_b 1970-01-01 abcdef).txt");
  EXPECT_EQ(ConflictName(".profile", "d", 0, {}), ".profile (conflict d 1970-01-01 000000)");
}

// Random work on three devices that sync now and then.
class Convergence {
 public:
  explicit Convergence(uint64_t seed) : random_(seed) {
    for (const char* device : {"a", "b", "c"}) replicas_.emplace_back(device, random_(), clock_);
  }

  void Run(int steps) {
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) {
      Replica& replica = replicas_[random_() % replicas_.size()];
      if (random_() % 8 == 0) {
        ASSERT_OK(replica.Receive(std::vector(replicas_[random_() % replicas_.size()].records())));
      } else {
        Operate(replica, "text " + std::to_string(step));
      }
    }
  }

  void ExpectOneStateInAnyOrder() {
    Replica& first = replicas_.front();
    for (const Replica& other : replicas_) ASSERT_OK(first.Receive(std::vector(other.records())));
    const std::string dump = first.Dump();
    for (Replica& other : replicas_) {
      ASSERT_OK(other.Receive(std::vector(first.records())));
      EXPECT_EQ(other.Dump(), dump);
    }
    std::vector<std::string> shuffled = first.records();
    std::ranges::shuffle(shuffled, random_);
    Replica fresh("fresh", 1, clock_);
    ASSERT_OK(fresh.Receive(shuffled));
    EXPECT_EQ(fresh.Dump(), dump);
    for (const auto& [snapshot, shown] : snapshots_) {
      EXPECT_EQ(first.Dump(snapshot), shown);
      EXPECT_EQ(fresh.Dump(snapshot), shown);
    }
    EXPECT_EQ(fresh.Contents({.time = clock_.Now()}), first.Contents());

    for (const auto& [path, text] : first.Contents()) must_survive_.erase(text);
    EXPECT_THAT(must_survive_, testing::IsEmpty()) << dump;
  }

 private:
  std::string PickPath(const Contents& contents, bool existing) {
    std::vector<std::string> paths = {existing ? "none" : ""};
    for (const auto& [path, text] : contents) {
      if (existing || text == "/") paths.push_back(existing ? path : path + "/");
    }
    const std::string& path = paths[random_() % paths.size()];
    return existing ? path : path + "pqr"[random_() % 3];
  }

  // Whatever merging has done, an operation must change what it names and nothing else.
  void Operate(Replica& replica, const std::string& text) {
    const Contents before = replica.Contents();
    const std::string from = PickPath(before, true);
    const std::string to = PickPath(before, random_() % 4 == 0);
    Contents expected = before;
    const auto displace = [&](const std::string& path) {
      if (const auto old = expected.extract(path)) must_survive_.erase(old.mapped());
    };
    switch (random_() % 6) {
      case 0:
        if (replica.MakeDirectory(to).ok()) expected[to] = "/";
        break;
      case 1:
        if (replica.Remove(from).ok()) displace(from);
        break;
      case 2:
        if (!replica.Rename(from, to).ok() || from == to) break;
        displace(to);
        for (const auto& [path, moved] : before) {
          if (path != from && !path.starts_with(from + "/")) continue;
          expected.erase(path);
          expected[to + path.substr(from.size())] = moved;
        }
        break;
      case 3:
        replica.Chmod(from, random_() % 0777).IgnoreError();
        break;
      default:
        if (!replica.Write(to, text).ok()) break;
        displace(to);
        expected[to] = text;
        must_survive_.insert(text);
    }
    EXPECT_EQ(replica.Contents(), expected) << from << " -> " << to;
    if (random_() % 10 != 0) return;
    const Moment snapshot = replica.Snapshot();
    EXPECT_EQ(replica.Contents(snapshot), expected);
    snapshots_.emplace_back(snapshot, replica.Dump(snapshot));
  }

  std::mt19937_64 random_;
  FakeClock clock_;
  std::deque<Replica> replicas_;
  std::vector<std::pair<Moment, std::string>> snapshots_;  // Late records must not change them.
  std::set<std::string> must_survive_;  // Written, and neither replaced nor removed by anyone.
};

TEST(ConvergenceTest, AnyOrderGivesOneStateAndLosesNoWrite) {
  for (uint64_t seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Convergence devices(seed);
    devices.Run(150);
    devices.ExpectOneStateInAnyOrder();
  }
}

}  // namespace
}  // namespace cipherfs
