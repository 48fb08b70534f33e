#include <gtest/gtest.h>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {
namespace {

// Runs the script behind run-tests' last line on a log of one good suite and another.
Outcome CountWith(const std::string& result, const std::string& output) {
  const ScratchDirectory scratch;
  WriteWholeFile(
      scratch / "log",
      R"json({"name": "a", "result": "OK", "stdout": "[       OK ] A.B (1 ms)\n[  PASSED  ] 1"})json"
      "\n"
      R"({"name": "b", "result": ")" +
          result + R"(", "stdout": ")" + output + "\"}\n");
  return Process({"python3", COUNT_TESTS_SCRIPT, scratch / "log"}).Finish();
}

TEST(CountTestsTest, CountsCases) {
  const Outcome good = CountWith("OK", R"([       OK ] B.C (0 ms)\n[  PASSED  ] 1 test.)");
  EXPECT_EQ(good.code, 0);
  EXPECT_EQ(good.out, "2 passed, 0 failed\n");
  const Outcome bad = CountWith(
      "FAIL",
      R"([  FAILED  ] B.C (0 ms)\n[  PASSED  ] 0 tests.\n[  FAILED  ] 1 test\n[  FAILED  ] B.C)");
  EXPECT_EQ(bad.code, 1);
  EXPECT_EQ(bad.out, "failed: B.C\n1 passed, 1 failed\n");
}

TEST(CountTestsTest, FailsASuiteThatDidNotRunToAGoodEnd) {
  for (const auto& [result, output] : std::vector<std::pair<std::string, std::string>>{
           {"FAIL", "[ RUN      ] B.Crashes"},
           {"TIMEOUT", "[ RUN      ] B.Hangs"},
           {"OK", "[ RUN      ] B.Exits"},
           {"OK", "[  PASSED  ] 0 tests."},
           {"FAIL", R"([  SKIPPED ] B.Leaks (0 ms)\n[  PASSED  ] 0 tests.)"}}) {
    const Outcome outcome = CountWith(result, output);
    EXPECT_EQ(outcome.code, 1) << output;
    EXPECT_TRUE(outcome.out.ends_with("\n1 passed, 1 failed\n")) << outcome.out;
  }
}

}  // namespace
}  // namespace cipherfs
