#include "vault/log/segment_log.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <filesystem>

#include "tests/support/hooked_disk.h"
#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"
#include "tests/vault/log/device.h"
#include "vault/members/membership.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Sealed = SegmentLog::Sealed;

constexpr std::array kSegmentRoots = {"segments/", "segments.copy/"};

class SegmentLogTest : public testing::Test {
 protected:
  std::string PathOf(const Sealed& segment, const char* root) const {
    return vault_ / root + LeafPath(segment.digest);
  }
  void HarmBoth(Harm harm, const Sealed& segment, const std::string& substitute = {}) const {
    for (const char* root : kSegmentRoots) Inflict(harm, PathOf(segment, root), substitute);
  }
  static auto Names(const Sealed& segment) { return HasSubstr(LeafPath(segment.digest)); }

  const ScratchVault vault_;
  HookedDisk disk_{SystemDisk()};
  LogDevice device_{vault_.path(), disk_};
};

TEST_F(SegmentLogTest, ChainsSegmentsAndLogs) {
  EXPECT_THAT(device_.log().Frontier(), IsEmpty());
  const Sealed first = device_.Write("first");
  const Sealed second = device_.Write("second");
  device_.Reopen();
  const Sealed third = device_.Write("third");

  EXPECT_FALSE(first.header.previous);
  EXPECT_EQ(second.header.previous, first.digest);
  EXPECT_EQ(second.header.sequence, 1);
  EXPECT_NE(third.header.log, second.header.log);
  EXPECT_EQ(third.header.sequence, 0);
  EXPECT_THAT(third.header.frontier, ElementsAre(second.digest));
  EXPECT_THAT(device_.log().Frontier(), ElementsAre(third.digest));
  for (const char* root : kSegmentRoots) {
    EXPECT_EQ(Sha256::Of(Contents(PathOf(third, root))), third.digest);
  }
}

TEST_F(SegmentLogTest, ReadsNoSegmentWhenUpToDateAndReplaysAllInOrderOtherwise) {
  std::vector<std::string> written;
  for (int i = 0; i < 100; ++i) {
    if (i % 7 == 0) device_.Reopen();
    device_.Write(written.emplace_back(std::to_string(i)));
  }
  const std::vector<Digest> frontier = device_.log().Frontier();
  disk_.ResetCounts();
  EXPECT_THAT(device_.Reopen(), IsEmpty());
  EXPECT_EQ(disk_.bytes_read(), 0);
  EXPECT_EQ(device_.log().Frontier(), frontier);

  EXPECT_EQ(device_.Rebuild(), written);
  EXPECT_EQ(device_.log().Frontier(), frontier);
  EXPECT_THAT(device_.Reopen(), IsEmpty());
  EXPECT_THAT(device_.log().damage(), IsEmpty());
  EXPECT_THAT(device_.log().Verify(/*repair=*/false).value(), IsEmpty());
}

TEST_F(SegmentLogTest, ASegmentStoredButNotNotedIsAppliedAtTheNextOpening) {
  device_.Write("noted");
  ASSERT_OK(device_.log().Store(device_.log().Seal("not noted").value()));
  EXPECT_THAT(device_.Reopen(), ElementsAre("not noted"));
  ASSERT_OK(device_.log().Store(device_.log().Seal("refused").value()));
  const auto refuse = [](auto&&... /*segment*/) { return SystemError(EIO, "cannot apply"); };
  EXPECT_EQ(SystemErrorOf(device_.log().CatchUp(refuse)), EIO);
}

TEST_F(SegmentLogTest, TheLogsOfAClonedDirectoryMerge) {
  device_.Write("shared");
  const ScratchDirectory clone;
  std::filesystem::copy(vault_.path(), clone.path(), std::filesystem::copy_options::recursive);
  const Sealed here = device_.Write("here");
  const Sealed there = LogDevice(clone.path()).Write("there");
  Overwrite(PathOf(there, kSegmentRoots[0]), there.bytes);

  EXPECT_THAT(device_.Reopen(), ElementsAre("there"));
  EXPECT_THAT(device_.log().Frontier(), UnorderedElementsAre(here.digest, there.digest));
  const Sealed merge = device_.Write("merge");
  EXPECT_THAT(device_.Rebuild(), ElementsAre("shared", testing::_, testing::_, "merge"));
  EXPECT_THAT(device_.log().Frontier(), ElementsAre(merge.digest));
}

