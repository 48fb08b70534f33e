#include <gtest/gtest.h>

#include <cerrno>

#include "tests/support/status_checks.h"
#include "tools/cli/command.h"
#include "tools/cli/exit_code.h"
#include "vault/text/quantities.h"

namespace cipherfs {
namespace {

using CliWords = std::vector<std::string>;

TEST(QuantitiesTest, ReadsSizesAsPeopleTypeThem) {
  for (const auto& [text, bytes] :
       std::map<std::string, uint64_t>{{"0", 0},
                                       {"010", 10},
                                       {"512B", 512},
                                       {"4k", 4096},
                                       {" 4 KiB ", 4096},
                                       {"4kB", 4000},
                                       {"8G", 8 * kGiB},
                                       {"8GiB", 8 * kGiB},
                                       {"1.5G", 1536 * kMiB},
                                       {"0.25 tb", 250'000'000'000},
                                       {"8 gb", 8'000'000'000},
                                       {"15E", uint64_t{15} << 60U},
                                       {"18446744073709551615", UINT64_MAX}}) {
    ASSERT_OK_AND_ASSIGN(const uint64_t parsed, ParseSize(text));
    EXPECT_EQ(parsed, bytes) << text;
  }
  for (const char* text : {"", "K", "-1", "1.5", "1.", "1.500M", "1,5G", "18.99EB", "1,024",
                           "1 024", "0x10", "4KK", "4x", "16E", "18446744073709551616"}) {
    EXPECT_EQ(FailureOf(ParseSize(text).status()), Failure::kBadInput) << text;
  }
}

TEST(QuantitiesTest, ReadsRanges) {
  for (const auto& [text, expected] : std::map<std::string, std::pair<uint64_t, uint64_t>>{
           {"1M:4K", {kMiB, 4096}}, {"7:", {7, UINT64_MAX}}, {":7", {0, 7}}, {"7 : 0", {7, 0}}}) {
    ASSERT_OK_AND_ASSIGN(const ByteRange range, ParseRange(text));
    EXPECT_EQ(std::pair(range.offset, range.length), expected) << text;
  }
  for (const char* text : {"", "7", "0-99", "1:2:3", "-1:2", "1:-2"}) {
    EXPECT_EQ(FailureOf(ParseRange(text).status()), Failure::kBadInput) << text;
  }
}

TEST(QuantitiesTest, ReadsDurationsOnlyWithAUnit) {
  for (const auto& [text, seconds] : std::map<std::string, int64_t>{{"90s", 90},
                                                                    {"30M", 1800},
                                                                    {"30 mins", 1800},
                                                                    {"1h30m", 5400},
                                                                    {"1.5h", 5400},
                                                                    {"1 hour 5 seconds", 3605},
                                                                    {"2 days", 172'800},
                                                                    {"1w", 604'800}}) {
    ASSERT_OK_AND_ASSIGN(const std::chrono::seconds parsed, ParseDuration(text));
    EXPECT_EQ(parsed.count(), seconds) << text;
  }
  for (const char* text : {"", "30", "1h30", "0s", "-5m", "500ms", "1.500s", "1 month", "m",
                           "18446744073709551615w"}) {
    EXPECT_EQ(FailureOf(ParseDuration(text).status()), Failure::kBadInput) << text;
  }
}

TEST(ExitCodeTest, FollowsTheKindOfFailure) {
  EXPECT_EQ(ExitCodeOf(Ok()), 0);
  EXPECT_EQ(ExitCodeOf(Fail(Failure::kOther, "")), 1);
  EXPECT_EQ(ExitCodeOf(Fail(Failure::kBadInput, "")), 2);
  EXPECT_EQ(ExitCodeOf(Damage("")), 3);
  EXPECT_EQ(ExitCodeOf(PosixError(ENOENT)), 4);
  EXPECT_EQ(ExitCodeOf(PosixError(EROFS)), 6);
  EXPECT_EQ(ExitCodeOf(Fail(Failure::kNotAVault, "")), 10);
  EXPECT_EQ(ExitCodeOf(Fail(Failure::kInUse, "")), 11);
  EXPECT_EQ(ExitCodeOf(Fail(Failure::kWrongPassword, "")), 12);
  // A missing file outside the vault is no missing key.
  EXPECT_EQ(ExitCodeOf(SystemError(ENOENT, "")), 1);
}

StatusOr<Arguments> Parse(const CliWords& words) {
  static Arguments seen;
  const std::vector<Command> commands = {
      {.name = "try",
       .parameters = {{"FIRST", "", "", Parameter::Count::kRequired},
                      {"SECOND", "", ""},
                      {"--flag", "", ""},
                      {"--text", "TEXT", ""},
                      {"-o", "OPTION", "", Parameter::Count::kRepeated}},
       .run = [](const Arguments& arguments) {
         seen = arguments;
         return Ok();
       }}};
  CFS_RETURN_IF_ERROR(RunCommandLine(commands, words));
  return seen;
}

TEST(CommandLineTest, TakesOptionsBetweenOperands) {
  ASSERT_OK_AND_ASSIGN(const Arguments arguments,
                       Parse({"try", "-o", "x", "a", "--flag", "-oy,z", "b", "--text=t"}));
  EXPECT_EQ(arguments["FIRST"], "a");
  EXPECT_EQ(arguments.Find("SECOND"), "b");
  EXPECT_EQ(arguments.Find("--text"), "t");
  EXPECT_TRUE(arguments.Has("--flag"));
  EXPECT_EQ(CliWords(arguments.All("-o").begin(), arguments.All("-o").end()),
            (CliWords{"x", "y,z"}));
}

TEST(CommandLineTest, PassesValuesOnUntouched) {
  for (const std::string text : {"", "-", "++", "try", "[a,b]", "{}", "%%", "'a b'", "\xff\n"}) {
    ASSERT_OK_AND_ASSIGN(const Arguments arguments, Parse({"try", text, "--text", text}));
    EXPECT_EQ(arguments.Find("FIRST"), text);
    EXPECT_EQ(arguments.Find("--text"), text);
    EXPECT_FALSE(arguments.Has("SECOND"));
    EXPECT_FALSE(arguments.Has("--flag"));
  }
  ASSERT_OK_AND_ASSIGN(const Arguments dashes, Parse({"try", "--text", "-x", "--", "--flag"}));
  EXPECT_EQ(dashes["--text"], "-x");
  EXPECT_EQ(dashes["FIRST"], "--flag");
}

TEST(CommandLineTest, RefusesMistakes) {
  for (const CliWords& words : std::vector<CliWords>{{},
                                                     {"other"},
                                                     {"try"},
                                                     {"try", "a", "b", "c"},
                                                     {"try", "a", "--unknown"},
                                                     {"try", "a", "--text"},
                                                     {"try", "a", "--flag=false"},
                                                     {"try", "a", "--text", "x", "--text", "y"}}) {
    EXPECT_EQ(FailureOf(Parse(words).status()), Failure::kBadInput)
        << testing::PrintToString(words);
  }
}

}  // namespace
}  // namespace cipherfs
