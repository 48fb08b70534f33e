#include <absl/cleanup/cleanup.h>

#include <cerrno>
#include <ostream>

#include "tests/storage/cas/cas_fixture.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

using CasAnchoringTest = CasFixture;

TEST_F(CasAnchoringTest, MakesThreeMissingLevelsAndTheShardOneByOne) {
  std::vector<std::string> made;
  disk_.SetHook([&](Call call, const std::string& name) {
    if (call == Call::kMakeDirectory) made.push_back(name);
    return 0;
  });
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_THAT(made, ElementsAre("a", "b", "root", "ba"));
  EXPECT_EQ(cas->Get(name_, 3).value(), kBytes);
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
}

TEST_F(CasAnchoringTest, MakesNoDirectoryWhenAllExist) {
  fs::create_directories(scratch_ / kShard);
  ASSERT_OK(Open()->Put(kBytes));
  EXPECT_EQ(disk_.Count(Call::kMakeDirectory), 0);
}

TEST_F(CasAnchoringTest, RelativeRootOutlastsAChangeOfDirectory) {
  const absl::Cleanup restore = [previous = fs::current_path()] { fs::current_path(previous); };
  fs::current_path(scratch_.path());
  ASSERT_OK_AND_ASSIGN(const auto cas, OpenCas(disk_, "./a/b/root", random_));
  fs::current_path(scratch_ / "a");
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(cas->path(), scratch_ / "a/b/root");
  EXPECT_EQ(cas->OpenLeaf(name_).value()->path(), scratch_ / kLeaf);
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
}

TEST_F(CasAnchoringTest, RefusesALinkedAncestorWithOrWithoutARootBehindIt) {
  fs::create_directory(scratch_ / "target");
  fs::create_directory_symlink("target", scratch_ / "a");
  EXPECT_EQ(ErrnoOf(TryOpen()), ENOTDIR);
  EXPECT_TRUE(fs::is_empty(scratch_ / "target"));

  fs::create_directories(scratch_ / "target/b/root");
  EXPECT_EQ(ErrnoOf(TryOpen()), ENOTDIR);
  EXPECT_TRUE(fs::is_empty(scratch_ / "target/b/root"));
}

TEST_F(CasAnchoringTest, RefusesALinkedRoot) {
  fs::create_directories(scratch_ / "a/b/target");
  fs::create_directory_symlink("target", scratch_ / "a/b/root");
  EXPECT_EQ(ErrnoOf(TryOpen()), ENOTDIR);
}

TEST_F(CasAnchoringTest, RefusesALinkedShardOrLeafEvenToTheRightBytes) {
  for (const auto& [linked, error] : {std::pair(kShard, ENOTDIR), std::pair(kLeaf, ELOOP)}) {
    const auto cas = Open();
    ASSERT_OK(cas->Put(kBytes));
    fs::rename(scratch_ / linked, scratch_ / "target");
    fs::create_symlink(scratch_ / "target", scratch_ / linked);

    EXPECT_EQ(ErrnoOf(cas->Put(kBytes)), error);
    EXPECT_EQ(ErrnoOf(StageAndPublish(*cas, kBytes)), error);
    EXPECT_EQ(ErrnoOf(cas->Get(name_, 3)), error);
    EXPECT_EQ(ErrnoOf(cas->Inspect(name_, true)), error);
    EXPECT_EQ(ErrnoOf(cas->OpenLeaf(name_)), error);
    EXPECT_EQ(cas->counters().anchoring_failures, 5);
    fs::remove(scratch_ / linked);
    fs::remove_all(scratch_ / "target");
  }
}

TEST_F(CasAnchoringTest, OpeningFailsIfTheRootIsReplacedMeanwhile) {
  disk_.BeforeNext(Call::kList, [&] {
    fs::rename(scratch_ / "a", scratch_ / "detached");
    fs::create_directories(scratch_ / "a/b/root");
  });
  EXPECT_EQ(ErrnoOf(TryOpen()), ESTALE);
}

TEST_F(CasAnchoringTest, TwoCreatorsOfOneShardBothSucceed) {
  const auto cas = Open();
  disk_.BeforeNext(Call::kMakeDirectory, [&] { EXPECT_OK(Open()->Put(kBytes, ".other")); });
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(FilesUnder(scratch_ / kShard).size(), 2);
}

TEST_F(CasAnchoringTest, TwoWritersOfOneDigestConvergeWithOneHash) {
  auto cas = Open();
  // The second opens, and so sweeps, while the first has a temporary file.
  disk_.BeforeNext(Call::kRename, [&] { EXPECT_OK(Open()->Put(kBytes)); });
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(disk_.bytes_read(), kBytes.size());
  EXPECT_EQ(cas->counters().converged_writers, 1);
  cas.reset();
  EXPECT_THAT(FilesUnder(scratch_.path()), ElementsAre(kLeaf));
}

TEST_F(CasAnchoringTest, LeafSwappedRightAfterItsRenameFailsThePublish) {
  const auto cas = Open();
  ASSERT_OK_AND_ASSIGN(StagedLeaf staged, cas->Stage(name_, 3));
  disk_.BeforeNext(Call::kSyncDirectory, [&] { WritePlainFile(scratch_ / kLeaf, "xyz"); });
  EXPECT_EQ(ErrnoOf(cas->Publish(std::move(staged), kBytes)), ESTALE);
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
}

