// What a Partial mount asks of S3, and what it does while no answer comes.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "tests/mounted/bucket_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

class RangeReadTest : public BucketFixture {
 protected:
  void SetUp() override {
    BucketFixture::SetUp();
    if (IsSkipped()) return;
    ASSERT_TRUE(Succeeded(AddStore(bucket_.bucket)));
    Do({"put", "vault", "large"}, large_);
    Do({"put", "vault", "note"}, "text");
    AddPartialDevice("small");
    Do({"pin", "small", "note"});
    MountDevice("small");
    Do({"sync", "small"});
    proxy_->ResetTraffic();
  }

  std::string ReadAt(uint64_t offset) const {
    std::string bytes(4 * kKiB, '\0');
    const int file = open(InMount("large").c_str(), O_RDONLY | O_CLOEXEC);
    EXPECT_EQ(pread(file, bytes.data(), bytes.size(), static_cast<off_t>(offset)), bytes.size());
    close(file);
    return bytes;
  }
  int PackRequests() const { return proxy_->traffic().Count("GET .*/packs/"); }

  // More units than fit in a version, so that its map has a page.
  const std::string large_ = SeededRandom(1).Bytes(70 * kMiB);
};

TEST_F(RangeReadTest, AColdReadTakesOneSmallRequestAndBrowsingNone) {
  ASSERT_TRUE(
      Patiently("ls -lR small.mount; df small.mount; : <small.mount/large; getfattr -n "
                "user.cipherfs.local small.mount/large"));
  EXPECT_EQ(PackRequests(), 0);
  for (const uint64_t offset :
       {uint64_t{0}, (5 * kMiB) - 2000, (20 * kMiB) + 12'345, (70 * kMiB) - 4096}) {
    proxy_->ResetTraffic();
    EXPECT_TRUE(SameBytes(ReadAt(offset), large_.substr(offset, 4096)));
    EXPECT_EQ(PackRequests(), 1) << offset;
    EXPECT_LE(proxy_->traffic().downloaded_bytes, 300'000);
  }
}

TEST_F(RangeReadTest, ASequentialReadFetchesEachByteOnceWhetherOrNotRangesWork) {
  for (const bool ignored : {false, true}) {
    if (ignored) proxy_->IgnoreRanges();
    Do({"evict", "small", "large"});
    proxy_->ResetTraffic();
    EXPECT_TRUE(SameBytes(Do({"get", "small", "large"}), large_));
    // Learning that ranges are ignored costs a request or two.
    EXPECT_LT(proxy_->traffic().downloaded_bytes, large_.size() + (ignored ? 40 : 1) * kMiB);
  }
}

TEST_F(RangeReadTest, AChangedBlockIsNeverUsed) {
  proxy_->EditAnswer([](HttpMessage& answer) { answer.body.back() ^= 1; }, FaultProxy::kAlways,
                     "GET .*/packs/");
  const Outcome got = Try({"get", "small", "large", "--range", "0:10"});
  EXPECT_TRUE(Exited(got, 5, "is damaged"));
  EXPECT_EQ(got.out, "");
  EXPECT_EQ(StatusOf("small").at("cache_bytes"), 0);
  proxy_->Heal();
  EXPECT_TRUE(SameBytes(ReadAt(0), large_.substr(0, 4096)));
}

TEST_F(RangeReadTest, StalledReadsHoldNothingElseUpAndEndByThemselves) {
  proxy_->Inject(Fault::kStall, FaultProxy::kAlways, "GET .*/packs/");
  std::vector<std::unique_ptr<Process>> readers;
  readers.reserve(30);
  for (int i = 0; i < 30; ++i) {
    readers.push_back(std::make_unique<Process>(
        Words{"dd", "if=" + InMount("large"), "bs=4k", "count=1", "skip=" + std::to_string(i * 512),
              i % 2 == 0 ? "iflag=direct" : "iflag=noatime"}));
  }
  ASSERT_TRUE(Eventually([&] { return PackRequests() >= 30; }));
  EXPECT_TRUE(Patiently(
      "cd small.mount; holds note text; mkdir new; echo x >new/file; sync new/file; ls -lR"));
  // One of each kind, and well before the readers that started earlier give up.
  for (int killed = 0; killed < 2; ++killed, readers.pop_back()) {
    readers.back()->Signal(SIGTERM);
    EXPECT_EQ(readers.back()->Wait(std::chrono::seconds(10)).code, 128 + SIGTERM);
  }
  EXPECT_FALSE(readers.back()->HasEnded());
  for (const auto& reader : readers) EXPECT_TRUE(Exited(reader->Wait(), 1, "Input/output error"));
  // So the kernel's second try did not wait as long again.
  EXPECT_EQ(PackRequests(), 30);

  proxy_->Heal();
  EXPECT_TRUE(Patiently("soon dd if=small.mount/large of=/dev/null count=1 status=none"));
}

TEST_F(RangeReadTest, AHandledSignalFailsNoReadWriteOrPageFault) {
  proxy_->AddLatency(std::chrono::milliseconds(200));
  // Through ctypes, because Python repeats a call that fails with EINTR.
  const Outcome outcome = Shell(R"(timeout -s KILL 30 python3 - <<'END'
import ctypes, mmap, os, signal, sys
libc = ctypes.CDLL(None)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
direct = os.open("small.mount/large", os.O_RDONLY | os.O_DIRECT)
page = ctypes.create_string_buffer(4096)
assert libc.pread(direct, page, 4096, 1 << 20) == 4096
cached = os.open("small.mount/large", os.O_RDWR)
assert libc.pwrite(cached, b"x", 1, 20 << 20) == 1
mapping = mmap.mmap(cached, 0)
mapping.madvise(mmap.MADV_RANDOM)
mapped = mapping[40 << 20:(40 << 20) + 4096]
signal.setitimer(signal.ITIMER_REAL, 0)
sys.stdout.buffer.write(page.raw + mapped)
END)");
  EXPECT_TRUE(Succeeded(outcome));
  EXPECT_TRUE(SameBytes(outcome.out, large_.substr(kMiB, 4096) + large_.substr(40 * kMiB, 4096)));
}

TEST_F(RangeReadTest, ASilentStoreIsPassedOverForAnother) {
  for (const char* device : {"vault", "small"}) Do({"store", "add", device, "stick"});
  Do({"sync", "vault"});
  proxy_->Inject(Fault::kStall, FaultProxy::kAlways, "GET .*/packs/");
  proxy_->ResetTraffic();
  for (const uint64_t offset : {kMiB, 30 * kMiB})
    EXPECT_TRUE(SameBytes(ReadAt(offset), large_.substr(offset, 4096)));
  EXPECT_EQ(PackRequests(), 1);
}

TEST_F(RangeReadTest, CtrlCEndsAGetThatIsWaiting) {
  Unmount();
  proxy_->Inject(Fault::kStall, FaultProxy::kAlways, "GET .*/packs/");
  const auto get = Start({"get", "small", "large"}, {.environment = environment_});
  ASSERT_TRUE(Eventually([&] { return PackRequests() > 0; }));
  get->Signal(SIGINT);
  EXPECT_TRUE(Exited(get->Wait(std::chrono::seconds(15)), 130));
}

}  // namespace
}  // namespace cipherfs
