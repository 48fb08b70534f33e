#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>

#include "tests/storage/cas/cas_fixture.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

using CasTest = CasFixture;

std::vector<LeafName> AllLeaves(Cas& cas) {
  std::vector<LeafName> names;
  EXPECT_OK(cas.ForEach([&](const LeafName& name) {
    names.push_back(name);
    return Ok();
  }));
  return names;
}

TEST_F(CasTest, ListsLeavesWithTheirSuffixesAndIgnoresStrangers) {
  const auto cas = Open();
  const LeafName suffixed{name_.digest, std::string(LeafName::kMaxSuffixBytes, 's')};
  ASSERT_OK(cas->Put(kBytes));
  ASSERT_OK(cas->Put(kBytes, suffixed.suffix));
  ASSERT_OK(cas->Put(""));
  ASSERT_OK_AND_ASSIGN(const StagedLeaf staged, cas->Stage(NameOf("staged"), 6));
  WritePlainFile(scratch_ / "a/b/root/notes", "");
  WritePlainFile(scratch_ / kShard + "/abcd", "");
  EXPECT_THAT(AllLeaves(*cas), UnorderedElementsAre(name_, suffixed, NameOf("")));
  EXPECT_EQ(cas->Get(NameOf(""), 0).value(), "");

  int visits = 0;
  EXPECT_TRUE(IsDamage(cas->ForEach([&](const LeafName& /*name*/) {
    ++visits;
    return Damage("stop");
  })));
  EXPECT_EQ(visits, 1);
}

TEST_F(CasTest, RefusesBadSuffixesAndSizes) {
  const auto cas = Open();
  for (const std::string& suffix : {std::string("/../x"), std::string(1, '\0'),
                                    std::string(LeafName::kMaxSuffixBytes + 1, 's')}) {
    EXPECT_EQ(FailureOf(cas->Put(kBytes, suffix).status()), Failure::kBadInput);
    EXPECT_EQ(FailureOf(cas->Get({name_.digest, suffix}, 3).status()), Failure::kBadInput);
  }
  EXPECT_EQ(FailureOf(cas->Publish(cas->Stage(name_, 4).value(), kBytes)), Failure::kBadInput);
  EXPECT_EQ(FailureOf(cas->Publish({}, "")), Failure::kBadInput);
  EXPECT_TRUE(FilesUnder(scratch_ / kShard).empty());
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_TRUE(IsDamage(cas->Get(name_, 2)));
}

TEST_F(CasTest, RemovedLeafIsAbsentButStaysReadableToItsHolders) {
  const auto cas = Open();
  EXPECT_EQ(ErrnoOf(cas->Inspect(name_, false)), ENOENT);
  ASSERT_OK(cas->Put(kBytes));
  ASSERT_OK_AND_ASSIGN(const auto held, cas->OpenLeaf(name_));
  ASSERT_OK(cas->Remove(name_));
  EXPECT_EQ(ErrnoOf(cas->OpenLeaf(name_)), ENOENT);
  EXPECT_EQ(ErrnoOf(cas->Get(name_, 3)), ENOENT);
  EXPECT_EQ(ErrnoOf(cas->Remove(name_)), ENOENT);
  EXPECT_EQ(ErrnoOf(cas->Inspect(name_, false)), ENOENT);
  EXPECT_EQ(ReadWholeFile(*held, 3).value(), kBytes);
}

TEST_F(CasTest, LeafRemovedWhileBeingOpenedIsNotAdmitted) {
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes));
  bool removed = false;
  disk_.SetHook([&](Call /*call*/, const std::string& name) {
    if (name == "/" && !std::exchange(removed, true)) {
      EXPECT_OK(cas->Remove(name_));
    }
    return 0;
  });
  EXPECT_OK(cas->OpenLeaf(name_));
  EXPECT_EQ(ErrnoOf(cas->OpenLeaf(name_)), ENOENT);
}

