// When the changes of open files become durable, and what waits for the table of open files.

#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <string>
#include <utility>

#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/engine.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

class DraftTimerTest : public testing::Test {
 protected:
  void RunDraftTimer() { vault_->engine().files().SaveDueDrafts(); }
  std::string ReadAfterPowerCut() {
    vault_.CutPower([&] { file_.reset(); });
    EXPECT_OK(vault_.Open());
    return vault_.Get("file").value_or("(missing)");
  }

  SimulatedVault vault_{1};
  std::unique_ptr<FileHandle> file_ = vault_.OpenForWriting("file").value();
};

TEST_F(DraftTimerTest, WritesToAnOpenFileBecomeDurableWithoutVersions) {
  const uint64_t version_count = vault_->GetStatus().value().versions;
  for (uint64_t offset = 0; offset < 20; offset += 5) {
    ASSERT_OK(file_->Write(offset, "line\n"));
    vault_.clock().AdvanceSeconds(1);
    RunDraftTimer();
  }
  EXPECT_EQ(vault_->GetStatus().value().versions, version_count);
  EXPECT_FALSE(vault_->engine().files().SaveDueDrafts());
  EXPECT_EQ(ReadAfterPowerCut(), "line\nline\nline\nline\n");
}

TEST_F(DraftTimerTest, ClosingAFileDoesNotPostponeItsDeadline) {
  ASSERT_OK(file_->Write(0, "text"));
  vault_.clock().AdvanceSeconds(1);
  ASSERT_OK(file_->Close());
  RunDraftTimer();
  EXPECT_EQ(ReadAfterPowerCut(), "text");
}

class SequentialDraftTest : public DraftTimerTest {
 protected:
  // The timer runs when the first unit is complete and the second has just been started.
  void SetUp() override {
    ASSERT_OK(file_->Write(0, content_.substr(0, kMiB)));
    vault_.clock().AdvanceSeconds(1);
    ASSERT_OK(file_->Write(kMiB, content_.substr(kMiB, 15 * kMiB)));
    ASSERT_OK(file_->Write(16 * kMiB, content_.substr(16 * kMiB, kMiB)));
    RunDraftTimer();
  }

  const std::string_view content_ = Noise(17 * kMiB);
};

TEST_F(SequentialDraftTest, TheDraftEndsAtAUnitBoundary) {
  EXPECT_TRUE(ReadAfterPowerCut() == content_.substr(0, 16 * kMiB));
}

TEST_F(SequentialDraftTest, TheRestFollowsWhenItIsDue) {
  vault_.clock().AdvanceSeconds(1);
  RunDraftTimer();
  EXPECT_TRUE(ReadAfterPowerCut() == content_);
}

TEST_F(SequentialDraftTest, FsyncSavesTheRestAtOnce) {
  ASSERT_OK(file_->Sync());
  EXPECT_TRUE(ReadAfterPowerCut() == content_);
}

// Runs `hook` once, when the vault next needs random bytes.
class HookedRandom final : public Random {
 public:
  void Fill(MutableBytes out) override {
    if (hook) std::exchange(hook, nullptr)();
    source_.Fill(out);
  }

  std::function<void()> hook;

 private:
  SeededRandom source_{2};
};

TEST(OpenFilesTest, StatDoesNotWaitForTheCheckpointOfAReplace) {
  SimulatedVault simulated(1);
  ASSERT_OK(simulated.Close());
  HookedRandom random;
  Environment environment = simulated.environment();
  environment.random = &random;
  auto unlocked = UnlockedVault::Unlock(std::string(SimulatedVault::kPath),
                                        SimulatedVault::password(), environment);
  const auto vault = Vault::Open(std::move(unlocked).value(), {.use_threads = false}).value();
  while (vault->engine().ledger().catalog().backlog() == 0)
    ASSERT_OK(vault->SetXattr(kRootNode, "user.filler", Noise(60'000)));

  std::future<bool> stat;
  auto status_during_checkpoint = std::future_status::deferred;
  random.hook = [&] {
    stat = std::async(std::launch::async, [&] { return vault->GetAttributes(kRootNode).ok(); });
    status_during_checkpoint = stat.wait_for(std::chrono::seconds(20));
  };
  ASSERT_OK(vault->engine().files().Replace([](Transaction&) { return Ok(); }));
  ASSERT_EQ(status_during_checkpoint, std::future_status::ready);
  EXPECT_TRUE(stat.get());
}

}  // namespace
}  // namespace cipherfs
