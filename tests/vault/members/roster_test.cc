#include "vault/members/roster.h"

#include <gmock/gmock.h>

#include <cerrno>
#include <thread>

#include "tests/support/failure_checks.h"
#include "tests/support/status_checks.h"
#include "tests/vault/members/household.h"
#include "vault/members/not_yet.h"
#include "vault/members/statement.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::SizeIs;

class RosterTest : public testing::Test {
 protected:
  Status Approve(const JoinRequest& request, Role role = Role::kWriter,
                 const std::string& approver = "laptop") {
    const Status foreseen = home_[approver].roster().CheckCanApprove(request, role);
    Status approved = home_[approver].roster().Approve(request, role, {}).status();
    EXPECT_EQ(foreseen, approved);
    return approved;
  }
  // An object that claims to be `author`'s.
  std::string Forge(MemberObject object, const std::string& author, const std::string& signer) {
    object.author = home_[author].membership()->own()->grant;
    return object.Sign(home_[signer].identity().signing);
  }
  Grant NewGrant() {
    return {.device = Identity(random_.NewKey()).public_keys(),
            .role = Role::kAdmin,
            .name = SealedName::Seal("intruder", random_.NewKey(), random_).value()};
  }
  StatusOr<Roster::Intake> Offer(const std::vector<std::string>& objects) {
    return home_["laptop"].roster().AddMemberObjects(objects);
  }
  StatusOr<std::string> Sign(const std::string& signer, std::string_view message = "tips") {
    return Statement::Sign("head", message, *home_[signer].membership(), home_[signer].identity());
  }
  StatusOr<Statement> Open(std::string_view bytes, std::string_view topic = "head") {
    return Statement::Open(topic, bytes, *home_["laptop"].membership());
  }

  Household home_;
  SeededRandom random_{99};
};

TEST_F(RosterTest, OnlyAnAdminApproves) {
  home_.Admit("reader", Role::kReader);
  home_.Admit("writer", Role::kWriter);
  home_.Admit("admin", Role::kAdmin);
  const JoinRequest request = home_.Join("phone");
  for (const char* approver : {"phone", "reader", "writer"}) {
    EXPECT_EQ(FailureOf(Approve(request, Role::kReader, approver)), Failure::kNotPermitted);
  }
  ASSERT_OK(Approve(request, Role::kAdmin, "admin"));
  home_.Send("admin", "laptop");
  EXPECT_THAT(home_["laptop"].membership()->Members(), SizeIs(5));
}

TEST_F(RosterTest, ApprovingAgainChangesNothing) {
  const JoinRequest request = home_.Join("phone");
  ASSERT_OK(Approve(request));
  const uint64_t steps = home_.disk().steps();
  EXPECT_OK(Approve(request));
  EXPECT_THAT(MessageOf(Approve(request, Role::kAdmin)), HasSubstr("with the role writer"));
  EXPECT_EQ(home_.disk().steps(), steps);
}

TEST_F(RosterTest, RefusesRequestsThatCannotBeGranted) {
  const JoinRequest good = home_.Join("phone");
  JoinRequest namesake = good;
  namesake.name = "laptop";
  JoinRequest small_order = good;
  small_order.device.agreement = {};
  const uint64_t steps = home_.disk().steps();
  EXPECT_THAT(MessageOf(Approve(Household(2).Join("phone"))), HasSubstr("for another vault"));
  EXPECT_THAT(MessageOf(Approve(namesake)), HasSubstr("is named 'laptop'"));
  EXPECT_THAT(MessageOf(Approve(small_order)), HasSubstr("unusable key"));
  Roster& roster = home_["laptop"].roster();
  std::vector<Digest> frontier(Roster::kMaxFrontier + 1);
  EXPECT_EQ(FailureOf(roster.Approve(good, Role::kWriter, frontier).status()), Failure::kBadInput);
  EXPECT_EQ(home_.disk().steps(), steps);
  frontier.pop_back();
  EXPECT_OK(roster.Approve(good, Role::kWriter, frontier));
}

TEST_F(RosterTest, AFullVaultTakesNoMoreDevices) {
  std::vector<std::string> grants(Roster::kMaxDevices - 2);
  for (std::string& grant : grants) grant = Forge({.content = NewGrant()}, "laptop", "laptop");
  ASSERT_OK(Offer(grants));
  EXPECT_OK(Approve(home_.Join("last")));
  EXPECT_THAT(MessageOf(Approve(home_.Join("surplus"))), HasSubstr("no more"));
}

