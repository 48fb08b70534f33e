// The contract in store.h, on every kind of store.

#include <absl/strings/str_cat.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/open_store.h"
#include "storage/stores/probe.h"
#include "tests/storage/stores/loopback_peer.h"
#include "tests/storage/stores/store_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/fault_proxy.h"
#include "tests/support/minio_server.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

// A store of the developer's, to use as well. Each test leaves a folder or prefix in it.
std::string OwnStore() { return ReadProcessVariable("CIPHERFS_TEST_STORE"); }

std::vector<std::string> Kinds() {
  std::vector<std::string> kinds = {"Directory", "SimulatedDisk", "Minio", "AwkwardMinio", "Peer"};
  if (!OwnStore().empty()) kinds.emplace_back("OwnStore");
  return kinds;
}

class StoreConformance : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "Directory") {
      url_.path = scratch_ / "store";
    } else if (GetParam() == "SimulatedDisk") {
      url_.path = "/media/store";
      options_.disk = &disk_;
    } else if (GetParam() == "Peer") {
      peer_ = std::make_unique<LoopbackPeer>(scratch_ / "store");
      url_ = peer_->url();
      options_ = peer_->options();
    } else if (GetParam() == "OwnStore") {
      ASSERT_NO_FATAL_FAILURE(UseOwnStore());
    } else {
      SKIP_WITHOUT_MINIO();
      UseMinio();
    }
    options_.writer_id = "device";
    options_.keys_per_page = 10;
    store_ = OpenStore(url_, options_);
    ASSERT_OK(store_->Create());
  }

  void UseOwnStore() {
    ASSERT_OK_AND_ASSIGN(url_, StoreUrl::FromUser(OwnStore()));
    const std::string folder = "conformance-" + ToHex(SystemRandom().NewSalt());
    if (url_.kind == StoreUrl::Kind::kDirectory) {
      url_.path += "/" + folder;
      return;
    }
    url_.prefix += url_.prefix.empty() ? folder : "/" + folder;
    ASSERT_OK_AND_ASSIGN(options_.credentials, LoadS3Credentials());
  }

  void UseMinio() {
    MinioServer& minio = MinioServer::Shared();
    url_ = minio.NewBucket();
    options_ = minio.options();
    if (GetParam() != "AwkwardMinio") return;
    proxy_ = std::make_unique<FaultProxy>(minio.port());
    proxy_->IgnoreRanges();
    proxy_->ShortenPages(3);
    url_.endpoint = proxy_->endpoint();
    url_.prefix = "My Vault/50%25 & <more>+#?/\u00e9t\u00e9";
  }

  // What a call promised must outlast this.
  void Restart() {
    disk_.Reboot();
    store_ = OpenStore(url_, options_);
  }

  Store& store() { return *store_; }

  const ScratchDirectory scratch_;
  SimulatedDisk disk_{1};
  SeededRandom random_{1};
  std::unique_ptr<FaultProxy> proxy_;
  std::unique_ptr<LoopbackPeer> peer_;
  StoreUrl url_;
  StoreOptions options_;
  std::unique_ptr<Store> store_;
};

INSTANTIATE_TEST_SUITE_P(Stores, StoreConformance, testing::ValuesIn(Kinds()),
                         [](const auto& kind) { return kind.param; });

TEST_P(StoreConformance, ANewStoreIsEmptyAndPassesTheProbe) {
  EXPECT_EQ(Get(store(), "vault"), kAbsent);
  EXPECT_EQ(GetRange(store(), "packs/ab/cd", 5, 5), kAbsent);
  EXPECT_EQ(GetRange(store(), "packs/ab/cd", 0, 0), kAbsent);
  EXPECT_EQ(List(store(), "heads/"), Listing());
  EXPECT_OK(ProbeStore(store(), random_));
  EXPECT_EQ(List(store()), Listing());
}

