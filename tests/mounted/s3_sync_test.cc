// Devices that meet in a bucket of a real MinIO.

#include "tests/mounted/bucket_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

class S3SyncTest : public BucketFixture {
 protected:
  const std::string large_ = SeededRandom(1).Bytes(20 * kMiB);
};

TEST_F(S3SyncTest, SyncsThroughAFlakyServer) {
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  Do({"put", "vault", "large"}, large_);
  proxy_->ShortenPages(1);
  proxy_->IgnoreRanges();
  proxy_->Inject(Fault::kSlowDown, 2, "PUT .*packs");
  proxy_->Inject(Fault::kLostAnswer, 1, "PUT .*segments");
  proxy_->Inject(Fault::kShortBody, 1, "GET .*/packs/");
  proxy_->Inject(Fault::kReset, 1, "GET .*/segments/");
  AddDevice("second");
  proxy_->ResetTraffic();
  EXPECT_TRUE(SameBytes(Do({"get", "second", "large"}), large_));
  EXPECT_EQ(proxy_->traffic().Count(), 0);
}

TEST_F(S3SyncTest, ResumesWhereAKilledSyncStopped) {
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  Do({"put", "vault", "large"}, large_);
  proxy_->Inject(Fault::kStall, 1, "PUT .*segments");
  const auto sync = Start({"sync", "vault"}, {.environment = environment_});
  ASSERT_TRUE(Eventually([&] { return proxy_->traffic().Count("PUT .*segments") > 0; }));
  sync->Signal(SIGKILL);
  sync->Wait();
  EXPECT_EQ(Query({"status", "vault"}).at("safe_to_remove"), false);

  EXPECT_LT(Query({"sync", "vault"}).at("sent_bytes"), 10 * kKiB);
  Do({"join", "new", "--recovery-key-file", MakeFile("paper", recovery_key_), "--store",
      Each("url", {"store", "list", "vault"}).at(0)});
  Do({"sync", "new"});
  EXPECT_TRUE(SameBytes(Do({"get", "new", "large"}), large_));
}

TEST_F(S3SyncTest, AMountTakesCredentialsFromCommandsAndClosesDespiteAStall) {
  Mount();
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  environment_["AWS_SECRET_ACCESS_KEY"] = "wrong";
  EXPECT_TRUE(Exited(Try({"sync", "vault"}), 5, "credentials are wrong"));
  proxy_->Inject(Fault::kStall, FaultProxy::kAlways, "PUT ");
  WriteWholeFile(InMount("note"), "text");
  ASSERT_TRUE(Eventually([&] { return proxy_->traffic().Count("PUT .*packs") > 0; }));
  WriteWholeFile(InMount("other"), "text");
  Unmount();
  EXPECT_EQ(Query({"status", "vault"}).at("safe_to_remove"), false);
}

TEST_F(S3SyncTest, AnIdleMountListsOnlyTheHeads) {
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  Do({"put", "vault", "note"}, "text");
  Mount();
  Do({"sync", "vault"});
  proxy_->ResetTraffic();
  ASSERT_TRUE(Eventually([&] { return proxy_->traffic().Count() > 0; }));
  Unmount();
  EXPECT_EQ(proxy_->traffic().Count("GET .*prefix=.*heads"), proxy_->traffic().Count());
}

TEST_F(S3SyncTest, NamesWhatIsWrongAndAddsNothing) {
  EXPECT_TRUE(Exited(AddStore("absent"), 5, "does not exist"));
  EXPECT_TRUE(Exited(AddStore(bucket_.bucket, "us-west-2"), 5, "region is wrong"));
  environment_["AWS_SECRET_ACCESS_KEY"] = "wrong";
  EXPECT_TRUE(Exited(AddStore(bucket_.bucket), 5, "credentials are wrong"));
  EXPECT_EQ(Do({"store", "list", "vault"}), "");
}

}  // namespace
}  // namespace cipherfs
