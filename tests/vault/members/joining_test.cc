#include <gmock/gmock.h>

#include "tests/support/status_checks.h"
#include "tests/vault/members/household.h"
#include "vault/settings/settings.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

EpochId SealingEpochOf(const UnlockedVault& device) {
  return device.membership()->epochs().sealing_epoch().value();
}

Status Recover(Household& home, const std::vector<std::string>& objects,
               const CreateOptions& options = Household::OptionsFor("new")) {
  return RecoverVault("/new", Pass("password"), home.recovery_key(), objects, options,
                      home.environment());
}

TEST(JoiningTest, InviteRequestApprove) {
  Household home;
  CreateOptions options = Household::OptionsFor("phone");
  options.settings = {{"store", "/media/stick"}};
  ASSERT_OK_AND_ASSIGN(
      const SignedRequest shown,
      JoinVault("/phone", Pass("password"), home.Invite(), options, home.environment()));
  EXPECT_TRUE(home["phone"].pending());
  EXPECT_EQ(home["phone"].device_name(), "phone");
  EXPECT_EQ(home["phone"].vault_id(), home["laptop"].vault_id());
  EXPECT_EQ(home["phone"].Request().text, shown.text);
  EXPECT_EQ(home["phone"].Request().fingerprint, shown.fingerprint);
  EXPECT_THAT(home["phone"].Verify(/*repair=*/false).value(), IsEmpty());
  ASSERT_OK(home["phone"].settings().Set("limit", "1M"));

  const EpochId first_epoch = SealingEpochOf(home["laptop"]);
  const std::vector<Digest> frontier = {Sha256::Of("tip")};
  ASSERT_OK_AND_ASSIGN(const JoinRequest request, JoinRequest::Parse(shown.text));
  EXPECT_EQ(request.Fingerprint(), shown.fingerprint);
  ASSERT_OK(home["laptop"].roster().Approve(request, Role::kWriter, frontier));
  home.Send("laptop", "phone");
  EXPECT_FALSE(home["phone"].pending());

  home.Reboot();
  const auto membership = home["phone"].membership();
  const std::vector<Member> members = membership->Members();
  ASSERT_THAT(members, ElementsAre(Field(&Member::name, "laptop"), Field(&Member::name, "phone")));
  EXPECT_EQ(members[0].approved_by, membership->vault_id());
  EXPECT_FALSE(members[0].is_this_device);
  EXPECT_EQ(members[1].approved_by, members[0].grant);
  EXPECT_EQ(members[1].fingerprint, shown.fingerprint);
  EXPECT_TRUE(members[1].is_this_device);
  EXPECT_EQ(membership->own()->role, Role::kWriter);
  EXPECT_EQ(membership->own()->frontier, frontier);
  EXPECT_NE(membership->epochs().KeyOf(first_epoch), nullptr);
  EXPECT_NE(SealingEpochOf(home["phone"]), first_epoch);
  EXPECT_EQ(SealingEpochOf(home["phone"]), SealingEpochOf(home["laptop"]));
  EXPECT_EQ(home["phone"].settings().All().value(),
            (SettingsMap{{"limit", "1M"}, {"store", "/media/stick"}}));
}

TEST(JoiningTest, ADeviceStaysPendingUntilItHasItsGrantAndAnEpoch) {
  Household home;
  const JoinRequest request = home.Join("phone");
  home.Send("laptop", "phone");
  const Digest grant = home["laptop"].roster().Approve(request, Role::kWriter, {}).value().grant;
  const std::array only_grant = {home["laptop"].membership()->objects().at(grant)};
  ASSERT_THAT(home["phone"].roster().AddMemberObjects(only_grant).value().accepted, SizeIs(1));
  ASSERT_OK(home.Reopen("phone"));
  EXPECT_TRUE(home["phone"].pending());
  home.Send("laptop", "phone");
  EXPECT_FALSE(home["phone"].pending());
}

TEST(JoiningTest, ALostGrantIsDamageAndNotPending) {
  Household home;
  home.LoseLeaf("phone", "members", home.Admit("phone", Role::kWriter).grant);
  const Status reopened = home.Reopen("phone");
  EXPECT_EQ(FailureOf(reopened), Failure::kDamage);
  EXPECT_THAT(MessageOf(reopened), HasSubstr("this device's grant"));
}

TEST(JoiningTest, APendingDevicesPasswordCanBeChangedAndReset) {
  Household home;
  home.Join("phone");
  ASSERT_OK(ChangePassword("/phone", Pass("password"), Pass("forgotten"), home.environment()));
  ASSERT_OK(ResetPassword("/phone", home.recovery_key(), Pass("password"), home.environment()));
  EXPECT_TRUE(home["phone"].pending());
}

TEST(JoiningTest, APowerCutWhileJoiningLeavesAPendingVaultOrNone) {
  bool joined = false;
  for (uint64_t step = 0; !joined; ++step) {
    SCOPED_TRACE(step);
    Household home(step);
    const Invitation invitation = home.Invite();
    home.disk().CutPowerAfter(step);
    const StatusOr<SignedRequest> request = JoinVault(
        "/phone", Pass("password"), invitation, Household::OptionsFor("phone"), home.environment());
    joined = request.ok();
    home.Reboot();
    const Status opened = home.Reopen("phone");
    if (!joined && FailureOf(opened) == Failure::kNotAVault) continue;
    ASSERT_OK(opened);
    ASSERT_TRUE(home["phone"].pending());
    ASSERT_TRUE(!joined || home["phone"].Request().text == request->text);
  }
}

