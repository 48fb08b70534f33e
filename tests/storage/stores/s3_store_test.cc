#include <absl/strings/str_cat.h>

#include <future>
#include <memory>
#include <vector>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/open_store.h"
#include "storage/stores/probe.h"
#include "storage/stores/s3_client.h"
#include "storage/stores/s3_signature.h"
#include "tests/storage/stores/store_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/minio_server.h"

namespace cipherfs {
namespace {

using Fault = FaultProxy::Fault;
using std::chrono::milliseconds;

constexpr int kAlways = FaultProxy::kAlways;

HttpMessage Refusal(int status, const std::string& code, const std::string& message = "") {
  return HttpMessage::Response(status, absl::StrCat("<Error><Code>", code, "</Code><Message>",
                                                    message, "</Message></Error>"));
}

HttpMessage Page(const std::string& inside) {
  return HttpMessage::Response(200, "<ListBucketResult>" + inside + "</ListBucketResult>");
}

HttpMessage PageBefore(const std::string& token, const std::string& key) {
  return Page(absl::StrCat("<IsTruncated>true</IsTruncated><NextContinuationToken>", token,
                           "</NextContinuationToken><Contents><Key>", key,
                           "</Key><Size>1</Size></Contents>"));
}

class ShiftedClock final : public Clock {
 public:
  Timestamp Now() override { return {.seconds = SystemClock().Now().seconds + shift_seconds}; }
  int64_t MonotonicNanos() override { return SystemClock().MonotonicNanos(); }

  int64_t shift_seconds = 0;
};

class S3StoreTest : public testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_MINIO();
    MinioServer& minio = MinioServer::Shared();
    proxy_ = std::make_unique<FaultProxy>(minio.port());
    url_ = minio.NewBucket();
    url_.endpoint = proxy_->endpoint();
    options_ = minio.options();
    options_.sleep = [this](auto, const auto&) { ++pauses_; };
    ASSERT_OK(Put(Reopen(), "pack", bytes_));
    proxy_->ResetTraffic();
  }

  Store& Reopen() {
    store_ = OpenStore(url_, options_);
    return *store_;
  }
  int Requests() const { return proxy_->traffic().Count(); }

  const std::string bytes_ = SeededRandom(1).Bytes(200'000);
  std::unique_ptr<FaultProxy> proxy_;
  StoreUrl url_;
  StoreOptions options_;
  std::unique_ptr<Store> store_;
  int pauses_ = 0;
};

TEST_F(S3StoreTest, OpeningIsFreeAndEachCallIsOneRequestOnOneConnection) {
  Store& store = Reopen();
  EXPECT_EQ(proxy_->traffic().connections, 0);
  EXPECT_OK(Put(store, "other", bytes_));
  EXPECT_EQ(GetRange(store, "pack", 1000, 10), bytes_.substr(1000, 10));
  EXPECT_EQ(proxy_->traffic().downloaded_bytes, 10U);
  EXPECT_EQ(Get(store, "absent"), kAbsent);
  EXPECT_EQ(List(store).size(), 2U);
  EXPECT_OK(store.Remove("other"));
  EXPECT_EQ(Requests(), 5);
  EXPECT_EQ(proxy_->traffic().connections, 1);
  EXPECT_EQ(proxy_->traffic().uploaded_bytes, bytes_.size());
}

TEST_F(S3StoreTest, EveryCallOutlastsPassingFaults) {
  for (const Fault fault :
       {Fault::kSlowDown, Fault::kReset, Fault::kLostAnswer, Fault::kShortBody}) {
    SCOPED_TRACE(static_cast<int>(fault));
    const auto faulty = [&]() -> Store& {
      proxy_->Heal();
      proxy_->Inject(fault, 3);
      return *store_;
    };
    EXPECT_OK(Put(faulty(), "other", bytes_));
    proxy_->ResetTraffic();
    EXPECT_TRUE(Get(faulty(), "other") == bytes_);
    EXPECT_EQ(Requests(), 4);
    EXPECT_TRUE(GetRange(faulty(), "other", 7, 100'000) == bytes_.substr(7, 100'000));
    EXPECT_OK(faulty().Remove("other"));
    EXPECT_EQ(List(faulty()), (Listing{{"pack", bytes_.size()}}));
  }
}

TEST_F(S3StoreTest, GivesUpOnALastingFaultAndWorksAfterIt) {
  proxy_->Inject(Fault::kSlowDown, kAlways);
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "pack"), "try later (HTTP 503 SlowDown)"));
  EXPECT_EQ(Requests(), options_.retry.max_attempts);
  proxy_->Heal();
  proxy_->Inject(Fault::kShortBody, kAlways);
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "pack"), "lost the connection"));
  proxy_->Heal();
  proxy_->DropConnections();
  EXPECT_TRUE(Get(*store_, "pack") == bytes_);
}