TEST_F(CasTest, WrongLeafIsNeverPresentAndIsReplacedByAWrite) {
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes));
  for (const char* wrong : {"abd", "ab", "abcd", ""}) {
    WritePlainFile(scratch_ / kLeaf, wrong);
    EXPECT_TRUE(IsDamage(cas->Inspect(name_, true)));
    EXPECT_TRUE(IsDamage(cas->Get(name_, 10)));
    ASSERT_OK(cas->OpenLeaf(name_));
    ASSERT_OK(cas->Put(kBytes));
    EXPECT_EQ(ReadWholeFile(*cas->OpenLeaf(name_).value(), 10).value(), kBytes);
  }
  EXPECT_EQ(cas->counters().converged_writers, 0);
  EXPECT_EQ(FilesUnder(scratch_ / kShard).size(), 1);
}

TEST_F(CasTest, FifoOrUnreadableFileUnderALeafsNameIsReplacedToo) {
  std::filesystem::create_directories(scratch_ / kShard);
  ASSERT_EQ(mkfifo((scratch_ / kLeaf).c_str(), 0600), 0);
  EXPECT_TRUE(IsDamage(Open()->Inspect(name_, true)));
  ASSERT_OK(Open()->Put(kBytes));
  disk_.FailEvery(Call::kRead, EIO);
  EXPECT_EQ(ErrnoOf(Open()->Inspect(name_, true)), EIO);
  ASSERT_OK(Open()->Put(kBytes));
  EXPECT_EQ(disk_.Count(Call::kRenameOver), 2);
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
}

TEST_F(CasTest, VerifiedLeafIsNotReadAgainUntilItChanges) {
  const auto cas = Open();
  ASSERT_OK(StageAndPublish(*cas, kBytes));
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(disk_.bytes_read(), 0);
  EXPECT_EQ(disk_.Count(Call::kWrite), 1);

  WritePlainFile(scratch_ / kLeaf, std::string(kBytes));
  ASSERT_OK(cas->Put(kBytes));
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(disk_.bytes_read(), kBytes.size());
  EXPECT_EQ(cas->counters().cache_invalidations, 1);
}

TEST_F(CasTest, BothCachesAreBounded) {
  SimulatedDisk memory(1);
  HookedDisk disk(memory);
  const auto cas = OpenCas(disk, "/root", random_).value();
  for (size_t i = 0; i <= Cas::kMaxVerifiedLeaves; ++i) {
    ASSERT_OK(cas->Put(std::to_string(i)));
    ASSERT_OK(cas->OpenLeaf(NameOf(std::to_string(i))));
  }
  EXPECT_EQ(disk.open_descriptors(), Cas::kMaxOpenLeaves + 2);  // And the root and the mark.
  ASSERT_OK(cas->Put("1"));
  EXPECT_EQ(disk.bytes_read(), 0);
  ASSERT_OK(cas->Put("0"));
  EXPECT_EQ(disk.bytes_read(), 1);
}

TEST_F(CasTest, PublishingToAKnownShardSyncsTheFileAndTheShardOnly) {
  const auto cas = Open();
  ASSERT_OK(cas->Put(kBytes, ".first"));
  disk_.ResetCounts();
  ASSERT_OK(cas->Put(kBytes));
  EXPECT_EQ(disk_.Count(Call::kSyncData), 1);
  EXPECT_EQ(disk_.Count(Call::kSyncDirectory), 1);
}

TEST_F(CasTest, OpeningAfterACleanCloseListsNoShard) {
  ASSERT_OK(Open()->Put(kBytes));
  disk_.ResetCounts();
  ASSERT_OK(TryOpen());
  EXPECT_EQ(disk_.Count(Call::kList), 1);
  EXPECT_THAT(FilesUnder(scratch_.path()), ElementsAre(kLeaf));
}

TEST_F(CasTest, AbandonedStagingLeavesNothingEvenIfItOutlivesTheStore) {
  {
    StagedLeaf staged = Open()->Stage(name_, 3).value();
    staged = Open()->Stage(name_, 3).value();
    EXPECT_EQ(FilesUnder(scratch_ / kShard).size(), 1);
  }
  EXPECT_TRUE(FilesUnder(scratch_.path()).empty());
}