TEST_F(RosterTest, NothingWithoutAProofIsStored) {
  home_.Admit("reader", Role::kReader);
  home_.Admit("writer", Role::kWriter);
  const Epoch epoch = home_["reader"].membership()->epochs().NewEpoch(random_).value();
  Grant small_order = NewGrant();
  small_order.device.agreement = {};
  const std::vector<std::string> foreign = Household(2).ObjectsOf("laptop");
  const std::vector<std::string> never = {Forge({.content = epoch}, "reader", "reader"),
                                          Forge({.content = NewGrant()}, "reader", "reader"),
                                          Forge({.content = NewGrant()}, "writer", "writer"),
                                          Forge({.content = NewGrant()}, "laptop", "writer"),
                                          Forge({.content = UnknownKind()}, "writer", "writer"),
                                          Forge({.content = small_order}, "laptop", "laptop"),
                                          foreign[0],
                                          "junk",
                                          std::string(MemberObject::kMaxBytes + 1, 'x')};

  const uint64_t steps = home_.disk().steps();
  EXPECT_THAT(Offer(never).value().refused, SizeIs(never.size()));
  ASSERT_OK_AND_ASSIGN(const Roster::Intake intake, Offer(foreign));
  EXPECT_THAT(intake.refused, ElementsAre(Key(Sha256::Of(foreign[0]))));
  EXPECT_THAT(intake.waiting, SizeIs(2));
  EXPECT_EQ(home_.disk().steps(), steps);

  std::vector<std::string> mixed = never;
  mixed.push_back(Forge({.content = epoch}, "writer", "writer"));
  EXPECT_THAT(Offer(mixed).value().accepted, ElementsAre(Sha256::Of(mixed.back())));
  EXPECT_THAT(home_["laptop"].Verify(/*repair=*/false).value(), IsEmpty());
}

TEST_F(RosterTest, AnObjectIsTakenOnceItsProofIsThere) {
  home_.Admit("early", Role::kReader);
  home_.Admit("admin", Role::kAdmin);
  const Digest grant = home_.Admit("phone", Role::kWriter, "admin").grant;
  const std::array object = {home_["admin"].membership()->objects().at(grant)};
  Roster& roster = home_["early"].roster();
  const auto before = roster.membership();
  EXPECT_THAT(roster.AddMemberObjects(object).value().waiting, ElementsAre(grant));
  home_.Send("laptop", "early");
  EXPECT_EQ(roster.membership()->Find(grant), nullptr);
  EXPECT_THAT(roster.AddMemberObjects(object).value().accepted, ElementsAre(grant));
  EXPECT_THAT(roster.AddMemberObjects(object).value().accepted, IsEmpty());
  EXPECT_NE(roster.membership()->Find(grant), nullptr);
  EXPECT_EQ(before->Find(grant), nullptr);
}

TEST_F(RosterTest, ObjectsCanBeTakenOneByOneInProofOrder) {
  home_.Join("watcher");
  home_.Admit("admin", Role::kAdmin);
  home_.Admit("deputy", Role::kAdmin, "admin");
  home_.Admit("phone", Role::kWriter, "deputy");
  for (const std::string& object : home_.ObjectsOf("phone")) {
    EXPECT_THAT(home_["watcher"].roster().AddMemberObjects({&object, 1}).value().waiting,
                IsEmpty());
  }
  EXPECT_EQ(home_.ObjectsOf("watcher"), home_.ObjectsOf("phone"));
  EXPECT_THAT(home_["watcher"].membership()->Members(),
              testing::Each(testing::Field(&Member::name, std::nullopt)));
}

TEST_F(RosterTest, AnUnknownKindAsksForAnUpgradeAndLocksNobodyOut) {
  const Status offered = Offer({Forge({.content = UnknownKind()}, "laptop", "laptop"),
                                Forge({.content = NewGrant()}, "laptop", "laptop")})
                             .status();
  EXPECT_THAT(MessageOf(offered), HasSubstr("newer cipherfs"));
  ASSERT_OK(home_.Reopen("laptop"));
  EXPECT_THAT(home_.ObjectsOf("laptop"), SizeIs(3));
}

