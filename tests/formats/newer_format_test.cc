// The ways in which a later release keeps this one from what it would misread.

#include "storage/crypto/sha256.h"
#include "tests/mounted/devices_fixture.h"
#include "tests/support/status_checks.h"
#include "vault/keys/envelope.h"
#include "vault/layout.h"
#include "vault/sync/store_layout.h"
#include "vault/tree/proto_types.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

class NewerFormatTest : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"put", "vault", "file"}, "text");
  }
  std::unique_ptr<UnlockedVault> Unlock() const {
    return UnlockedVault::Unlock(vault_, Password::Parse(kPassword).value()).value();
  }
};

TEST_F(NewerFormatTest, ANewerKeyFileStopsEverythingBeforeAnyChange) {
  for (const char* copy : {"vault/keys/keyfile", "vault/keys.copy/keyfile"}) {
    std::string bytes = ReadWholeFile(Scratch(copy));
    bytes.resize(bytes.size() - Digest::kSize);
    ++bytes[kPreambleBytes - 1];
    MakeFile(copy, bytes + std::string(Sha256::Of(bytes).view()));
  }
  const auto before = Snapshot();
  for (const Words& command : std::vector<Words>{{"mount", "vault", "mount"},
                                                 {"put", "vault", "new"},
                                                 {"gc", "vault"},
                                                 {"check", "vault", "--repair"}}) {
    EXPECT_TRUE(Exited(Try(command), 1, "upgrade cipherfs")) << command[0];
  }
  EXPECT_EQ(Snapshot(), before);
}

TEST_F(NewerFormatTest, AnAdminsUnknownObjectStopsSyncButNotTheDevice) {
  Do({"store", "add", "vault", "store"});
  AddDevice("second");
  {
    const auto admin = Unlock();
    const MemberObject object{.author = admin->membership()->own()->grant};
    const std::string bytes = object.Sign(admin->identity().signing);
    MakeFile("store/" + MemberKey(Sha256::Of(bytes)), bytes);
  }
  Do({"put", "second", "new"}, "new text");
  const Words stored = FilesIn("store");
  EXPECT_TRUE(Exited(Try({"sync", "second"}), 1, "upgrade cipherfs"));
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 1, "upgrade cipherfs"));
  EXPECT_TRUE(Exited(Try({"join", "third", "--store", "store", "--recovery-key-file",
                          MakeFile("key", recovery_key_)}),
                     1, "upgrade cipherfs"));
  EXPECT_THAT(FilesIn("store"), testing::UnorderedElementsAreArray(stored));
  EXPECT_EQ(Do({"get", "second", "file"}), "text");
  EXPECT_EQ(Do({"get", "second", "new"}), "new text");
  EXPECT_EQ(StatusOf("second").at("safe_to_remove"), false);
}

TEST_F(NewerFormatTest, ANewerIndexIsNotRead) {
  {
    const auto vault = Unlock();
    ASSERT_OK_AND_ASSIGN(const auto index, OpenIndex(*vault, layout::kIndex));
    pb::Totals totals;
    totals.set_layout(rows::kLayout + 1);
    index->Put(rows::Key(rows::kTotals), totals.SerializeAsString());
    // Rebuilding from this index would take this for a record of a lost segment, and store it.
    pb::Record misread;
    Set(misread.mutable_id(), RecordId{.time = 2, .log = 1});
    Set(misread.mutable_node(), kRootNode);
    misread.mutable_attr()->add_xattrs()->set_name("user.misread");
    misread.mutable_attr()->mutable_xattrs(0)->set_value("x");
    index->Put(rows::Key(rows::kRecord, kRootNode, IdOf(misread.id())),
               misread.SerializeAsString());
    index->Freeze();
    ASSERT_OK(index->WriteFrozen());
  }
  Mount();
  EXPECT_THAT(Shell(R"(getfattr -d "$MOUNT")").out, testing::IsEmpty());
  EXPECT_EQ(ReadWholeFile(InMount("file")), "text");
  EXPECT_EQ(StatusOf("vault").at("files"), 1);
}

}  // namespace
}  // namespace cipherfs
