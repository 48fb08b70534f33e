// The bandwidth limiter and the pauses between attempts, on a clock that only sleeping advances.

#include <set>
#include <vector>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/retry.h"
#include "tests/support/fakes.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::nanoseconds;
using std::chrono::seconds;

class Pacing : public testing::Test, public Clock {
 public:
  Timestamp Now() override { return {}; }
  int64_t MonotonicNanos() override { return now_.count(); }

 protected:
  nanoseconds now_{0};
  std::vector<nanoseconds> sleeps_;
  std::function<void()> after_sleep_ = [] {};
  const Sleep sleep_ = [this](nanoseconds duration, const std::stop_token&) {
    sleeps_.push_back(duration);
    now_ += duration;
    after_sleep_();
  };
  SeededRandom random_{1};
};

TEST_F(Pacing, BytesTakeTheirTimeAtAnyRate) {
  for (const uint64_t rate : {uint64_t{1}, uint64_t{1000}, uint64_t{100} * kGiB}) {
    now_ = {};
    BandwidthLimiter(rate, *this, sleep_).Take(3 * rate, {});
    EXPECT_EQ(now_, seconds(3)) << rate;
  }
}

TEST_F(Pacing, TransfersQueueBehindEachOther) {
  BandwidthLimiter limiter(1000, *this, [&](auto wait, const auto&) { sleeps_.push_back(wait); });
  for (int transfer = 0; transfer < 3; ++transfer) EXPECT_EQ(limiter.TakeUpTo(kMiB, {}), 50U);
  EXPECT_EQ(sleeps_,
            (std::vector<nanoseconds>{milliseconds(50), milliseconds(100), milliseconds(150)}));
}

TEST_F(Pacing, IdleTimeBuysNoBurst) {
  BandwidthLimiter limiter(1000, *this, sleep_);
  now_ = seconds(100);
  limiter.Take(1000, {});
  EXPECT_EQ(now_, seconds(100) + milliseconds(950));
}

TEST_F(Pacing, ATransferFollowsAChangeOfRate) {
  BandwidthLimiter limiter(1000, *this, sleep_);
  after_sleep_ = [&] { limiter.SetRate(now_ < seconds(1) ? 2000 : BandwidthLimiter::kUnlimited); };
  limiter.Take(kGiB, {});
  EXPECT_EQ(now_, seconds(1));
  EXPECT_FALSE(limiter.IsLimiting());
}

TEST_F(Pacing, PausesDoubleWithJitter) {
  const Retrier retrier({}, *this, random_, sleep_);
  std::set<nanoseconds> first_pauses;
  for (int run = 0; run < 10; ++run) {
    sleeps_.clear();
    EXPECT_EQ(retrier.Run({}, [] { return Transient("busy"); }), Transient("busy"));
    ASSERT_EQ(sleeps_.size(), 5U);
    for (size_t i = 0; i < sleeps_.size(); ++i) {
      EXPECT_GE(sleeps_[i], milliseconds(100 << i));
      EXPECT_LE(sleeps_[i], milliseconds(200 << i));
    }
    first_pauses.insert(sleeps_.front());
  }
  EXPECT_EQ(first_pauses.size(), 10U);
}

TEST_F(Pacing, SlowFailuresAreRepeatedOnlyOnce) {
  const auto time_out = [&] {
    now_ += seconds(30);
    return Transient("stalled");
  };
  EXPECT_EQ(Retrier({}, *this, random_, sleep_).Run({}, time_out), Transient("stalled"));
  EXPECT_EQ(sleeps_.size(), 1U);
}

}  // namespace
}  // namespace cipherfs