TEST_F(S3StoreTest, AStallTimesOut) {
  options_.http.stall_timeout = milliseconds(100);
  options_.retry.max_attempts = 2;
  for (const Fault fault : {Fault::kStall, Fault::kStallInBody}) {
    proxy_->Heal();
    proxy_->Inject(fault, kAlways);
    EXPECT_TRUE(IsUnreachable(TryGet(Reopen(), "pack"), "stopped answering"));
  }
  EXPECT_EQ(pauses_, 2);
}

TEST_F(S3StoreTest, WaitingForTheLimiterIsNoStall) {
  options_.http.stall_timeout = milliseconds(1000);
  FakeClock clock;
  int turns = 0;
  BandwidthLimiter limiter(kMiB, clock, [&](auto, const auto&) {
    if (++turns == 1) std::this_thread::sleep_for(options_.http.stall_timeout + milliseconds(50));
  });
  ASSERT_OK(Put(*store_, "large", std::string(kMiB, 'x')));
  EXPECT_OK(TryGet(Reopen(), "large", {.limiter = &limiter}));
  EXPECT_EQ(pauses_, 0);
}

TEST_F(S3StoreTest, AStopEndsAStalledRequestAndAPause) {
  options_.http.stall_timeout = std::chrono::hours(1);
  options_.retry = {.first_pause = std::chrono::hours(1), .give_up_after = std::chrono::hours(9)};
  options_.sleep = SleepUnlessStopped;
  for (const Fault fault : {Fault::kStall, Fault::kSlowDown}) {
    proxy_->ResetTraffic();
    proxy_->Inject(fault);
    std::stop_source stop;
    auto read = std::async(std::launch::async,
                           [&] { return TryGet(Reopen(), "pack", {.stop = stop.get_token()}); });
    EXPECT_TRUE(Eventually([&] { return Requests() == 1; }));
    stop.request_stop();
    EXPECT_TRUE(absl::IsCancelled(read.get()));
  }
}

TEST_F(S3StoreTest, AStalledRequestHoldsUpNoOther) {
  proxy_->Inject(Fault::kStall);
  auto stalled = std::async(std::launch::async, [&] { return Get(*store_, "pack"); });
  EXPECT_TRUE(Eventually([&] { return Requests() == 1; }));
  proxy_->AddLatency(milliseconds(1));
  EXPECT_OK(Put(*store_, "other", "x"));
  EXPECT_EQ(stalled.wait_for(milliseconds(0)), std::future_status::timeout);
  proxy_->DropConnections();
  EXPECT_TRUE(stalled.get() == bytes_);
}

TEST_F(S3StoreTest, DownloadsNoMoreOfALargeObjectThanItMust) {
  ASSERT_OK(Put(*store_, "large", std::string(Store::kMaxObjectBytes, 'x')));
  proxy_->IgnoreRanges();
  EXPECT_TRUE(Fails(TryGet(*store_, "large"), Failure::kDamage));
  EXPECT_EQ(GetRange(*store_, "large", 100, 3), "xxx");
  EXPECT_LT(proxy_->traffic().downloaded_bytes, Store::kMaxObjectBytes);
  EXPECT_EQ(Requests(), 3);
}

