// Cuts the power, kills the process or fails a call in the middle of random work. Afterwards the
// vault must open unaided and hold a state that it passed through, no older than the last one that
// it reported as durable.

#include <absl/strings/numbers.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <cstdlib>
#include <functional>
#include <random>

#include "storage/index/index.h"
#include "tests/support/status_checks.h"
#include "tests/vault/core/workload.h"
#include "vault/history/restore.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/purge.h"
#include "vault/maintenance/retire.h"

namespace cipherfs {
namespace {

enum class Fault : uint8_t { kPowerCut, kKill, kIoError, kNoSpaceOnce, kNoSpace };
constexpr std::array kFaults = {Fault::kPowerCut, Fault::kKill, Fault::kIoError,
                                Fault::kNoSpaceOnce, Fault::kNoSpace};

void Plan(SimulatedDisk& disk, Fault fault, uint64_t after) {
  using enum SimulatedDisk::Repeat;
  if (fault == Fault::kPowerCut) disk.CutPowerAfter(after);
  if (fault == Fault::kKill) disk.FailAt(after, EIO, kFromThenOn);
  if (fault == Fault::kIoError) disk.FailAt(after, EIO);
  if (fault == Fault::kNoSpaceOnce) disk.FailAt(after, ENOSPC);
  if (fault == Fault::kNoSpace) disk.FailAt(after, ENOSPC, kFromThenOn);
}

void Crash(SimulatedVault& vault, Fault fault, const std::function<void()>& drop_handles) {
  if (fault == Fault::kKill) {
    vault.Kill(drop_handles);
  } else {
    vault.CutPower(drop_handles);
  }
}

// Also that recovery can itself be cut short, and that what it found then stays.
void ExpectRecovery(SimulatedVault& vault, const std::vector<TreeSummary>& possible,
                    uint64_t recovery_steps) {
  vault.disk().CutPowerAfter(recovery_steps);
  vault.Open().IgnoreError();
  vault.CutPower();

  ASSERT_OK(vault.Open());
  ASSERT_OK_AND_ASSIGN(TreeSummary found, Summarize(*vault));
  ASSERT_THAT(possible, testing::Contains(found));
  EXPECT_THAT(vault->GetStatus()->damage, testing::IsEmpty());

  ASSERT_OK(vault.Put("after", "recovery"));
  vault.CutPower();
  ASSERT_OK(vault.Open());
  ASSERT_OK_AND_ASSIGN(TreeSummary again, Summarize(*vault));
  EXPECT_EQ(again.erase("after"), 1);
  EXPECT_EQ(again, found);
}

void RunWithFault(uint64_t seed, int operations, bool large, Fault fault, uint64_t after) {
  SCOPED_TRACE(testing::Message() << "seed " << seed << ", fault " << static_cast<int>(fault)
                                  << " after step " << after);
  SimulatedVault vault(seed);
  Workload workload(vault, seed, large);
  Plan(vault.disk(), fault, after);
  for (int i = 0; i < operations && workload.Step().ok(); ++i) {
  }
  Crash(vault, fault, [&] { workload.DropHandles(); });
  ExpectRecovery(vault, workload.possible_states(), (seed + after) % 70);
  if (testing::Test::HasFailure()) return;
  ASSERT_OK(workload.CheckPast());
  ASSERT_OK(workload.CheckThatNoGarbageStays());
}

// CIPHERFS_CRASH_SEEDS=10000 makes it a soak test.
TEST(CrashTest, RandomWorkAndFaults) {
  int seeds = 300;
  if (const char* wanted = secure_getenv("CIPHERFS_CRASH_SEEDS")) {
    ASSERT_TRUE(absl::SimpleAtoi(wanted, &seeds));
  }
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    std::mt19937_64 random(seed);
    const bool large = seed % 50 == 49;
    RunWithFault(seed, large ? 80 : 200, large, kFaults.at(random() % kFaults.size()),
                 random() % (large ? 200 : 700));
  }
}

// One of each kind of operation, each made durable, and what the vault may hold at any point.
class Script {
 public:
  Script(SimulatedVault& vault, bool keep_states) : vault_(vault), keep_states_(keep_states) {}

