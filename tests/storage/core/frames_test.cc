#include "storage/units/frames.h"

#include <gtest/gtest.h>

#include <array>
#include <string>

#include "tests/support/fakes.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

constexpr size_t kStride = 4096 + 16;

class FramesTest : public testing::Test {
 protected:
  FramesTest() {
    const std::string_view all = plaintext_;
    const std::array pieces = {all.substr(0, 10), all.substr(10, 9000), all.substr(9010)};
    unit_.id = SealFrames(unit_, pieces, sealed_.data());
  }

  StatusOr<std::string> Open(size_t offset, size_t size) {
    std::string out(size, '?');
    CFS_RETURN_IF_ERROR(OpenFrames(unit_, offset, out, [&](size_t at, MutableBytes scratch) {
      bytes_read_ += sealed_.copy(scratch.data(), scratch.size(), at);
      return View(scratch);
    }));
    return out;
  }

  SeededRandom random_{1};
  const std::string plaintext_ = random_.Bytes((70 * 4096) + 1);
  Unit unit_{.key = random_.NewKey(), .size = static_cast<uint32_t>(plaintext_.size())};
  std::string sealed_ = std::string(unit_.sealed_size(), '\0');
  size_t bytes_read_ = 0;
};

TEST_F(FramesTest, HaveTheDocumentedLayout) {
  EXPECT_EQ(sealed_.size(), (70 * kStride) + 1 + 16);
  EXPECT_EQ(unit_.id, Sha256::Of(sealed_));
  const std::string_view sealed = sealed_;
  std::string frame(4096, '\0');
  Aead aead(unit_.key);
  ASSERT_TRUE(aead.Open({0, 2}, {}, sealed.substr(2 * kStride, kStride), frame.data()));
  EXPECT_EQ(frame, plaintext_.substr(8192, 4096));
  EXPECT_TRUE(aead.Open({1, 70}, {}, sealed.substr(70 * kStride), frame.data()));
}

TEST_F(FramesTest, ARangeOpensOnlyItsFrames) {
  EXPECT_EQ(Open(4096, 4096).value(), plaintext_.substr(4096, 4096));
  EXPECT_EQ(bytes_read_, kStride);
  for (const size_t offset : {0, 1, 4095, 4097, 131'071}) {
    for (const size_t size : {size_t{1}, size_t{4096}, plaintext_.size() - offset}) {
      EXPECT_TRUE(Open(offset, size).value() == plaintext_.substr(offset, size));
    }
  }
  EXPECT_EQ(FailureOf(Open(1, plaintext_.size()).status()), Failure::kDamage);
}

TEST_F(FramesTest, AFlippedBitCostsOneFrame) {
  sealed_[kStride + 5] ^= 1;
  EXPECT_EQ(FailureOf(Open(8000, 1).status()), Failure::kDamage);
  EXPECT_OK(Open(0, 4096));
  EXPECT_OK(Open(8192, 4096));
}

TEST_F(FramesTest, SwappedFramesAndACutUnitFail) {
  std::swap_ranges(sealed_.begin(), sealed_.begin() + kStride, sealed_.begin() + kStride);
  EXPECT_EQ(FailureOf(Open(0, 1).status()), Failure::kDamage);
  unit_.size = 3 * 4096;
  EXPECT_EQ(FailureOf(Open(8192, 1).status()), Failure::kDamage);
}

}  // namespace
}  // namespace cipherfs