TEST_F(S3StoreTest, OtherBytesThanTheRangeAskedForAreRefused) {
  for (const auto& [range, body] : std::map<std::string, std::string>{{"", "abcd"},
                                                                      {"bytes 0-3/100", "abcd"},
                                                                      {"bytes 10-11/100", "ab"},
                                                                      {"bytes 10-14/100", "abcde"},
                                                                      {"bytes 10-13/100", "abc"},
                                                                      {"bytes 10-13/*", "abcde"}}) {
    proxy_->Heal();
    proxy_->Answer(HttpMessage::Response(206, body, {{"content-range", range}}), kAlways);
    std::string out(4, '\0');
    EXPECT_TRUE(IsUnreachable(store_->GetRange("pack", 10, out).status())) << range;
    EXPECT_TRUE(IsUnreachable(TryGet(*store_, "pack"))) << range;
  }
}

TEST_F(S3StoreTest, AListingSkipsStrangersAndStaysWithinItsPrefix) {
  S3Client stranger(url_, options_);
  for (const char* key : {"a/Read Me", "a/.hidden", "a/folder/", "a/b&c<d", "a/ours", "ab/x"}) {
    ASSERT_OK_AND_ASSIGN(const HttpResponse response,
                         stranger.Send({.method = "PUT", .key = key}, nullptr, {}));
    ASSERT_TRUE(response.succeeded()) << key;
  }
  url_.prefix = "a";
  options_.keys_per_page = 2;
  EXPECT_EQ(List(Reopen()), (Listing{{"ours", 0}}));
  EXPECT_EQ(proxy_->traffic().Count("list-type=2"), 3);
}

TEST_F(S3StoreTest, AListingFailsRatherThanEndEarlyOrNever) {
  for (const HttpMessage& second : {
           HttpMessage::Response(200, "<ListBucketResult><IsTruncated>false</IsTruncated><Cont"),
           HttpMessage::Response(200, "<html>Log in to this hotel's network</html>"),
           HttpMessage::Response(200, std::string(9 * kMiB, ' ')),
           Page(""),
           Page("<IsTruncated>true</IsTruncated>"),
           Page("<IsTruncated>false</IsTruncated><Contents><Key>a/b</Key></Contents>"),
           PageBefore("second", "a/again"),
           PageBefore("third", "elsewhere"),
           Refusal(404, "NoSuchKey"),
       }) {
    proxy_->Heal();
    proxy_->Answer(PageBefore("second", "a/first"));
    proxy_->Answer(second, kAlways);
    EXPECT_TRUE(IsUnreachable(TryList(*store_, "a/"))) << second.body.substr(0, 200);
  }
}

TEST_F(S3StoreTest, AListingThatGoesInACircleFails) {
  proxy_->Answer(PageBefore("b", "key"), kAlways, "token=a");
  proxy_->Answer(PageBefore("c", "key"), kAlways, "token=b");
  proxy_->Answer(PageBefore("a", "key"), kAlways);
  EXPECT_TRUE(IsUnreachable(TryList(*store_), "does not end"));
}

TEST_F(S3StoreTest, AListingGoesOnPastEmptyPagesButNotForEver) {
  int pages = 0;
  const auto empty_page = [&](HttpMessage& answer) {
    answer = Page(absl::StrCat("<IsTruncated>true</IsTruncated><NextContinuationToken>", ++pages,
                               "</NextContinuationToken>"));
  };
  proxy_->EditAnswer(empty_page, 2);
  proxy_->Answer(
      Page("<IsTruncated>false</IsTruncated><Contents><Key>a</Key><Size>1</Size></Contents>"));
  EXPECT_EQ(List(*store_), (Listing{{"a", 1}}));
  proxy_->EditAnswer(empty_page, kAlways);
  EXPECT_TRUE(IsUnreachable(TryList(*store_), "does not end"));
}