TEST_F(CasTest, WritesAlignedBytesDirectlyWithoutReadingPastThem) {
  constexpr size_t kMapped = kMiB + (64 * kKiB);
  const auto unmap = [](char* pages) { munmap(pages, 2 * kMapped); };
  const std::unique_ptr<char, decltype(unmap)> pages(static_cast<char*>(
      mmap(nullptr, 2 * kMapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
  ASSERT_EQ(mprotect(pages.get(), kMapped, PROT_READ | PROT_WRITE), 0);
  random_.Fill({pages.get(), kMapped});
  const std::string_view all(pages.get(), kMapped);

  const auto cas = Open();
  const auto round_trip = [&](std::string_view bytes) {
    disk_.ResetCounts();
    ASSERT_OK(StageAndPublish(*cas, bytes));
    EXPECT_TRUE(cas->Get(NameOf(bytes), kMapped).value() == bytes);
  };
  for (const std::string_view bytes : {all, all.substr(0, kMapped - 1)}) {
    round_trip(bytes);
    EXPECT_GT(disk_.Count(Call::kSetDirect), 0);
  }
  for (const std::string_view bytes : {all.substr(1), all.substr(0, kMiB - 1)}) {
    round_trip(bytes);
    EXPECT_EQ(disk_.Count(Call::kSetDirect), 0);
  }

  disk_.FailEvery(Call::kSetDirect, EINVAL);
  round_trip(all.substr(0, kMiB + 1));
  // A file system that takes the flag but not the alignment.
  disk_.SetHook([&](Call call, const std::string& /*name*/) {
    return call == Call::kWrite && disk_.Count(Call::kSetDirect) == 1 ? EINVAL : 0;
  });
  round_trip(all.substr(0, kMiB + 2));
}

TEST_F(CasTest, WorksWithoutFallocate) {
  disk_.FailEvery(Call::kAllocate, EOPNOTSUPP);
  ASSERT_OK(Open()->Put(kBytes));
  EXPECT_EQ(ReadWholeFile(scratch_ / kLeaf), kBytes);
}

TEST_F(CasTest, AnyFailingCallIsReportedOrHarmlessAndLeaksNothing) {
  const auto everything = [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const auto cas, TryOpen());
    CFS_RETURN_IF_ERROR(cas->Put(kBytes).status());
    CFS_RETURN_IF_ERROR(StageAndPublish(*cas, kBytes));
    CFS_RETURN_IF_ERROR(cas->Get(name_, 3).status());
    CFS_RETURN_IF_ERROR(cas->OpenLeaf(name_).status());
    return cas->ForEach([&](const LeafName& name) { return cas->Remove(name); });
  };
  for (int failing = 0;; ++failing) {
    std::filesystem::remove_all(scratch_ / "a");
    int made = 0;
    disk_.SetHook(
        [&](Call /*call*/, const std::string& /*name*/) { return made++ == failing ? EMFILE : 0; });
    const Status status = everything();
    disk_.SetHook({});
    if (made <= failing) break;
    ASSERT_TRUE(status.ok() || ErrnoOf(status) == EMFILE) << status;
    ASSERT_EQ(disk_.open_descriptors(), 0) << "call " << failing;
  }
}

TEST_F(CasTest, ThreadsWritingTheSameLeavesAllSucceed) {
  constexpr int kLeaves = 20;
  auto cas = Open();
  {
    std::vector<std::jthread> writers(4);
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        for (int i = 0; i < kLeaves; ++i) {
          EXPECT_OK(cas->Put(std::to_string(i)));
          EXPECT_OK(cas->OpenLeaf(NameOf(std::to_string(i))));
        }
      });
    }
  }
  cas.reset();
  EXPECT_EQ(FilesUnder(scratch_.path()).size(), kLeaves);
}

}  // namespace
}  // namespace cipherfs
