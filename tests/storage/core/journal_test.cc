#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "storage/journal/journal_format.h"
#include "storage/journal/journal_writer.h"
#include "tests/support/fakes.h"
#include "tests/support/files.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Each entry here has a secret of two bytes and a clear part of one.
constexpr size_t kEntryBytes = JournalWriter::kEntryOverheadBytes + 3;

class JournalTest : public testing::Test {
 protected:
  void Write(std::initializer_list<std::string_view> secrets) {
    ASSERT_OK(writer_.Reserve(secrets.size() * kEntryBytes));
    for (const std::string_view secret : secrets) ASSERT_OK(writer_.Append(secret, "!"));
    ASSERT_OK(writer_.Sync());
  }

  std::vector<std::string> Replay(uint64_t first_file = 0) {
    std::vector<std::string> entries;
    replay_ = ReplayJournal(directory_, key_, first_file, [&](const JournalEntry& entry) {
                EXPECT_EQ(entry.clear, "!");
                entries.emplace_back(entry.secret);
                return Ok();
              }).value();
    return entries;
  }

  std::string PathOf(uint64_t file) { return scratch_ / journal::FileName(file); }
  void FlipInEntry(uint64_t file, size_t entry, size_t byte) {
    std::string bytes = ReadWholeFile(PathOf(file));
    bytes[journal::kFileHeaderBytes + (entry * kEntryBytes) + byte] ^= 1;
    WriteWholeFile(PathOf(file), bytes);
  }

  ScratchDirectory scratch_;
  SeededRandom random_{1};
  const SecretKey key_ = random_.NewKey();
  const AnchoredDirectory directory_ =
      AnchoredDirectory::Open(SystemDisk(), scratch_.path(), AnchoredDirectory::IfMissing::kFail)
          .value();
  JournalWriter writer_{directory_, key_, random_, {}};
  JournalReplay replay_;
};

TEST_F(JournalTest, ReplaysInOrderAcrossFiles) {
  Write({"a1", "a2"});
  writer_.EndFile();
  for (int i = 0; i < 20; ++i) Write({"b1"});  // Enough for zeros to be written ahead.
  EXPECT_EQ(Replay().size(), 22);
  EXPECT_THAT(replay_.damage, IsEmpty());
  EXPECT_EQ(replay_.end.next_file, 2);
  ASSERT_OK(writer_.RemoveFilesBefore(1));
  EXPECT_EQ(Replay(1), std::vector<std::string>(20, "b1"));
  EXPECT_THAT(replay_.damage, IsEmpty());
}

TEST_F(JournalTest, ATornLastWriteIsNotDamageAndEndsTheFile) {
  Write({"a1"});
  Write({"b1", "b2"});
  FlipInEntry(0, 1, 30);
  EXPECT_THAT(Replay(), ElementsAre("a1"));
  EXPECT_THAT(replay_.damage, IsEmpty());
}

TEST_F(JournalTest, DamageToASyncedEntryIsReportedAndCostsOnlyIt) {
  for (const char* secret : {"a1", "b1", "c1"}) Write({secret});
  for (size_t byte = 0; byte < kEntryBytes; ++byte) {
    FlipInEntry(0, 1, byte);
    EXPECT_THAT(Replay(), ElementsAre("a1", "c1")) << byte;
    EXPECT_THAT(replay_.damage, ElementsAre(HasSubstr("is damaged")));
    FlipInEntry(0, 1, byte);
  }
}

TEST_F(JournalTest, ACutMissingOrRenamedFileIsReported) {
  Write({"a1"});
  Write({"a2"});
  writer_.EndFile();
  Write({"b1"});
  std::filesystem::resize_file(PathOf(0), journal::kFileHeaderBytes + kEntryBytes);
  EXPECT_THAT(Replay(), ElementsAre("a1", "b1"));
  EXPECT_THAT(replay_.damage, ElementsAre(HasSubstr("has lost its end")));

  std::filesystem::rename(PathOf(0), PathOf(2));
  EXPECT_THAT(Replay(), ElementsAre("b1"));
  EXPECT_THAT(replay_.damage, ElementsAre(HasSubstr("is missing")));
}

}  // namespace
}  // namespace cipherfs
