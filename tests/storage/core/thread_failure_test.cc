#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <optional>
#include <string>
#include <thread>

#include "storage/base/ticker.h"
#include "storage/base/worker_pool.h"
#include "storage/crypto/argon2id.h"
#include "storage/index/index.h"
#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/support/thread_start_failure.h"

namespace cipherfs {
namespace {

TEST(ThreadFailureTest, TickerReturnsTheError) {
  const ThreadStartFailure failure;
  Ticker ticker;
  EXPECT_EQ(SystemErrorOf(ticker.Start(std::chrono::seconds(1), [] { return false; })), EAGAIN);
}

TEST(ThreadFailureTest, PoolWithoutThreadsRunsJobsOnTheCaller) {
  WorkerPool pool(2);
  std::thread::id runner;
  {
    const ThreadStartFailure failure;
    EXPECT_EQ(SystemErrorOf(pool.StartFirstThread()), EAGAIN);
    pool.Submit([&] { runner = std::this_thread::get_id(); });
    EXPECT_EQ(runner, std::this_thread::get_id());
  }
  pool.Submit([&] { runner = std::this_thread::get_id(); });
  pool.Drain();
  EXPECT_NE(runner, std::this_thread::get_id());
}

TEST(ThreadFailureTest, PoolQueuesJobsForItsExistingThread) {
  WorkerPool pool(4);
  std::promise<void> release;
  pool.Submit([released = release.get_future()] { released.wait(); });
  const ThreadStartFailure failure;
  std::atomic<int> run_count = 0;
  for (int i = 0; i < 10; ++i) pool.Submit([&] { ++run_count; });
  EXPECT_EQ(run_count, 0);
  release.set_value();
  pool.Drain();
  EXPECT_EQ(run_count, 10);
}

TEST(ThreadFailureTest, Argon2DerivesTheSameKey) {
  const Argon2Cost cost{.memory_kib = 64, .passes = 1, .lanes = 4};
  const std::string salt(kSaltBytes, 's');
  ASSERT_OK_AND_ASSIGN(const SecretKey expected, StretchPassword("password", salt, cost));
  const ThreadStartFailure failure;
  ASSERT_OK_AND_ASSIGN(const SecretKey actual, StretchPassword("password", salt, cost));
  EXPECT_EQ(actual.Reveal(), expected.Reveal());
}

// RocksDB starts its timer thread each time the only writable database is opened.
TEST(ThreadFailureTest, OpenIndexIsWrittenAndClosed) {
  SimulatedDisk disk(1);
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  ASSERT_OK_AND_ASSIGN(
      const auto directory,
      AnchoredDirectory::Open(disk, "/index", AnchoredDirectory::IfMissing::kCreate));
  for (const std::string row : {"0", "1", "2", "3"}) {
    ASSERT_OK_AND_ASSIGN(auto index, Index::Open(directory, key, random));
    std::optional<ThreadStartFailure> failure;
    if (row == "1" || row == "2") failure.emplace();
    ASSERT_OK(index->WriteFrozen({{row, "value"}}));
    index.reset();
  }
  ASSERT_OK_AND_ASSIGN(const auto index, Index::Open(directory, key, random));
  for (const char* row : {"0", "1", "2", "3"}) EXPECT_EQ(index->Get(row).value(), "value");
}

}  // namespace
}  // namespace cipherfs