TEST_F(SegmentLogTest, OneBadCopyIsHealed) {
  const Sealed first = device_.Write("first");
  const Sealed second = device_.Write("second");
  for (const char* root : kSegmentRoots) {
    for (const Harm harm : kHarms) {
      SCOPED_TRACE(testing::Message() << root << ", harm " << static_cast<int>(harm));
      const std::string path = PathOf(first, root);
      Inflict(harm, path, PathOf(second, root));
      EXPECT_THAT(device_.Rebuild(), ElementsAre("first", "second"));
      EXPECT_THAT(device_.log().damage(), IsEmpty());
      EXPECT_EQ(Contents(path), first.bytes);

      Inflict(harm, path, PathOf(second, root));
      for (const bool repair : {false, true}) {
        EXPECT_THAT(device_.log().Verify(repair).value(),
                    ElementsAre(FieldsAre(HasSubstr(path), repair)));
      }
      EXPECT_EQ(Contents(path), first.bytes);
    }
  }
}

TEST_F(SegmentLogTest, AMissingCopyOfAnAppliedSegmentIsRestoredOnceThereIsRoom) {
  const Sealed segment = device_.Write("records");
  std::filesystem::remove_all(vault_ / kSegmentRoots[0]);
  disk_.FailEvery(HookedDisk::Call::kMakeDirectory, ENOSPC);
  EXPECT_THAT(device_.Rebuild(), ElementsAre("records"));
  EXPECT_THAT(device_.log().damage(), IsEmpty());
  EXPECT_THAT(device_.log().Verify(/*repair=*/true).value(),
              ElementsAre(FieldsAre(Names(segment), false)));
  EXPECT_EQ(SystemErrorOf(device_.log().Store(segment)), ENOSPC);

  disk_.SetHook({});
  EXPECT_THAT(device_.Reopen(), IsEmpty());
  EXPECT_EQ(Contents(PathOf(segment, kSegmentRoots[0])), segment.bytes);
}

TEST_F(SegmentLogTest, AGapIsSkippedAndReportedUntilItIsFilled) {
  const Sealed first = device_.Write("first");
  const Sealed lost = device_.Write("lost");
  const Sealed last = device_.Write("last");
  for (const Harm harm : kHarms) {
    SCOPED_TRACE(static_cast<int>(harm));
    HarmBoth(harm, lost, PathOf(first, kSegmentRoots[0]));
    EXPECT_THAT(device_.Rebuild(), ElementsAre("first", "last"));
    EXPECT_THAT(device_.log().damage(), ElementsAre(Names(lost)));
    EXPECT_THAT(device_.Reopen(), IsEmpty());
    EXPECT_THAT(device_.log().damage(), ElementsAre(Names(lost)));
    EXPECT_THAT(device_.log().Gaps(), ElementsAre(lost.digest));
    EXPECT_THAT(device_.log().Verify(/*repair=*/true).value(),
                ElementsAre(FieldsAre(Names(lost), false)));

    Overwrite(PathOf(lost, kSegmentRoots[1]), lost.bytes);
    EXPECT_THAT(device_.Reopen(), ElementsAre("lost"));
    EXPECT_THAT(device_.log().Gaps(), IsEmpty());
    EXPECT_THAT(device_.log().damage(), IsEmpty());
    EXPECT_THAT(device_.log().Frontier(), ElementsAre(last.digest));
  }
}

TEST_F(SegmentLogTest, TheIndexRemembersASegmentThatBothCopiesLack) {
  const Sealed segment = device_.Write("records");
  HarmBoth(Harm::kDelete, segment);
  EXPECT_THAT(device_.Reopen(), IsEmpty());
  EXPECT_THAT(device_.log().damage(), ElementsAre(Names(segment)));
  EXPECT_THAT(device_.Write("more").header.frontier, ElementsAre(segment.digest));
}

