#include "vault/members/membership.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/failure_checks.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"
#include "tests/vault/members/founded_vault.h"
#include "vault/keys/envelope.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

constexpr std::array kRoots = {"members/", "members.copy/"};

class MembershipTest : public testing::Test {
 protected:
  Status Check(const Identity& signer, const Digest& grant, Role role) const {
    std::string bytes = "a statement";
    AppendSignature(signer.signing, bytes);
    return vault_.View().CheckSigned(bytes, grant, role);
  }
  Identity NewIdentity() { return Identity(vault_.random.NewKey()); }

  FoundedVault vault_{1};
};

TEST_F(MembershipTest, TheFounderIsAnAdminAndSharesItsEpochWithTheRecoveryKey) {
  EXPECT_EQ(vault_.View().own()->name, "laptop");
  EXPECT_EQ(vault_.View().proof_order().size(), 3);
  EXPECT_OK(Check(vault_.device, vault_.device_grant, Role::kAdmin));
  EXPECT_TRUE(FailsWith(Check(vault_.recovery, vault_.device_grant, Role::kReader),
                        Failure::kDamage, "signature"));

  ASSERT_OK_AND_ASSIGN(const Membership recovered, vault_.ViewOf(vault_.recovery));
  EXPECT_EQ(recovered.own()->grant, vault_.founding.vault_id);
  ASSERT_EQ(recovered.epochs().sealing_epoch(), vault_.epoch);
  EXPECT_TRUE(recovered.epochs().KeyOf(vault_.epoch)->Matches(vault_.epoch_key.Reveal()));
  EXPECT_EQ(vault_.ViewOf(NewIdentity()).value().own(), nullptr);
}

TEST_F(MembershipTest, AProofIsAChainOfAdmins) {
  const Identity admin = NewIdentity();
  const Identity writer = NewIdentity();
  const Identity guest = NewIdentity();
  const Digest by_founder =
      vault_.AddGrant(admin, Role::kAdmin, vault_.device_grant, vault_.device);
  const Digest by_admin = vault_.AddGrant(writer, Role::kWriter, by_founder, admin);
  const Digest by_writer = vault_.AddGrant(guest, Role::kReader, by_admin, writer);
  EXPECT_OK(Check(writer, by_admin, Role::kWriter));
  EXPECT_EQ(FailureOf(Check(writer, by_admin, Role::kAdmin)), Failure::kNotPermitted);
  EXPECT_EQ(FailureOf(Check(guest, by_writer, Role::kReader)), Failure::kNotPermitted);

  vault_.founding.objects.erase(by_founder);
  EXPECT_EQ(FailureOf(Check(writer, by_admin, Role::kWriter)), Failure::kNotPermitted);
}

TEST_F(MembershipTest, ObjectsWithoutAProofChangeNothing) {
  const std::vector<Digest> accepted = vault_.View().proof_order();
  const Identity stranger = NewIdentity();
  const Digest forged = vault_.AddGrant(stranger, Role::kAdmin, vault_.founding.vault_id, stranger);
  vault_.AddGrant(stranger, Role::kAdmin, forged, stranger);
  vault_.Add({.author = vault_.device_grant, .content = UnknownKind()}, stranger);
  vault_.founding.objects.merge(FoundedVault(2).founding.objects);
  vault_.founding.objects.emplace(Sha256::Of("junk"), "junk");
  EXPECT_EQ(vault_.View().proof_order(), accepted);
  EXPECT_EQ(vault_.View().epochs().sealing_epoch(), vault_.epoch);
}

TEST_F(MembershipTest, OnlyAnEpochOfExactlyTheMembersSeals) {
  const Identity reader = NewIdentity();
  const Digest grant = vault_.AddGrant(reader, Role::kReader, vault_.device_grant, vault_.device);
  EXPECT_FALSE(vault_.View().epochs().sealing_epoch());

  const SecretKey key = vault_.random.NewKey();
  const Digest vault_id = vault_.founding.vault_id;
  Epoch epoch;
  for (const auto& [id, member] : std::map<Digest, const Identity*>{
           {vault_id, &vault_.recovery}, {vault_.device_grant, &vault_.device}, {grant, &reader}}) {
    epoch.wraps[id] = *WrapKey(key, member->agreement.public_key(), vault_id.view(), vault_.random);
  }
  vault_.Add({.author = vault_.device_grant, .content = epoch}, vault_.device);
  EXPECT_FALSE(vault_.View().epochs().sealing_epoch()) << "its id is not its key's";
  epoch.id = EpochIdOf(key);
  vault_.Add({.author = grant, .content = epoch}, reader);
  EXPECT_FALSE(vault_.View().epochs().sealing_epoch()) << "a reader started it";
  vault_.Add({.author = vault_.device_grant, .content = epoch}, vault_.device);
  EXPECT_EQ(vault_.View().epochs().sealing_epoch(), epoch.id);
  EXPECT_NE(vault_.View().epochs().KeyOf(vault_.epoch), nullptr);
}