TEST_F(RosterTest, ARevokedAdminsUnknownKindIsPassedOver) {
  const Member boss = home_.Admit("boss", Role::kAdmin);
  ASSERT_OK(home_["laptop"].roster().Revoke(boss.keys, {}, nullptr));
  EXPECT_THAT(Offer({Forge({.content = UnknownKind()}, "boss", "boss")}).value().voided, SizeIs(1));
}

TEST_F(RosterTest, NoNumberOfObjectsMakesADeviceIrrevocable) {
  const Member thief = home_.Admit("thief", Role::kWriter);
  std::vector<std::string> flood(2000);
  for (std::string& object : flood) {
    object = Forge({.content = Epoch{.id = *EpochId::From(random_.Bytes(EpochId::kSize))}}, "thief",
                   "thief");
  }
  ASSERT_THAT(Offer(flood).value().accepted, SizeIs(flood.size()));
  ASSERT_OK(home_["laptop"].roster().Revoke(thief.keys, {}, nullptr));
  EXPECT_EQ(home_["laptop"].membership()->RoleOf(thief.keys.signing), std::nullopt);
}

TEST_F(RosterTest, WhatCannotBeStoredIsNotSeen) {
  const std::string grant = Forge({.content = NewGrant()}, "laptop", "laptop");
  home_.disk().FailAt(0, ENOSPC);
  EXPECT_EQ(SystemErrorOf(Offer({grant}).status()), ENOSPC);
  EXPECT_THAT(home_.ObjectsOf("laptop"), SizeIs(3));
  EXPECT_THAT(Offer({grant}).value().accepted, SizeIs(1));
}

TEST_F(RosterTest, ThreadsApproveAddAndVerifyAtOnce) {
  home_.Admit("admin", Role::kAdmin);
  home_.Admit("remote", Role::kWriter, "admin");
  const std::vector<std::string> fetched = home_.ObjectsOf("admin");
  const std::array requests = {home_.Join("one"), home_.Join("two"), home_.Join("three")};
  UnlockedVault& laptop = home_["laptop"];
  const auto work = [&] {
    for (const JoinRequest& request : requests) {
      EXPECT_OK(laptop.roster().Approve(request, Role::kReader, {}));
      EXPECT_OK(laptop.roster().AddMemberObjects(fetched));
      EXPECT_TRUE(laptop.roster().ShareEpochKeys().value()->epochs().sealing_epoch());
      EXPECT_THAT(laptop.Verify(/*repair=*/false).value(), IsEmpty());
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_THAT(laptop.membership()->Members(), SizeIs(6));
}

TEST_F(RosterTest, AnyMemberSignsStatementsAndNobodyElse) {
  const Digest reader = home_.Admit("reader", Role::kReader).grant;
  ASSERT_OK_AND_ASSIGN(const std::string bytes, Sign("reader"));
  EXPECT_THAT(Open(bytes).value(), testing::FieldsAre(reader, "tips"));
  EXPECT_TRUE(FailsWith(Open(bytes, "acknowledgement"), Failure::kDamage));
  EXPECT_TRUE(FailsWith(MemberObject::Parse(bytes), Failure::kDamage));
  EXPECT_TRUE(FailsWith(Open(home_.ObjectsOf("laptop").back()), Failure::kDamage));
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string flipped = bytes;
    flipped[i] ^= 1;
    ASSERT_TRUE(IsRejectedAsTampered(Open(flipped))) << i;
    ASSERT_TRUE(FailsWith(Open(bytes.substr(0, i)), Failure::kDamage)) << i;
  }
  home_.Join("pending");
  EXPECT_EQ(FailureOf(Sign("pending").status()), Failure::kNotPermitted);
  EXPECT_EQ(FailureOf(Sign("reader", std::string(Statement::kMaxBytes, 'x')).status()),
            Failure::kBadInput);
}

TEST_F(RosterTest, AStatementWaitsForItsAuthorsGrantUnlessItIsAnotherVaults) {
  home_.Admit("admin", Role::kAdmin);
  home_.Admit("phone", Role::kReader, "admin");
  EXPECT_TRUE(IsNotYet(Open(*Sign("phone")).status()));
  home_.Send("admin", "laptop");
  EXPECT_OK(Open(*Sign("phone")));

  Household other(2);
  const Status foreign =
      Statement::Open("head", *Sign("phone"), *other["laptop"].membership()).status();
  EXPECT_THAT(MessageOf(foreign), HasSubstr("another vault's"));
  EXPECT_FALSE(IsNotYet(foreign));
}

}  // namespace
}  // namespace cipherfs
