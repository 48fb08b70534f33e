#include "vault/merge/reftable.h"

#include <gtest/gtest.h>

#include <string>

#include "storage/base/bytes.h"

namespace cipherfs {
namespace {

// What git 2.56 packs with reftable.blockSize=100: HEAD, two branches and an annotated tag, in two
// blocks with padding and prefix compression.
std::string GetTableWrittenByGit() {
  return FromHex(
             "52454654010000640000000000000001000000000000000472000061002348454144000f726566732f686"
             "56164732f6d61696e0079726566732f68656164732f6d61696e0174d865a9814f9a8a1cc639a92e4faf3b"
             "4ef02d6600001c000033000200000072000063008001726566732f68656164732f6d61696e320374d865a"
             "9814f9a8a1cc639a92e4faf3b4ef02d66053a746167732f763102ab51453ef40e37359f98f538a981fc70"
             "206125d174d865a9814f9a8a1cc639a92e4faf3b4ef02d660000040001524546540100006400000000000"
             "0000100000000000000040000000000000000000000000000000000000000000000000000000000000000"
             "000000000000000062504a4c")
      .value();
}

TEST(ReftableTest, ParsesATableWrittenByGit) {
  Reftable table;
  ASSERT_TRUE(ParseReftable(GetTableWrittenByGit(), table));
  EXPECT_EQ(table.max_update_index, 4);
  EXPECT_EQ(table.refs.size(), 4);
  EXPECT_TRUE(table.refs.at("HEAD").is_symbolic);
  EXPECT_EQ(table.refs.at("refs/heads/main2").update_index, 4);
  EXPECT_EQ(ToHex(table.refs.at("refs/tags/v1").digest),
            "ab51453ef40e37359f98f538a981fc70206125d1");
}

TEST(ReftableTest, RejectsATableThatEndsBeforeItsFooter) {
  constexpr size_t kFooterBytes = 68;
  const std::string bytes = GetTableWrittenByGit();
  for (size_t size = 0; size <= bytes.size() - kFooterBytes; ++size) {
    Reftable table;
    EXPECT_FALSE(ParseReftable(bytes.substr(0, size), table)) << size;
  }
}

TEST(ReftableTest, EncodesLongNamesAndSha256) {
  const std::string name = "refs/heads/" + std::string(3000, 'n');
  const std::string digest(32, 'd');
  Reftable table;
  ASSERT_TRUE(ParseReftable(EncodeReftable({32, 7, {{name, {.digest = digest}}}}), table));
  EXPECT_EQ(table.refs.at(name).digest, digest);
  EXPECT_EQ(table.refs.at(name).update_index, 7);
}

TEST(ReftableTest, RejectsStackThatExceedsMemoryLimit) {
  const auto encode_table = [](int index) {
    const std::string name = "refs/heads/" + std::to_string(index) + std::string(4000, 'n');
    return EncodeReftable({20, 1, {{name, {.digest = std::string(20, 'd')}}}});
  };
  Reftable stack;
  int table_count = 0;
  while (table_count < 5000 && ParseReftable(encode_table(table_count), stack)) ++table_count;
  EXPECT_GT(table_count, 3900);
  EXPECT_LT(table_count, 4200);
}

}  // namespace
}  // namespace cipherfs