TEST_F(S3StoreTest, NamesWrongCredentialsWithoutRetryingOrQuotingThem) {
  const S3Credentials right = *options_.credentials;
  options_.credentials->secret_access_key = "another secret";
  ExpectEveryCallUnreachable(Reopen(), "the secret key does not match");
  options_.credentials->access_key_id = "stranger";
  ExpectEveryCallUnreachable(Reopen(), "does not know the access key");
  options_.credentials = right;
  options_.credentials->session_token = "stale";
  ExpectEveryCallUnreachable(Reopen(), "session token is wrong or has expired");
  EXPECT_EQ(pauses_, 0);

  proxy_->Answer(Refusal(400, "Odd", right.access_key_id + right.secret_access_key + "stale&#27;"));
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "pack"), "(HTTP 400 Odd: .........?)"));
}

TEST_F(S3StoreTest, UnusableCredentialsAreNeverSent) {
  options_.credentials->session_token = "a\r\nx-amz-acl: public-read";
  ExpectEveryCallUnreachable(Reopen(), "copy the credentials again");
  options_.credentials = S3Credentials();
  ExpectEveryCallUnreachable(Reopen(), "there are no S3 credentials");
  EXPECT_EQ(Requests(), 0);
}

TEST_F(S3StoreTest, ALargeUploadIsRefusedForTheRealReason) {
  url_.endpoint = MinioServer::Shared().endpoint();
  options_.credentials->access_key_id = "stranger";
  EXPECT_TRUE(IsUnreachable(Put(Reopen(), "large", std::string(8 * kMiB, 'x')), "access key"));
}

TEST_F(S3StoreTest, NamesTheRightRegionAndFollowsNoRedirect) {
  url_.region = "";
  ExpectEveryCallUnreachable(Reopen(), "us-east-1 is wrong; add the store with --region eu-test-1");
  proxy_->ResetTraffic();
  proxy_->Answer(HttpMessage::Response(
      301, "", {{"location", proxy_->endpoint()}, {"x-amz-bucket-region", "eu-west-3"}}));
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "pack"), "--region eu-west-3"));
  EXPECT_EQ(Requests(), 1);
}

TEST_F(S3StoreTest, NamesAMissingBucket) {
  url_.bucket = "missing";
  ExpectEveryCallUnreachable(Reopen(), "the bucket does not exist");
}

TEST_F(S3StoreTest, OnlyNoSuchKeyMeansAbsent) {
  proxy_->Answer(Refusal(403, "AccessDenied"), 4);
  ExpectEveryCallUnreachable(*store_, "access is denied");
  proxy_->Answer(HttpMessage::Response(404, "<html>Not found</html>"), 4);
  ExpectEveryCallUnreachable(*store_, "check the endpoint");
}

TEST_F(S3StoreTest, NamesAServerThatIsDownOrSpeaksNoTls) {
  const LoopbackSocket closed = LoopbackSocket::Bind();
  url_.endpoint = LoopbackEndpoint(closed.port());
  ExpectEveryCallUnreachable(Reopen(), "no connection to 127.0.0.1");
  url_.endpoint = LoopbackEndpoint(MinioServer::Shared().port(), "https");
  EXPECT_TRUE(IsUnreachable(TryList(Reopen()), "start the endpoint with http://"));
}

TEST_F(S3StoreTest, TlsWorksOnlyWithATrustedCertificate) {
  MinioServer secure(MinioServer::Transport::kTls);
  url_ = secure.NewBucket();
  EXPECT_TRUE(IsUnreachable(TryList(Reopen()), "cannot trust the certificate"));
  options_ = secure.options();
  EXPECT_OK(ProbeStore(Reopen(), SystemRandom()));
}

