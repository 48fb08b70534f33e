// Segments that travel between devices.

#include <gmock/gmock.h>

#include <limits>

#include "tests/support/failure_checks.h"
#include "tests/support/status_checks.h"
#include "tests/vault/log/device.h"
#include "tests/vault/members/household.h"
#include "vault/members/not_yet.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Sealed = SegmentLog::Sealed;

class ExchangeTest : public testing::Test {
 protected:
  Status Verdict(const std::string& bytes) {
    return laptop_.log().Inspect(Sha256::Of(bytes), bytes).status();
  }
  // What a device could make without the checks of SegmentLog.
  std::string Forge(const std::string& author, const std::string& signer, uint64_t depth = 1) {
    const auto membership = home_[author].membership();
    const SegmentHeader header{.grant = membership->own()->grant,
                               .epoch = membership->epochs().sealing_epoch().value(),
                               .depth = depth};
    return SealSegment(header, "forged", *membership->epochs().KeyOf(header.epoch),
                       home_[signer].identity().signing, SystemRandom())
        .value();
  }
  void Lose(const Sealed& segment) { home_.LoseLeaf("laptop", "segments", segment.digest); }

  Household home_;
  LogDevice laptop_{home_["laptop"]};
};

TEST_F(ExchangeTest, ANewWriterReadsAllHistoryBeforeItWrites) {
  const Sealed first = laptop_.Write("first");
  const Sealed second = laptop_.Write("second");
  const JoinRequest request = home_.Join("phone");
  LogDevice phone(home_["phone"]);
  EXPECT_EQ(FailureOf(phone.log().CheckMayWrite()), Failure::kNotPermitted);
  EXPECT_EQ(FailureOf(phone.log().Seal("early").status()), Failure::kNotPermitted);

  ASSERT_OK(home_["laptop"].roster().Approve(request, Role::kWriter, laptop_.log().Frontier()));
  home_.Send("laptop", "phone");
  EXPECT_THAT(phone.log().Awaited(second.header), ElementsAre(first.digest));
  EXPECT_EQ(phone.Receive(first), "first");
  EXPECT_TRUE(IsNotYet(phone.log().CheckMayWrite()));
  EXPECT_THAT(phone.log().Awaited(second.header), IsEmpty());
  EXPECT_EQ(phone.Receive(second), "second");
  EXPECT_OK(phone.log().CheckMayWrite());
  EXPECT_EQ(laptop_.Receive(phone.Write("reply")), "reply");
  EXPECT_THAT(laptop_.Rebuild(), ElementsAre("first", "second", "reply"));
}

TEST_F(ExchangeTest, AReaderReadsAndNeverSeals) {
  home_.Admit("reader", Role::kReader);
  LogDevice reader(home_["reader"]);
  EXPECT_EQ(reader.Receive(laptop_.Write("news")), "news");
  EXPECT_EQ(FailureOf(reader.log().CheckMayWrite()), Failure::kNotPermitted);
  EXPECT_EQ(FailureOf(reader.log().Seal("mine").status()), Failure::kNotPermitted);
}

TEST_F(ExchangeTest, AFetchedSegmentLeavesTheOwnChainAlone) {
  home_.Admit("phone", Role::kWriter);
  LogDevice phone(home_["phone"]);
  const Sealed first = laptop_.Write("first");
  const Sealed sealed = laptop_.log().Seal("second").value();
  const Sealed fetched = phone.Write("fetched");
  laptop_.Receive(fetched);
  laptop_.Commit(sealed);
  const Sealed third = laptop_.Write("third");
  EXPECT_EQ(third.header.sequence, 2);
  EXPECT_EQ(third.header.previous, sealed.digest);
  EXPECT_THAT(third.header.frontier, UnorderedElementsAre(sealed.digest, fetched.digest));

  EXPECT_THAT(laptop_.Reopen(), IsEmpty());
  EXPECT_TRUE(laptop_.log().Contains(fetched.digest));
  EXPECT_FALSE(phone.log().Contains(first.digest));
  EXPECT_EQ(laptop_.log().ReadStored(fetched.digest).value(), fetched.bytes);
  const auto at_depth_one = Field(&SegmentPlace::depth, 1);
  EXPECT_THAT(laptop_.log().AppliedInOrder(),
              ElementsAre(at_depth_one, at_depth_one, SegmentPlace{2, sealed.digest},
                          SegmentPlace{3, third.digest}));
}

TEST_F(ExchangeTest, CatchUpPassesTheHeader) {
  const Sealed segment = laptop_.log().Seal("records").value();
  ASSERT_OK(laptop_.log().Store(segment));
  std::vector<SegmentHeader> headers;
  ASSERT_OK(laptop_.log().CatchUp([&](const SegmentHeader& header, std::string_view /*payload*/) {
    headers.push_back(header);
    return Ok();
  }));
  EXPECT_THAT(headers, ElementsAre(segment.header));
}

TEST_F(ExchangeTest, ASegmentWaitsForItsGrantItsEpochAndItsLastByte) {
  home_.Admit("desk", Role::kAdmin);
  const Digest grant = home_.Admit("phone", Role::kWriter, "desk").grant;
  const Sealed segment = LogDevice(home_["phone"]).Write("records");
  EXPECT_TRUE(IsNotYet(Verdict(segment.bytes)));
  const std::array only_grant = {home_["desk"].membership()->objects().at(grant)};
  ASSERT_OK(home_["laptop"].roster().AddMemberObjects(only_grant));
  EXPECT_TRUE(IsNotYet(Verdict(segment.bytes)));
  home_.Send("desk", "laptop");
  EXPECT_OK(Verdict(segment.bytes));
  EXPECT_TRUE(
      IsNotYet(laptop_.log().Inspect(segment.digest, segment.bytes.substr(0, 99)).status()));
}

