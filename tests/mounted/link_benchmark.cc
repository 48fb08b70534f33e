// Times reads of a Partial mount over a slow link, and how soon and how fast changes travel.

#include <absl/strings/str_format.h>

#include <chrono>

#include "tests/mounted/bucket_fixture.h"

namespace cipherfs {
namespace {

class LinkBenchmark : public BucketFixture {
 protected:
  double SecondsOf(const std::string& script) const {
    const auto start = std::chrono::steady_clock::now();
    EXPECT_TRUE(Patiently(script));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};

TEST_F(LinkBenchmark, SequentialRead) {
  constexpr uint64_t kLinkBytesPerSecond = 125'000'000;
  ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
  ASSERT_TRUE(Patiently(R"(head -c 1G /dev/urandom | "$CIPHERFS" put vault large)"));
  AddPartialDevice("small");
  proxy_->LimitRate(kLinkBytesPerSecond);
  for (const int round_trip : {30, 30, 30, 100}) {
    proxy_->AddLatency(std::chrono::milliseconds(round_trip));
    MountDevice("small");
    Do({"sync", "small"});
    Do({"evict", "small", "large"});
    proxy_->ResetTraffic();
    const double rate = kGiB / SecondsOf("dd if=small.mount/large of=/dev/null bs=1M status=none");
    absl::PrintF("1 Gbit/s, %d ms: %.0f MB/s, %.0f%% of the link, in %d requests; %s", round_trip,
                 rate / 1e6, 100 * rate / kLinkBytesPerSecond, proxy_->traffic().Count(),
                 Shell("grep VmHWM /proc/" + std::to_string(daemon().pid()) + "/status").out);
    Unmount();
  }
}

TEST_F(LinkBenchmark, TimeUntilASaveShowsOnAnotherMount) {
  Do({"store", "add", "vault", "store"});
  AddDevice("second");
  MountDevice("vault");
  MountDevice("second");
  for (int save = 0; save < 8; ++save) {
    // The polls slow down meanwhile.
    ASSERT_TRUE(Patiently(absl::StrFormat("sleep %.1f", save * 1.3)));
    absl::PrintF("%.1f s\n",
                 SecondsOf(absl::StrFormat("echo %d >vault.mount/f; soon holds second.mount/f %d",
                                           save, save)));
  }
}

TEST_F(LinkBenchmark, BandwidthLimit) {
  Do({"store", "add", "vault", "store"});
  Do({"config", "vault", "bandwidth_limit", "5MB/s"});
  ASSERT_TRUE(Patiently(R"(head -c 30000000 /dev/urandom | "$CIPHERFS" put vault large)"));
  absl::PrintF("%.2f MB/s under a limit of 5\n", 30 / SecondsOf(R"("$CIPHERFS" sync vault)"));
}

}  // namespace
}  // namespace cipherfs