TEST_P(StoreConformance, ObjectsLastAndCreatingAgainKeepsThem) {
  const std::string bytes = random_.Bytes(300'001);
  ASSERT_OK(Put(store(), "vault", "v"));
  ASSERT_OK(Put(store(), "heads/0a-1b", ""));
  ASSERT_OK(Put(store(), "packs/ab/c.d_e", bytes));
  Restart();
  ASSERT_OK(store().Create());
  EXPECT_EQ(Get(store(), "vault"), "v");
  EXPECT_EQ(Get(store(), "heads/0a-1b", 0), "");
  EXPECT_EQ(GetRange(store(), "heads/0a-1b", 0, 10), "");
  EXPECT_TRUE(Get(store(), "packs/ab/c.d_e", bytes.size()) == bytes);
}

TEST_P(StoreConformance, TheLargestObjectFitsAndNoLarger) {
  std::string bytes = random_.Bytes(kMiB + 1);
  while (bytes.size() <= Store::kMaxObjectBytes) bytes += bytes;
  bytes.resize(Store::kMaxObjectBytes + 1);
  EXPECT_TRUE(Fails(store().Put("large", bytes, {}), Failure::kBadInput));
  bytes.pop_back();
  ASSERT_OK(Put(store(), "large", bytes));
  EXPECT_TRUE(Get(store(), "large", bytes.size()) == bytes);
  EXPECT_EQ(GetRange(store(), "large", bytes.size() - 3, 10), bytes.substr(bytes.size() - 3));
}

TEST_P(StoreConformance, PutRepeatsAndReplacesWhatIsShortOrWrong) {
  for (const char* before : {"the right bytes", "the ri", "the wrong bytes", "the right bytes+"}) {
    ASSERT_OK(Put(store(), "segments/a", before));
    ASSERT_OK(Put(store(), "segments/a", "the right bytes"));
    Restart();
    EXPECT_EQ(Get(store(), "segments/a"), "the right bytes");
  }
}

TEST_P(StoreConformance, AnObjectLargerThanTheBufferIsDamage) {
  ASSERT_OK(Put(store(), "vault", "12345"));
  std::string buffer = "....|";
  EXPECT_TRUE(Fails(store().Get("vault", MutableBytes(buffer).first(4)).status(), Failure::kDamage,
                    "vault"));
  EXPECT_EQ(buffer.back(), '|');
}

TEST_P(StoreConformance, RangesStopAtTheEnd) {
  const std::string bytes = random_.Bytes(100'000);
  ASSERT_OK(Put(store(), "pack", bytes));
  for (const size_t offset : {0, 1, 65'536, 99'999, 100'000, 100'001}) {
    for (const size_t size : {0, 1, 40'000, 100'000, 100'001}) {
      EXPECT_TRUE(GetRange(store(), "pack", offset, size) ==
                  bytes.substr(std::min(offset, bytes.size()), size))
          << size << " bytes at " << offset;
    }
  }
}

TEST_P(StoreConformance, ListsEverythingBeneathAPrefixAndNothingBesideIt) {
  Listing packs;
  for (size_t i = 0; i < 25; ++i) packs[absl::StrCat("packs/", i % 4, "/", i)] = i;
  Listing all = {{"packs-old/1", 1}, {"packs2", 2}, {"vault", 3}};
  all.insert(packs.begin(), packs.end());
  for (const auto& [key, size] : all) ASSERT_OK(Put(store(), key, std::string(size, 'x')));

  EXPECT_EQ(List(store()), all);
  EXPECT_EQ(List(store(), "packs/"), packs);
  EXPECT_EQ(List(store(), "packs/0/").size(), 7U);
  EXPECT_EQ(List(store(), "pack/"), Listing());
}

TEST_P(StoreConformance, AVisitorMayRemoveWhatItSees) {
  for (int i = 0; i < 12; ++i) ASSERT_OK(Put(store(), absl::StrCat("heads/", i), "x"));
  EXPECT_OK(
      store().List("heads/", [&](std::string_view key, uint64_t) { return store().Remove(key); }));
  EXPECT_EQ(List(store()), Listing());
}

TEST_P(StoreConformance, AVisitorsFailureComesBackUnchanged) {
  for (const char* key : {"a/1", "a/2"}) ASSERT_OK(Put(store(), key, "x"));
  for (const Status& failure : {SystemError(ENOSPC, "index"), Transient("busy")}) {
    int visits = 0;
    const auto fail = [&](std::string_view, uint64_t) {
      ++visits;
      return failure;
    };
    EXPECT_EQ(store().List("a/", fail), failure);
    EXPECT_EQ(visits, 1);
  }
}

TEST_P(StoreConformance, RemovalLastsAndRepeats) {
  for (const char* key : {"a/1", "a/2"}) ASSERT_OK(Put(store(), key, "x"));
  EXPECT_OK(store().Remove("a/1"));
  Restart();
  EXPECT_EQ(Get(store(), "a/1"), kAbsent);
  EXPECT_OK(store().Remove("a/1"));
  EXPECT_OK(store().Remove("never/there"));
  EXPECT_OK(store().Remove("a"));
  EXPECT_EQ(List(store()), (Listing{{"a/2", 1}}));
}

TEST_P(StoreConformance, RefusesMalformedKeys) {
  for (const std::string& key :
       std::vector<std::string>{"", "/a", "a/", "a//b", "../a", "a/./b", ".a", "a.", "A", "a b",
                                "a?b", std::string("a\0b", 3), std::string(256, 'a')}) {
    EXPECT_TRUE(Fails(Put(store(), key, "x"), Failure::kBadInput)) << key;
    EXPECT_TRUE(Fails(TryGet(store(), key), Failure::kBadInput)) << key;
    EXPECT_TRUE(Fails(store().Remove(key), Failure::kBadInput)) << key;
    EXPECT_TRUE(Fails(TryList(store(), key + "/"), Failure::kBadInput)) << key;
  }
  EXPECT_TRUE(Fails(TryList(store(), "packs"), Failure::kBadInput));
}

TEST_P(StoreConformance, ThreadsShareAStoreAndKeys) {
  const std::string common = random_.Bytes(50'000);
  std::vector<std::jthread> threads(4);
  for (size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      for (int i = 0; i < 5; ++i) {
        const std::string own = absl::StrCat("packs/", i, "/", t);
        const std::string shared = absl::StrCat("packs/", i, "/shared");
        EXPECT_OK(Put(store(), own, own));
        EXPECT_OK(Put(store(), shared, common));
        EXPECT_EQ(Get(store(), own), own);
        EXPECT_TRUE(Get(store(), shared) == common);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(List(store()).size(), 25U);
}

TEST_P(StoreConformance, TransfersWaitForTheLimiter) {
  const std::string bytes = random_.Bytes(500'000);
  for (const bool upload : {true, false}) {
    // The clock stands still, so the last wait is the time that all the bytes take.
    FakeClock clock;
    std::chrono::nanoseconds wait{0};
    BandwidthLimiter limiter(100'000, clock, [&](auto duration, const auto&) { wait = duration; });
    const StoreCall call{.limiter = &limiter};
    EXPECT_OK(upload ? Put(store(), "pack", bytes, call) : TryGet(store(), "pack", call));
    EXPECT_EQ(wait, std::chrono::seconds(5));
  }
  EXPECT_TRUE(Get(store(), "pack") == bytes);
}

TEST_P(StoreConformance, AStopEndsATransferAndLeavesNoPart) {
  const std::string bytes = random_.Bytes(500'000);
  ASSERT_OK(Put(store(), "old", bytes));
  for (const bool upload : {true, false}) {
    std::stop_source stop;
    FakeClock clock;
    int turns = 0;
    BandwidthLimiter limiter(100'000, clock, [&](auto, const auto&) {
      if (++turns == 3) stop.request_stop();
    });
    const StoreCall call{.stop = stop.get_token(), .limiter = &limiter};
    EXPECT_TRUE(absl::IsCancelled(upload ? Put(store(), "new", bytes, call)
                                         : TryGet(store(), "old", call)));
    EXPECT_EQ(turns, 3);
    EXPECT_TRUE(absl::IsCancelled(TryList(store(), "", call)));
    EXPECT_TRUE(absl::IsCancelled(store().Remove("old", call)));
  }
  EXPECT_EQ(List(store()), (Listing{{"old", bytes.size()}}));
}

}  // namespace
}  // namespace cipherfs