  Status Run() {
    using enum RenameMode;
    CFS_RETURN_IF_ERROR(Do([&] { return vault_.Put("d/small", Noise(5000)); }));
    CFS_RETURN_IF_ERROR(Do([&] { return vault_.Put("large", Noise(4 * kMiB + 1)); }));
    CFS_RETURN_IF_ERROR(Do([&] { return vault_->Create({kRootNode, "new"}, {}).status(); }));
    CFS_ASSIGN_OR_RETURN(file_, vault_.OpenForWriting("new"));
    for (uint64_t i = 0; i < 2; ++i) {
      CFS_RETURN_IF_ERROR(file_->Write(i * 3000, Noise(4096, i)));
      CFS_RETURN_IF_ERROR(Do([&] { return file_->Sync(); }));
    }
    CFS_RETURN_IF_ERROR(file_->Resize(100));
    CFS_RETURN_IF_ERROR(Do([&] { return file_->Close(); }));
    CFS_RETURN_IF_ERROR(
        Do([&] { return vault_->Rename({kRootNode, "new"}, {kRootNode, "large"}); }));
    CFS_RETURN_IF_ERROR(Do([&] { return vault_->SetXattr(kRootNode, "user.a", "b"); }));
    CFS_RETURN_IF_ERROR(Do([&] { return vault_.Reopen(); }));
    CFS_RETURN_IF_ERROR(Do([&] { return vault_->Unlink({kRootNode, "large"}); }));
    CFS_RETURN_IF_ERROR(Do([&] { return Restore(*vault_, "large", {}).status(); }));
    CFS_RETURN_IF_ERROR(Do([&] { return CreateSnapshot(*vault_, "snapshot").status(); }));
    CFS_RETURN_IF_ERROR(
        Do([&] { return Retire(*vault_, {.keep_last = 1, .deleted = true}).status(); }));
    CFS_RETURN_IF_ERROR(Do([&] { return Collect(*vault_).status(); }));
    CFS_RETURN_IF_ERROR(Do([&] { return Purge(*vault_, "d/small").status(); }));
    return vault_.Close();
  }

  void DropHandle() { file_.reset(); }
  // The first state, and that after each operation.
  const std::vector<TreeSummary>& states() const { return states_; }
  size_t durable_operations() const { return states_.size() - 1; }

 private:
  Status Do(const std::function<Status()>& operation) {
    CFS_RETURN_IF_ERROR(operation());
    CFS_RETURN_IF_ERROR(vault_->Sync());
    states_.push_back(keep_states_ ? Summarize(*vault_).value() : TreeSummary());
    return Ok();
  }

