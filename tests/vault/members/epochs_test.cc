#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "tests/support/status_checks.h"
#include "tests/vault/members/founded_vault.h"
#include "tests/vault/members/household.h"

namespace cipherfs {
namespace {

using testing::SizeIs;
using Names = std::vector<std::string>;

std::vector<Epoch> EpochsIn(const MemberObjects& objects) {
  std::vector<Epoch> epochs;
  for (const auto& [digest, bytes] : objects) {
    const MemberObject object = MemberObject::Parse(bytes).value();
    if (const Epoch* epoch = std::get_if<Epoch>(&object.content)) epochs.push_back(*epoch);
  }
  return epochs;
}

void ExpectHoldsEveryKey(const Membership& membership) {
  for (const Epoch& epoch : EpochsIn(membership.objects())) {
    EXPECT_NE(membership.epochs().KeyOf(epoch.id), nullptr);
  }
  for (const Member& member : membership.Members()) EXPECT_TRUE(member.name);
  EXPECT_FALSE(membership.epochs().NeedsNewEpoch());
}

void Exchange(Household& home, const Names& devices) {
  for (const std::string& device : devices) home.Send(device, devices.front());
  for (const std::string& device : devices) home.Send(devices.front(), device);
}

// All act at once on the same knowledge, which is what could make them answer each other for ever.
void ExpectOneRoundSettles(Household& home, const Names& devices) {
  Exchange(home, devices);
  for (const std::string& device : devices) ASSERT_OK(home[device].roster().ShareEpochKeys());
  Exchange(home, devices);
  for (const std::string& device : devices) {
    SCOPED_TRACE(device);
    EXPECT_FALSE(home[device].pending());
    ExpectHoldsEveryKey(*home[device].membership());
  }
}

TEST(EpochsTest, ConcurrentApprovalsConverge) {
  Household home;
  home.Admit("desk", Role::kAdmin);
  home.Admit("phone", Role::kWriter, "laptop");
  home.Admit("tablet", Role::kReader, "desk");
  ExpectOneRoundSettles(home, {"laptop", "desk", "phone", "tablet"});
}

TEST(EpochsTest, AKeyThatTheNewestEpochLacksIsSharedByWhoeverHoldsIt) {
  Household home;
  home.Admit("desk", Role::kAdmin);
  home.Admit("phone", Role::kWriter, "laptop");
  home.Admit("tablet", Role::kReader, "desk");
  const EpochId desks = home["desk"].membership()->epochs().sealing_epoch().value();
  home.Send("desk", "phone");
  ASSERT_EQ(home["phone"].roster().ShareEpochKeys().value()->epochs().KeyOf(desks), nullptr);

  home.Send("phone", "laptop");
  EXPECT_TRUE(home["laptop"].membership()->epochs().sealing_epoch());
  ASSERT_OK(home["laptop"].roster().ShareEpochKeys());
  home.Send("laptop", "phone");
  ExpectHoldsEveryKey(*home["phone"].membership());
}

TEST(EpochsTest, ADeviceApprovedTwiceAtOnceHasTheHigherRole) {
  Household home;
  home.Admit("desk", Role::kAdmin);
  const JoinRequest request = home.Join("phone");
  ASSERT_OK(home["laptop"].roster().Approve(request, Role::kReader, {}));
  ASSERT_OK(home["desk"].roster().Approve(request, Role::kWriter, {}));
  ExpectOneRoundSettles(home, {"laptop", "desk", "phone"});
  EXPECT_THAT(home["phone"].membership()->own_grants(), SizeIs(2));
  EXPECT_EQ(home["phone"].membership()->own()->role, Role::kWriter);
}

TEST(EpochsTest, AReaderStartsNone) {
  Household home;
  home.Admit("desk", Role::kAdmin);
  home.Admit("phone", Role::kReader, "laptop");
  home.Admit("tablet", Role::kReader, "desk");
  home.Send("desk", "phone");
  const uint64_t steps = home.disk().steps();
  EXPECT_FALSE(home["phone"].roster().ShareEpochKeys().value()->epochs().sealing_epoch());
  EXPECT_EQ(home.disk().steps(), steps);
}

TEST(EpochsTest, RandomApprovalsAndPartialDeliveriesConverge) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    SCOPED_TRACE(seed);
    Household home(seed);
    std::mt19937_64 dice(seed);
    Names devices = {"laptop"};
    for (int step = 0; step < 40; ++step) {
      const std::string actor = devices[dice() % devices.size()];
      Roster& roster = home[actor].roster();
      if (dice() % 2 == 0 && roster.membership()->RequireRole(Role::kAdmin, "approve").ok()) {
        const Role role = dice() % 2 == 0 ? Role::kAdmin : static_cast<Role>(1 + (dice() % 2));
        home.Admit(devices.emplace_back(std::to_string(step)), role, actor);
        continue;
      }
      std::vector<std::string> objects = home.ObjectsOf(devices[dice() % devices.size()]);
      std::erase_if(objects, [&](const std::string& /*object*/) { return dice() % 3 == 0; });
      ASSERT_OK(roster.AddMemberObjects(objects));
      ASSERT_OK(roster.ShareEpochKeys());
    }
    ExpectOneRoundSettles(home, devices);
  }
}