TEST(JoiningTest, AnApprovalCutShortIsFinishedByRepeatingIt) {
  bool approved = false;
  for (uint64_t step = 0; !approved; ++step) {
    SCOPED_TRACE(step);
    Household home(step);
    const JoinRequest request = home.Join("phone");
    home.disk().CutPowerAfter(step);
    approved = home["laptop"].roster().Approve(request, Role::kWriter, {}).ok();
    home.Reboot();
    ASSERT_THAT(home["laptop"].Verify(/*repair=*/false).value(), IsEmpty());
    if (home["laptop"].membership()->Members().size() == 1) {
      ASSERT_THAT(home.ObjectsOf("laptop"), SizeIs(3)) << "a key is wrapped to a non-member";
    }
    if (!approved) {
      ASSERT_OK(home["laptop"].roster().Approve(request, Role::kWriter, {}));
    }
    ASSERT_THAT(home.ObjectsOf("laptop"), SizeIs(5));
    home.Send("laptop", "phone");
    ASSERT_FALSE(home["phone"].pending());
  }
}

TEST(JoiningTest, APowerCutWhileTheGrantArrivesIsNoDamage) {
  bool added = false;
  for (uint64_t step = 0; !added; ++step) {
    SCOPED_TRACE(step);
    Household home(step);
    ASSERT_OK(home["laptop"].roster().Approve(home.Join("phone"), Role::kWriter, {}));
    Roster& roster = home["phone"].roster();
    home.disk().CutPowerAfter(step);
    added = roster.AddMemberObjects(home.ObjectsOf("laptop")).ok();
    home.Reboot();
    ASSERT_THAT(home["phone"].Verify(/*repair=*/false).value(), IsEmpty());
    if (!added) home.Send("laptop", "phone");
    ASSERT_FALSE(home["phone"].pending());
    ASSERT_THAT(home["phone"].settings().All().value(), IsEmpty());
  }
}

TEST(RecoveryTest, TheKeyAndAStoresObjectsMakeAnAdminThatReadsEverything) {
  Household home;
  const EpochId first_epoch = SealingEpochOf(home["laptop"]);
  home.Admit("phone", Role::kReader);
  std::vector<std::string> objects = Household(2).ObjectsOf("laptop");
  objects.emplace_back("junk");
  for (const std::string& object : home.ObjectsOf("laptop")) objects.push_back(object);
  CreateOptions options = Household::OptionsFor("new");
  options.settings = {{"store", "/media/stick"}};
  ASSERT_OK(Recover(home, objects, options));

  home.Reboot();
  const auto membership = home["new"].membership();
  ASSERT_NE(membership->own(), nullptr);
  EXPECT_EQ(membership->own()->role, Role::kAdmin);
  EXPECT_EQ(membership->own()->approved_by, home["laptop"].vault_id());
  EXPECT_NE(membership->epochs().KeyOf(first_epoch), nullptr);
  EXPECT_EQ(home["new"].settings().All().value(), options.settings);
  EXPECT_THAT(home["new"].Verify(/*repair=*/false).value(), IsEmpty());
  EXPECT_THAT(home.Send("new", "phone").accepted, SizeIs(2));
  EXPECT_EQ(SealingEpochOf(home["phone"]), SealingEpochOf(home["new"]));
}

TEST(RecoveryTest, ARefusalNamesItsCauseAndMakesNoVault) {
  Household home;
  const std::vector<std::string> objects = home.ObjectsOf("laptop");
  EXPECT_EQ(FailureOf(Recover(home, Household(2).ObjectsOf("laptop"))), Failure::kWrongPassword);
  EXPECT_EQ(FailureOf(Recover(home, {"junk"})), Failure::kNotAVault);
  EXPECT_EQ(FailureOf(Recover(home, {objects[0], objects[1]})), Failure::kDamage);
  EXPECT_THAT(MessageOf(Recover(home, objects, Household::OptionsFor("laptop"))),
              HasSubstr("is named 'laptop'"));
  EXPECT_EQ(FailureOf(home.Reopen("new")), Failure::kNotAVault);
}

TEST(RecoveryTest, APowerCutLeavesAWholeVaultOrNone) {
  bool recovered = false;
  for (uint64_t step = 0; !recovered; ++step) {
    SCOPED_TRACE(step);
    Household home(step);
    const std::vector<std::string> objects = home.ObjectsOf("laptop");
    home.disk().CutPowerAfter(step);
    recovered = Recover(home, objects).ok();
    home.Reboot();
    const Status opened = home.Reopen("new");
    if (!recovered && FailureOf(opened) == Failure::kNotAVault) continue;
    ASSERT_OK(opened);
    ASSERT_FALSE(home["new"].membership()->epochs().NeedsNewEpoch());
  }
}

}  // namespace
}  // namespace cipherfs