TEST_F(S3StoreTest, TheServerRefusesBytesThatLackTheirHash) {
  EXPECT_TRUE(IsUnreachable(store_->Put("other", "bytes", Sha256::Of("other bytes")), "its hash"));
  EXPECT_EQ(Get(*store_, "other"), kAbsent);
}

TEST_F(S3StoreTest, LearnsTheServersTimeOnceForEachChangeOfTheClock) {
  ShiftedClock clock;
  options_.clock = &clock;
  Reopen();
  for (const int64_t days : {3, -400, 0}) {
    clock.shift_seconds = days * 24 * 60 * 60;
    proxy_->ResetTraffic();
    EXPECT_OK(Put(*store_, "other", "x"));
    EXPECT_EQ(Get(*store_, "other"), "x");
    EXPECT_EQ(Requests(), 3);
  }
}

TEST_F(S3StoreTest, TheProbeNamesTheStepThatFails) {
  const auto probe = [&](const HttpMessage& answer, const char* pattern) {
    proxy_->Heal();
    proxy_->Answer(answer, kAlways, pattern);
    return ProbeStore(*store_, SystemRandom());
  };
  const HttpMessage denied = Refusal(403, "AccessDenied");
  const HttpMessage pretence = HttpMessage::Response(200, "");
  EXPECT_TRUE(IsUnreachable(probe(denied, "^PUT"), "writing a test object"));
  EXPECT_TRUE(IsUnreachable(probe(denied, "list-type"), "listing a test object"));
  EXPECT_TRUE(IsUnreachable(probe(denied, "^GET.*/probe/"), "reading a test object"));
  EXPECT_TRUE(IsUnreachable(probe(pretence, "^PUT"), "does not list it"));
  EXPECT_TRUE(IsUnreachable(probe(pretence, "^GET.*/probe/"), "returns the wrong bytes"));
  proxy_->Heal();
  EXPECT_EQ(List(*store_, "probe/"), Listing());
  EXPECT_TRUE(IsUnreachable(probe(denied, "^DELETE"), "deleting a test object"));
  EXPECT_TRUE(IsUnreachable(probe(pretence, "^DELETE"), "still lists it"));
}

// Makes a request without sending it.
HttpRequest Prepared(const std::string& url, const S3Request& request) {
  return S3Client(StoreUrl::FromText(url).value(), {}).Prepare(request);
}

TEST(S3Requests, TheBucketIsInTheHostOnlyWhereAwsAllows) {
  const auto address = [](const std::string& url) {
    const HttpRequest request = Prepared(url, {.key = "a b/c"});
    return absl::StrCat(request.scheme, "://", request.host, request.path);
  };
  EXPECT_EQ(address("s3://ours"), "https://ours.s3.us-east-1.amazonaws.com/a%20b/c");
  EXPECT_EQ(address("s3://ours?region=cn-north-1"),
            "https://ours.s3.cn-north-1.amazonaws.com.cn/a%20b/c");
  EXPECT_EQ(address("s3://our.own?region=eu-west-1"),
            "https://s3.eu-west-1.amazonaws.com/our.own/a%20b/c");
  EXPECT_EQ(address("s3://ours?endpoint=http://[::1]:9000"), "http://[::1]:9000/ours/a%20b/c");
  EXPECT_EQ(Prepared("s3://ours", {}).path, "/");
}

// The listing among the worked examples of Signature Version 4 for S3.
TEST(S3Requests, TheSignatureMatchesAKnownAnswer) {
  HttpRequest request{
      .host = "examplebucket.s3.amazonaws.com", .path = "/", .query = "max-keys=2&prefix=J"};
  SignS3Request(
      request, Sha256::Of(""),
      {.access_key_id = "example", .secret_access_key = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
      "us-east-1", 1'369'353'600);
  EXPECT_EQ(request.headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=example/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;x-amz-content-sha256;x-amz-date, "
            "Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

}  // namespace
}  // namespace cipherfs