  SimulatedVault& vault_;
  const bool keep_states_;
  std::unique_ptr<FileHandle> file_;
  std::vector<TreeSummary> states_ = {Summarize(*vault_).value()};
};

class EveryStepTest : public testing::TestWithParam<Fault> {};

TEST_P(EveryStepTest, LeavesTheOldStateOrTheNew) {
  SimulatedVault clean_vault(1);
  Script clean(clean_vault, true);
  const uint64_t first_step = clean_vault.disk().steps();
  ASSERT_OK(clean.Run());
  const uint64_t steps = clean_vault.disk().steps() - first_step;
  ASSERT_GT(steps, 100);

  for (uint64_t step = 0; step <= steps && !HasFailure(); ++step) {
    SCOPED_TRACE("step " + std::to_string(step));
    SimulatedVault vault(step);
    Script script(vault, false);
    Plan(vault.disk(), GetParam(), step);
    script.Run().IgnoreError();
    Crash(vault, GetParam(), [&] { script.DropHandle(); });
    const size_t done = script.durable_operations();
    ExpectRecovery(
        vault,
        {clean.states()[done], clean.states()[std::min(done + 1, clean.durable_operations())]},
        step % 70);
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, EveryStepTest, testing::ValuesIn(kFaults));

TEST(CrashTest, NothingIsDurableAfterAFailedFlush) {
  SimulatedVault vault(1);
  ASSERT_OK(vault.Put("old", "kept"));
  ASSERT_OK_AND_ASSIGN(const auto file, vault.OpenForWriting("new"));
  ASSERT_OK(file->Write(0, "lost"));
  vault.disk().FailAt(2, EIO);  // Allocate, write, sync.
  ASSERT_EQ(SystemErrorOf(file->Sync()), EIO);

  EXPECT_EQ(SystemErrorOf(file->Sync()), EIO);
  EXPECT_EQ(SystemErrorOf(vault->Sync()), EIO);
  EXPECT_EQ(SystemErrorOf(vault.Put("later", "x")), EIO);
  EXPECT_THAT(vault->GetStatus()->write_failure, testing::HasSubstr("writing has stopped"));
  EXPECT_EQ(vault.Get("old").value_or(""), "kept");
}

TEST(CrashTest, RecoveryDoesNotBuildOnAFlushThatFailed) {
  for (uint64_t step = 0; step < 40 && !HasFailure(); ++step) {
    SimulatedVault vault(step);
    ASSERT_OK(vault.Put("old", "kept"));
    const TreeSummary before = Summarize(*vault).value();
    vault.disk().FailAt(2, EIO);  // Allocate, write, sync.
    ASSERT_EQ(SystemErrorOf(vault.Put("new", "doubtful")), EIO);
    const TreeSummary after = Summarize(*vault).value();
    vault.Kill();
    ExpectRecovery(vault, {before, after}, step);
  }
}

TEST(CrashTest, ASyncCoversAFileWhoseCloseFailed) {
  SimulatedVault vault(1);
  ASSERT_OK_AND_ASSIGN(const auto file, vault.OpenForWriting("file"));
  ASSERT_OK(file->Write(0, Noise(5 * kMiB)));
  vault.disk().FailAt(0, EIO, SimulatedDisk::Repeat::kFromThenOn);
  ASSERT_EQ(SystemErrorOf(file->Close()), EIO);
  EXPECT_EQ(SystemErrorOf(vault->Sync()), EIO);
  vault.disk().StopFailing();
  ASSERT_OK(vault->Sync());
  vault.CutPower();
  ASSERT_OK(vault.Open());
  EXPECT_TRUE(vault.Get("file").value() == Noise(5 * kMiB));
}

TEST(CrashTest, AVaultOpensOnAFullDiskWithItsIndexBehind) {
  SimulatedVault vault(1);
  ASSERT_OK(vault.Put("file", "text"));
  ASSERT_OK(vault.Close());
  ASSERT_OK(Index::Erase(vault.Directory("index").value()));
  ASSERT_OK(vault.Directory("")->Remove("reserve"));
  vault.disk().SetCapacity(vault.disk().used_bytes());
  ASSERT_OK(vault.Open());
  EXPECT_EQ(vault.Get("file").value(), "text");
}

TEST(CrashTest, ARemovedFileThatStaysOpenKeepsNoJournal) {
  SimulatedVault vault(1);
  ASSERT_OK_AND_ASSIGN(const auto file, vault.OpenForWriting("log"));
  ASSERT_OK(file->Write(0, "text"));
  ASSERT_OK(file->Sync());
  ASSERT_OK(vault->Unlink({kRootNode, "log"}));
  vault.clock().AdvanceSeconds(30);
  ASSERT_OK(vault->Maintain());
  for (int i = 0; i < 400; ++i) ASSERT_OK(vault->SetXattr(kRootNode, "user.a", Noise(60'000, i)));
  EXPECT_LE(vault.Directory("journal")->List()->size(), 2);
}

TEST(CrashTest, ADraftOutlivesCheckpoints) {
  SimulatedVault vault(1);
  ASSERT_OK_AND_ASSIGN(auto file, vault.OpenForWriting("log"));
  ASSERT_OK(file->Write(0, "first "));
  ASSERT_OK(file->Sync());
  const std::vector<std::string> frontier = vault->GetStatus()->frontier;
  for (int i = 0; i < 300; ++i) ASSERT_OK(vault->SetXattr(kRootNode, "user.a", Noise(60'000, i)));
  ASSERT_NE(vault->GetStatus()->frontier, frontier);
  ASSERT_OK(file->Write(6, "second"));
  ASSERT_OK(file->Sync());
  vault.CutPower([&] { file.reset(); });
  ASSERT_OK(vault.Open());
  EXPECT_EQ(vault.Get("log").value_or(""), "first second");
}

}  // namespace
}  // namespace cipherfs