TEST_F(MembershipTest, AnAdminsObjectOfAnUnknownKindAsksForAnUpgrade) {
  vault_.Add({.author = vault_.device_grant, .content = UnknownKind()}, vault_.device);
  EXPECT_THAT(MessageOf(vault_.ViewOf(vault_.device).status()), HasSubstr("upgrade"));
}

TEST_F(MembershipTest, NoFlipOrCutOfAnObjectCounts) {
  const MemberObjects original = vault_.founding.objects;
  for (const auto& [digest, bytes] : original) {
    for (size_t i = 0; i < bytes.size(); i += 3) {
      std::string flipped = bytes;
      flipped[i] ^= 2;
      for (const std::string& changed : {flipped, bytes.substr(0, i)}) {
        vault_.founding.objects = original;
        vault_.founding.objects[digest] = changed;
        const StatusOr<Membership> view = vault_.ViewOf(vault_.device);
        ASSERT_EQ(FailureOf(view.ok() ? view->CheckIntact() : view.status()), Failure::kDamage)
            << i;
      }
    }
  }
}

TEST(MemberStoreTest, KeepsEachObjectTwiceUnderItsHash) {
  const ScratchVault vault;
  EXPECT_EQ(ListTree(vault / kRoots[0]), ListTree(vault / kRoots[1]));
  const std::vector<std::string> leaves = Leaves(vault / kRoots[0]);
  EXPECT_THAT(leaves, testing::Contains(LeafPath(vault.Unlock().value()->vault_id())));
  for (const std::string& leaf : leaves) {
    EXPECT_EQ(LeafPath(Sha256::Of(Contents(vault / kRoots[0] + leaf))), leaf);
  }
}

TEST(MemberStoreTest, OneBadCopyIsHealedAndTwoAreDamage) {
  const ScratchVault vault;
  const auto whole = ListTree(vault.path());
  const std::vector<std::string> leaves = Leaves(vault / kRoots[0]);
  ASSERT_EQ(leaves.size(), 3);
  for (size_t i = 0; i < leaves.size(); ++i) {
    const std::string neighbour = vault / kRoots[0] + leaves[(i + 1) % leaves.size()];
    for (const Harm harm : kHarms) {
      SCOPED_TRACE(testing::Message() << "leaf " << i << ", harm " << static_cast<int>(harm));
      for (const char* root : kRoots) {
        Inflict(harm, vault / root + leaves[i], neighbour);
        ASSERT_OK(vault.Unlock());
        ASSERT_EQ(ListTree(vault.path()), whole);
      }
      for (const char* root : kRoots) Inflict(harm, vault / root + leaves[i], neighbour);
      EXPECT_EQ(FailureOf(vault.Unlock().status()), Failure::kDamage);
      for (const char* root : kRoots) {
        Overwrite(vault / root + leaves[i], whole.at(root + leaves[i]));
      }
    }
  }
}

TEST(MemberStoreTest, OpensWithOneRootUnusableAndRemakesAMissingOne) {
  const ScratchVault vault;
  const auto whole = ListTree(vault.path());
  std::filesystem::remove_all(vault / "members");
  Overwrite(vault / "members", "not a directory");
  EXPECT_OK(vault.Unlock());
  std::filesystem::remove(vault / "members");
  EXPECT_OK(vault.Unlock());
  EXPECT_EQ(ListTree(vault.path()), whole);
}

TEST(MemberStoreTest, VerifyRepairsACopyAndReportsAStranger) {
  const ScratchVault vault;
  const std::string stranger = LeafPath(Sha256::Of("junk"));
  Overwrite(vault / kRoots[0] + stranger, "junk");
  ASSERT_OK_AND_ASSIGN(const auto unlocked, vault.Unlock());
  const std::string first_record = vault / kRoots[1] + LeafPath(unlocked->vault_id());
  Inflict(Harm::kFlip, first_record, {});
  for (const bool repair : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Finding> findings, unlocked->Verify(repair));
    EXPECT_THAT(findings,
                testing::UnorderedElementsAre(testing::FieldsAre(HasSubstr(first_record), repair),
                                              testing::FieldsAre(HasSubstr(stranger), false)));
  }
  EXPECT_EQ(Sha256::Of(Contents(first_record)), unlocked->vault_id());
  EXPECT_EQ(Contents(vault / kRoots[0] + stranger), "junk");
  EXPECT_FALSE(std::filesystem::exists(vault / kRoots[1] + stranger));
}

}  // namespace
}  // namespace cipherfs
