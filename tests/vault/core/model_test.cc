#include <gtest/gtest.h>

#include "tests/support/status_checks.h"
#include "tests/vault/core/workload.h"

namespace cipherfs {
namespace {

void ExpectAgreement(SimulatedVault& vault, const Model& model) {
  ASSERT_OK_AND_ASSIGN(const TreeSummary actual, Summarize(*vault));
  ASSERT_EQ(actual, model.Summary(false));
  ASSERT_OK_AND_ASSIGN(const VaultStatus status, vault->GetStatus());
  EXPECT_EQ(status.directories + 1, model.Nodes(S_IFDIR).size());
  EXPECT_EQ(status.conflicts, 0);
  EXPECT_EQ(status.damage, std::vector<std::string>());
}

void RunAgainstModel(uint64_t seed, int steps, bool large, const VaultOptions& options) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  SimulatedVault vault(seed, options);
  Workload workload(vault, seed, large);
  for (int step = 0; step < steps; ++step) {
    SCOPED_TRACE("step " + std::to_string(step));
    ASSERT_OK(workload.Step());
    if (step % 100 == 0) {
      ExpectAgreement(vault, workload.model());
      ASSERT_OK(workload.CheckPast());
    }
    if (testing::Test::HasFailure()) return;
  }
  ASSERT_OK(workload.CloseHandles());
  ASSERT_OK(vault.Close());
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory journal, vault.Directory("journal"));
  EXPECT_EQ(journal.List().value(), std::vector<std::string>());

  // The index is only derived, so the same tree must come from the segments alone.
  ASSERT_OK_AND_ASSIGN(const AnchoredDirectory index, vault.Directory("index"));
  for (const std::vector<std::string> names = index.List().value(); const auto& name : names) {
    ASSERT_OK(index.Remove(name));
  }
  ASSERT_OK(vault.Open());
  ASSERT_OK(workload.CheckPast());
  ASSERT_OK(workload.CheckThatNoGarbageStays());
  ExpectAgreement(vault, workload.model());
}

TEST(ModelTest, SmallFiles) {
  for (uint64_t seed = 1; seed <= 20 && !HasFailure(); ++seed) {
    RunAgainstModel(seed, 600, false, {.use_threads = false});
  }
}

TEST(ModelTest, LargeFiles) {
  for (uint64_t seed = 101; seed <= 102 && !HasFailure(); ++seed) {
    RunAgainstModel(seed, 200, true, {.use_threads = false});
  }
}

TEST(ModelTest, LargeFilesWithThreadsAndLittleMemory) {
  for (uint64_t seed = 201; seed <= 202 && !HasFailure(); ++seed) {
    RunAgainstModel(seed, 200, true, {.memory_bytes = 0});
  }
}

}  // namespace
}  // namespace cipherfs
