#include <gtest/gtest.h>

#include "tests/support/files.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_checks.h"
#include "tools/output/json.h"
#include "tools/output/output_file.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

TEST(TextTest, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(EscapeForTerminal("a\x1b]0;x\a\r\n\x7f"), R"(a\x1b]0;x\x07\x0d\x0a\x7f)");
  EXPECT_EQ(EscapeForTerminal("\xc2\x9b"), R"(\xc2\x9b)");          // CSI.
  EXPECT_EQ(EscapeForTerminal("\xe2\x80\xae"), R"(\xe2\x80\xae)");  // Right-to-left override.
  EXPECT_EQ(EscapeForTerminal("\xff\xed\xa0\x80\xe2\x82"), R"(\xff\xed\xa0\x80\xe2\x82)");
  EXPECT_EQ(EscapeForTerminal(R"(\x1b)"), R"(\\x1b)");
}

TEST(TextTest, LeavesWritingAlone) {
  const std::string text = "naïve 日本語 עברית 👩\u200d💻 'a' \"b\"";
  EXPECT_EQ(EscapeForTerminal(text), text);
}

TEST(TextTest, FormatsSizesAndTimes) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(1536), "1.5 KiB");
  EXPECT_EQ(FormatSize(kMiB - 1), "1.0 MiB");
  EXPECT_EQ(FormatSize(UINT64_MAX), "16.0 EiB");
  EXPECT_EQ(ToMilliseconds({.seconds = -1, .nanos = 500'000'000}), -500);
  EXPECT_EQ(ToMilliseconds({.seconds = INT64_MAX}), INT64_MAX);
}

TEST(JsonTest, KeepsEveryValueExactlyInPrintableAscii) {
  EXPECT_EQ(JsonObject()
                .Text("text", "\"é\x7f\n")
                .Text("bytes", "a\xff")
                .Text("none", std::nullopt)
                .Count("count", UINT64_MAX)
                .Integer("integer", -1)
                .ToString(),
            R"({"text":"\"\u00e9\u007f\n","bytes":"a\ufffd","bytes_base64":"Yf8=","none":null,)"
            R"("count":18446744073709551615,"integer":-1})");
}

TEST(JsonTest, APageIsOneObject) {
  JsonPage page;
  EXPECT_EQ(page.End({}), "{\"entries\":[],\"next\":null}\n");
  std::string text = page.Entry(JsonObject().Boolean("a", true));
  text += page.Entry(JsonObject());
  EXPECT_EQ(text + page.End("token"), "{\"entries\":[\n{\"a\":true},\n{}\n],\"next\":\"token\"}\n");
}

TEST(OutputFileTest, AppearsOnlyWhenCommitted) {
  const ScratchDirectory scratch;
  {
    ASSERT_OK_AND_ASSIGN(const auto abandoned, OutputFile::Create(scratch / "file"));
    ASSERT_OK(abandoned->Write("part"));
    EXPECT_FALSE(fs::exists(scratch / "file"));
  }
  EXPECT_TRUE(fs::is_empty(scratch.path()));

  ASSERT_OK_AND_ASSIGN(const auto file, OutputFile::Create(scratch / "file"));
  ASSERT_OK(file->Write("whole"));
  ASSERT_OK(file->Commit());
  EXPECT_EQ(ReadWholeFile(scratch / "file"), "whole");
  EXPECT_EQ(NamesIn(scratch.path()), std::set<std::string>{"file"});
}

TEST(OutputFileTest, ReplacesALinksTargetAndKeepsItsPermissions) {
  const ScratchDirectory scratch;
  WriteWholeFile(scratch / "target", "old");
  fs::permissions(scratch / "target", fs::perms{0640});
  fs::create_symlink("target", scratch / "link");

  ASSERT_OK_AND_ASSIGN(const auto file, OutputFile::Create(scratch / "link"));
  ASSERT_OK(file->Write("new"));
  EXPECT_EQ(ReadWholeFile(scratch / "target"), "old");
  ASSERT_OK(file->Commit());
  EXPECT_EQ(ReadWholeFile(scratch / "target"), "new");
  EXPECT_EQ(fs::status(scratch / "target").permissions(), fs::perms{0640});
  EXPECT_TRUE(fs::is_symlink(scratch / "link"));
  EXPECT_EQ(NamesIn(scratch.path()), (std::set<std::string>{"link", "target"}));
}

}  // namespace
}  // namespace cipherfs