TEST_F(ExchangeTest, SomeSegmentsAreNeverAcceptable) {
  home_.Admit("reader", Role::kReader);
  Household other(2);
  ASSERT_OK(Verdict(Forge("laptop", "laptop")));
  for (const std::string& bytes :
       {Forge("reader", "reader"), Forge("laptop", "reader"),
        LogDevice(other["laptop"]).Write("foreign").bytes, std::string("junk")}) {
    EXPECT_TRUE(IsRejectedAsTampered(Verdict(bytes)));
    EXPECT_FALSE(IsNotYet(Verdict(bytes)));
  }
}

TEST_F(ExchangeTest, SealingFirstStoresAnEpochForAllKnownMembers) {
  home_.Admit("desk", Role::kAdmin);
  home_.Admit("phone", Role::kReader, "laptop");
  home_.Admit("tablet", Role::kReader, "desk");
  home_.Send("desk", "laptop");
  const Sealed segment = LogDevice(home_["laptop"]).log().Seal("for all").value();
  laptop_.Close();
  home_.Reboot();
  for (const char* name : {"desk", "phone", "tablet"}) {
    home_.Send("laptop", name);
    EXPECT_EQ(LogDevice(home_[name]).Receive(segment), "for all");
  }
}

TEST_F(ExchangeTest, TheGreatestDepthDoesNotWrapAround) {
  constexpr uint64_t kGreatest = std::numeric_limits<uint64_t>::max();
  const std::string bytes = Forge("laptop", "laptop", kGreatest);
  laptop_.Receive({.digest = Sha256::Of(bytes), .bytes = bytes});
  EXPECT_EQ(laptop_.Write("next").header.depth, kGreatest);
}

TEST_F(ExchangeTest, AnAbandonedSegmentIsNoGapAndStillAppliesIfItTurnsUp) {
  const Sealed lost = laptop_.Write("lost");
  laptop_.Write("last");
  Lose(lost);
  laptop_.Rebuild();
  ASSERT_THAT(laptop_.log().Gaps(), ElementsAre(lost.digest));
  laptop_.Commit(laptop_.log().Seal("repair", laptop_.log().Gaps()).value());
  const auto expect_whole = [&] {
    EXPECT_THAT(laptop_.log().Gaps(), IsEmpty());
    EXPECT_THAT(laptop_.log().damage(), IsEmpty());
    EXPECT_THAT(laptop_.log().Verify(/*repair=*/false).value(), IsEmpty());
  };
  expect_whole();
  EXPECT_THAT(laptop_.Reopen(), IsEmpty());
  expect_whole();
  EXPECT_THAT(laptop_.Rebuild(), ElementsAre("last", "repair"));
  expect_whole();

  ASSERT_OK(laptop_.log().Store(lost));
  EXPECT_THAT(laptop_.Reopen(), ElementsAre("lost"));
  expect_whole();
}

TEST_F(ExchangeTest, AnAppliedSegmentThatIsLostIsAGapUntilItIsStoredAgain) {
  const Sealed segment = laptop_.Write("records");
  const std::array<std::function<void()>, 3> ways_to_notice = {
      [&] { laptop_.Reopen(); }, [&] { laptop_.log().Verify(/*repair=*/true).IgnoreError(); },
      [&] { laptop_.log().ReadStored(segment.digest).IgnoreError(); }};
  for (const auto& notice : ways_to_notice) {
    Lose(segment);
    notice();
    EXPECT_THAT(laptop_.log().Gaps(), ElementsAre(segment.digest));
    EXPECT_THAT(laptop_.log().AppliedInOrder(), IsEmpty());
    ASSERT_OK(laptop_.log().Store(segment));
    EXPECT_THAT(laptop_.log().Gaps(), IsEmpty());
    EXPECT_THAT(laptop_.log().damage(), IsEmpty());
  }
  EXPECT_TRUE(FailsWith(laptop_.log().ReadStored(Sha256::Of("never seen")), Failure::kDamage));
  EXPECT_THAT(laptop_.log().Gaps(), IsEmpty());
}

TEST_F(ExchangeTest, AnotherDeviceDoesNotWaitForWhatALaterSegmentAbandons) {
  const Sealed lost = laptop_.Write("lost");
  home_.Admit("phone", Role::kWriter, "laptop", laptop_.log().Frontier());
  const Sealed next = laptop_.Write("next");
  const Sealed repair = laptop_.log().Seal("repair", {lost.digest}).value();

  LogDevice phone(home_["phone"]);
  EXPECT_THAT(phone.log().Awaited(next.header), ElementsAre(lost.digest));
  ASSERT_OK(phone.log().Inspect(repair.digest, repair.bytes));
  EXPECT_THAT(phone.log().Awaited(next.header), IsEmpty());
  EXPECT_THAT(phone.log().Awaited(repair.header), ElementsAre(next.digest));
  phone.Receive(next);
  EXPECT_THAT(phone.log().Gaps(), ElementsAre(lost.digest));
  phone.Receive(repair);
  EXPECT_THAT(phone.log().Gaps(), IsEmpty());
  EXPECT_OK(phone.log().CheckMayWrite());
}

}  // namespace
}  // namespace cipherfs