TEST_F(SegmentLogTest, RunningOutOfDescriptorsIsNotTakenForAGap) {
  const Sealed segment = device_.log().Seal("records").value();
  ASSERT_OK(device_.log().Store(segment));
  disk_.SetHook([&](HookedDisk::Call /*call*/, const std::string& name) {
    return name == segment.digest.Hex().substr(2) ? EMFILE : 0;
  });
  EXPECT_EQ(SystemErrorOf(device_.log().CatchUp([](auto&&... /*segment*/) { return Ok(); })),
            EMFILE);
}

TEST_F(SegmentLogTest, AnotherVaultsSegmentIsReportedAndNeitherAppliedNorCopied) {
  const Sealed own = device_.Write("own");
  const ScratchVault other;
  LogDevice stranger(other.path());
  stranger.Write("the foreign segment's dependency");
  const Sealed foreign = stranger.Write("foreign");
  Overwrite(PathOf(foreign, kSegmentRoots[0]), foreign.bytes);

  EXPECT_THAT(device_.Rebuild(), ElementsAre("own"));
  EXPECT_THAT(device_.log().damage(), ElementsAre(Names(foreign)));
  EXPECT_THAT(device_.log().Frontier(), ElementsAre(own.digest));
  EXPECT_THAT(device_.log().Verify(/*repair=*/true).value(),
              ElementsAre(FieldsAre(HasSubstr("another vault's"), false)));
  EXPECT_THAT(device_.log().Gaps(), IsEmpty());
  EXPECT_THAT(Leaves(vault_ / kSegmentRoots[1]), ElementsAre(LeafPath(own.digest)));
}

TEST_F(SegmentLogTest, VerifyCoversTheKeyFileAndTheMembersToo) {
  Inflict(Harm::kFlip, vault_ / "keys/keyfile", {});
  Inflict(Harm::kFlip, vault_ / "members/" + Leaves(vault_ / "members").front(), {});
  EXPECT_THAT(device_.log().Verify(/*repair=*/true).value(),
              ElementsAre(FieldsAre(HasSubstr("key file"), true),
                          FieldsAre(HasSubstr("member object"), true)));
}

TEST_F(SegmentLogTest, TheRecoveryKeyOpensSegmentsWithoutAnyKeyFile) {
  const Sealed segment = device_.Write("records");
  const Identity recovery = vault_.recovery_key().DeriveIdentity();
  MemberObjects objects;
  Digest vault_id;
  for (const std::string& leaf : Leaves(vault_ / "members")) {
    const std::string bytes = Contents(vault_ / "members/" + leaf);
    objects[Sha256::Of(bytes)] = bytes;
    if (std::holds_alternative<FirstRecord>(MemberObject::Parse(bytes)->content)) {
      vault_id = Sha256::Of(bytes);
    }
  }
  ASSERT_OK_AND_ASSIGN(const Membership membership, Membership::Load(vault_id, objects, recovery));
  EXPECT_EQ(OpenSegment(Contents(PathOf(segment, kSegmentRoots[0])), membership).value().payload,
            "records");
}

TEST(SegmentLogCrashTest, APowerCutAtAnyStepLosesNoStoredSegmentAndIsNoDamage) {
  bool stored = false;
  for (uint64_t step = 0; !stored; ++step) {
    SCOPED_TRACE(step);
    SimulatedDisk disk(step);
    ASSERT_OK(CreateVault("/vault", Pass("password"), QuickOptions(), {.disk = &disk}));
    {
      LogDevice device("/vault", disk);
      device.Write("old");
      disk.CutPowerAfter(step);
      stored = device.log().Store(device.log().Seal("new").value()).ok();
    }
    disk.Reboot();
    LogDevice device("/vault", disk);
    std::vector<std::string> payloads = device.Rebuild();
    if (!stored && payloads.size() == 1) payloads.emplace_back("new");
    EXPECT_THAT(payloads, ElementsAre("old", "new"));
    EXPECT_THAT(device.log().damage(), IsEmpty());
    EXPECT_THAT(device.log().Verify(/*repair=*/false).value(), IsEmpty());
  }
}

}  // namespace
}  // namespace cipherfs
