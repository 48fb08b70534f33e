// Real programs' work on a mount, checked before and after a remount.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

Words AppNames() {
  Words names;
  for (const std::string& file : NamesIn(CIPHERFS_MOUNTED_TESTS "/apps")) {
    names.push_back(std::filesystem::path(file).stem());
  }
  return names;
}

class AppTest : public MountedFixture, public testing::WithParamInterface<std::string> {
 protected:
  Outcome RunApp(const std::string& phase) const {
    return Shell("export T=$PWD/outside; mkdir -p \"$T\" \"$MOUNT/app\"; cd \"$MOUNT/app\"; '" +
                 std::string(CIPHERFS_MOUNTED_TESTS) + "/run-app' " + GetParam() + " " + phase);
  }
};

TEST_P(AppTest, WorksAndSurvivesARemount) {
  ASSERT_TRUE(Succeeded(RunApp("work")));
  Remount();
  EXPECT_TRUE(Succeeded(RunApp("verify")));
}

INSTANTIATE_TEST_SUITE_P(Apps, AppTest, testing::ValuesIn(AppNames()),
                         [](const testing::TestParamInfo<std::string>& app) {
                           std::string name = app.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace cipherfs
