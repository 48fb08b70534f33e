#include <gtest/gtest.h>

#include "tools/scale/fixture_plan.h"
#include "tools/scale/generator.h"

namespace cipherfs::scale {
namespace {

TEST(FixturePlanTest, TheFullSizeIsExactlyATerabyte) {
  const FixturePlan plan;
  EXPECT_EQ(plan.CountBytes(), 1'000'000'000'000);
  EXPECT_EQ(plan.CountVersions(), 1'100'000);
  EXPECT_EQ(plan.SizeOf(800'000, 0), 800'001);
  EXPECT_EQ(plan.SizeOf(800'001, 0), 800'000);
  EXPECT_EQ(FixturePlan::KeyOf(12'345), "d/012/f012345.bin");
}

TEST(FixturePlanTest, ADivisorKeepsEveryCountAndEmptiesNoFile) {
  const FixturePlan plan{.divisor = 10'000'000};
  EXPECT_EQ(plan.CountVersions(), 1'100'000);
  EXPECT_EQ(plan.SizeOf(0, 0), 10'000);
  EXPECT_EQ(plan.SizeOf(5, 1), 1);
}

// The expected values are from Python's hashlib.
TEST(GeneratorTest, GivesTheSpecifiedBytes) {
  EXPECT_EQ(Generator(0, 0, 70).Finish().Hex(),
            "c58e882470ea701d0abda82857139b7021ca7da009c26017e322893d8959a226");
  EXPECT_EQ(Generator(12, 3, 70'000).Finish().Hex(),
            "98529c48609e4803fd3b0192c0b375b1c18f3287b0c495c8be1985352220a2b5");
  std::string part(100, '\0');
  part.resize(Generator(12, 3, 70, 60).Read(part));
  EXPECT_EQ(ToHex(part), "c7d4870cb57f4191093f");
}

TEST(CompressedSizeTest, TellsNoiseFromRepeats) {
  std::string noise(Generator::kBufferBytes, '\0');
  Generator(0, 0, noise.size()).Read(noise);
  CompressedSize once;
  CompressedSize often;
  once.Add(noise);
  for (int i = 0; i < 10; ++i) often.Add(noise);
  EXPECT_GE(once.Finish(), noise.size());
  EXPECT_LT(often.Finish(), 2 * noise.size());
}

}  // namespace

}  // namespace cipherfs::scale