TEST_F(CasAnchoringTest, InnerErrorIsNotMaskedByTheClosingCheck) {
  const auto cas = Open();
  disk_.SetHook([&](Call call, const std::string& /*name*/) {
    if (call != Call::kWrite) return 0;
    fs::rename(scratch_ / "a", scratch_ / "detached");
    return ENOSPC;
  });
  EXPECT_EQ(ErrnoOf(cas->Put(kBytes)), ENOSPC);
  EXPECT_TRUE(fs::is_empty(scratch_ / "detached/b/root/ba"));
}

struct Replacement {
  std::string directory;
  bool by_link = false;

  friend std::ostream& operator<<(std::ostream& out, const Replacement& replacement) {
    return out << replacement.directory << (replacement.by_link ? " by link" : " by directory");
  }
};

class CasReplacementTest : public CasFixture, public testing::WithParamInterface<Replacement> {
 protected:
  std::string Victim() const { return scratch_ / GetParam().directory; }
  static int ExpectedError() { return GetParam().by_link ? ENOTDIR : ESTALE; }
  static std::string DetachedLeaf() {
    return "detached" + std::string(kLeaf).substr(GetParam().directory.size());
  }

  // Moves the directory away, and puts a copy, or a link to a copy, in its place.
  void ReplaceByCopy() const {
    fs::rename(Victim(), scratch_ / "detached");
    const std::string copy = GetParam().by_link ? scratch_ / "alias" : Victim();
    fs::copy(scratch_ / "detached", copy, fs::copy_options::recursive);
    if (GetParam().by_link) fs::create_directory_symlink(copy, Victim());
  }

  void ReplaceByEmptyTree() const {
    fs::rename(Victim(), scratch_ / "detached");
    if (GetParam().by_link) {
      fs::create_directory(scratch_ / "alias");
      fs::create_directory_symlink(scratch_ / "alias", Victim());
    }
    fs::create_directories(scratch_ / kShard);
  }

  // Puts the directory back, and checks that the leaf has to be opened and hashed anew.
  void ExpectNothingCached(Cas& cas) {
    fs::remove_all(Victim());
    fs::rename(scratch_ / "detached", Victim());
    disk_.ResetCounts();
    ASSERT_OK(cas.OpenLeaf(name_));
    EXPECT_GT(disk_.Count(Call::kOpen), 0);
    EXPECT_OK(cas.Put(kBytes));
    EXPECT_EQ(disk_.bytes_read(), kBytes.size());
  }
};

TEST_P(CasReplacementTest, DuringAPublishLeavesTheBytesOnlyInTheDetachedDirectory) {
  for (const Call moment : {Call::kAllocate, Call::kWrite, Call::kSyncData, Call::kRename}) {
    auto cas = Open();
    disk_.BeforeNext(moment, [&] { ReplaceByEmptyTree(); });
    EXPECT_EQ(ErrnoOf(cas->Put(kBytes)), ExpectedError());
    EXPECT_EQ(cas->counters().anchoring_failures, 1);

    std::vector<std::string> holders = FilesUnder(scratch_.path());
    std::erase_if(holders, [&](const std::string& file) { return fs::is_empty(scratch_ / file); });
    EXPECT_THAT(holders, ElementsAre(DetachedLeaf()));
    ExpectNothingCached(*cas);
    ASSERT_OK(cas->Remove(name_));
  }
}

TEST_P(CasReplacementTest, DuringAReadFailsThoughTheAliasHoldsTheSameObject) {
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes));
  ASSERT_OK(cas->OpenLeaf(name_));
  disk_.BeforeNext(Call::kRead, [&] { ReplaceByCopy(); });
  EXPECT_EQ(ErrnoOf(cas->Get(name_, 3)), ExpectedError());
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
  EXPECT_EQ(cas->counters().cache_invalidations, 1);
  ExpectNothingCached(*cas);
}

TEST_P(CasReplacementTest, DuringAnyOtherTransactionFailsIt) {
  const std::vector<std::function<Status(Cas&)>> transactions = {
      [&](Cas& cas) { return cas.Inspect(name_, true).status(); },
      [&](Cas& cas) { return cas.OpenLeaf(name_).status(); },
      [&](Cas& cas) { return cas.Put(kBytes).status(); },
      [&](Cas& cas) { return cas.Remove(name_); },
  };
  for (const auto& transaction : transactions) {
    const auto cas = Open();
    ASSERT_OK(cas->Put(kBytes));
    bool replaced = false;
    disk_.SetHook([&](Call /*call*/, const std::string& name) {
      if (name == name_.FileName() && !std::exchange(replaced, true)) {
        ReplaceByCopy();
      }
      return 0;
    });
    EXPECT_EQ(ErrnoOf(transaction(*cas)), ExpectedError());
    disk_.SetHook({});
    EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
    if (&transaction != &transactions.back()) ExpectNothingCached(*cas);
    fs::remove_all(scratch_ / "alias");
  }
}

TEST_P(CasReplacementTest, AfterAdmissionDoesNotDisturbRangeReads) {
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes));
  ASSERT_OK(cas->OpenLeaf(name_));
  ReplaceByEmptyTree();
  disk_.ResetCounts();
  std::string tail(2, '\0');
  ASSERT_OK(cas->OpenLeaf(name_).value()->ReadAt(1, tail));
  EXPECT_EQ(tail, "bc");
  EXPECT_EQ(disk_.Count(Call::kOpen), 0);
}

INSTANTIATE_TEST_SUITE_P(AncestorRootOrShard, CasReplacementTest,
                         testing::Values(Replacement{"a", true}, Replacement{"a", false},
                                         Replacement{"a/b/root", true},
                                         Replacement{"a/b/root", false},
                                         Replacement{"a/b/root/ba", true},
                                         Replacement{"a/b/root/ba", false}));

}  // namespace
}  // namespace cipherfs
