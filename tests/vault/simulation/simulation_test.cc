#include "tests/vault/simulation/simulation.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "storage/base/logger.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

uint64_t NumberFromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = secure_getenv(name);
  return text == nullptr ? otherwise : std::stoull(text);
}

class SimulationTest : public testing::Test {
 protected:
  // Every fault is logged, which would bury a failure.
  static void SetUpTestSuite() { Logger().set_level(spdlog::level::off); }
};

TEST_F(SimulationTest, DevicesConvergeAndLoseNoWrite) {
  const uint64_t first = NumberFromEnvironment("CIPHERFS_SYNC_FIRST_SEED", 1);
  const uint64_t count = NumberFromEnvironment("CIPHERFS_SYNC_SEEDS", 200);
  for (uint64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("for its steps, run with CIPHERFS_SYNC_SEEDS=1 CIPHERFS_SYNC_FIRST_SEED=" +
                 std::to_string(seed));
    std::string trace;
    EXPECT_OK(SimulateDevices(seed, trace)) << "\nseed " << seed << "\n"
                                            << (count == 1 ? trace : "");
  }
}

TEST_F(SimulationTest, ASeedRepeatsItsRun) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    std::string first;
    std::string second;
    EXPECT_EQ(SimulateDevices(seed, first), SimulateDevices(seed, second));
    EXPECT_EQ(first, second) << "seed " << seed;
  }
}

}  // namespace
}  // namespace cipherfs