TEST(EpochsTest, AnEpochsSizeDoesNotGrowWithHistory) {
  Household home;
  SeededRandom random(99);
  for (int i = 0; i < 30; ++i) {
    const JoinRequest request{home["laptop"].vault_id(), Identity(random.NewKey()).public_keys(),
                              std::to_string(i)};
    ASSERT_OK(home["laptop"].roster().Approve(request, Role::kWriter, {}));
  }
  home.Admit("phone", Role::kReader);
  ExpectHoldsEveryKey(*home["phone"].membership());
  for (const Epoch& epoch : EpochsIn(home["phone"].membership()->objects())) {
    EXPECT_LE(epoch.carried.size(), 1);
  }
}

TEST(EpochsTest, HundredsOfUnrelatedEpochsReachANewMember) {
  Household home;
  SeededRandom random(99);
  const auto founder = home["laptop"].membership();
  std::vector<std::string> epochs(3 * EpochKeys::kMaxCarried);
  for (std::string& epoch : epochs) {
    epoch = MemberObject{founder->own()->grant, founder->epochs().NewEpoch(random).value()}.Sign(
        home["laptop"].identity().signing);
  }
  ASSERT_OK(home["laptop"].roster().AddMemberObjects(epochs));
  home.Admit("phone", Role::kReader);
  ExpectHoldsEveryKey(*home["phone"].membership());
}

TEST(EpochsTest, TheFullestEpochFitsAnObject) {
  SeededRandom random(1);
  Epoch epoch;
  for (size_t i = 0; i < 350; ++i) epoch.wraps[Sha256::Of(std::to_string(i))] = {};
  for (size_t i = 0; i < EpochKeys::kMaxCarried; ++i)
    epoch.carried[EpochIdOf(random.NewKey())] = {};
  EXPECT_OK(MemberObject::Parse(MemberObject{.content = epoch}.Sign(SigningKey(random.NewKey()))));
}

TEST(EpochsTest, ACarriedKeyThatDoesNotOpenIsStillOwed) {
  FoundedVault vault(1);
  const Identity reader(vault.random.NewKey());
  vault.AddGrant(reader, Role::kReader, vault.device_grant, vault.device);
  Epoch epoch = vault.View().epochs().NewEpoch(vault.random).value();
  epoch.carried.at(vault.epoch).bytes[0] ^= 1;
  vault.Add({.author = vault.device_grant, .content = epoch}, vault.device);
  EXPECT_EQ(vault.ViewOf(reader).value().epochs().KeyOf(vault.epoch), nullptr);
  EXPECT_TRUE(vault.View().epochs().NeedsNewEpoch());
}

}  // namespace
}  // namespace cipherfs
