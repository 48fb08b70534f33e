#include "storage/base/memory_budget.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace cipherfs {
namespace {

using enum MemoryBudget::Use;

TEST(MemoryBudgetTest, EachUseLeavesRoomForTheNext) {
  MemoryBudget budget(100 * kMiB);
  std::vector<Buffer> held;
  while (auto buffer = budget.TryTake(kMiB, kPrefetch)) held.push_back(*std::move(buffer));
  EXPECT_LE(budget.taken_bytes(), 50 * kMiB);
  EXPECT_TRUE(budget.TryTake(kMiB, kDirty));
  while (auto buffer = budget.TryTake(kMiB, kDirty)) held.push_back(*std::move(buffer));
  held.push_back(budget.TakeForSealing((16 * kMiB) + (64 * kKiB)));
  held.push_back(budget.TakeForSealing((16 * kMiB) + (64 * kKiB)));
  EXPECT_LE(budget.taken_bytes(), 100 * kMiB);

  const std::jthread sealer(
      [&] { EXPECT_GE(budget.TakeForSealing(16 * kMiB).capacity(), 16 * kMiB); });
  held.clear();
}

TEST(MemoryBudgetTest, ReusesLargeBuffersAndNeverGivesTooLittle) {
  MemoryBudget budget(100 * kMiB);
  const char* const first = budget.TakeRegardless(kMiB).data();
  EXPECT_EQ(budget.TakeRegardless(kMiB - 1).data(), first);
  for (size_t size = 0; size < 20'000; ++size)
    ASSERT_GE(budget.TakeRegardless(size).capacity(), size);
  EXPECT_EQ(budget.taken_bytes(), 0);
}

}  // namespace
}  // namespace cipherfs
