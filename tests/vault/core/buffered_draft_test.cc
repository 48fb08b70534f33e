// Timed drafts that journal a file's dirty bytes and leave its buffer open.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"
#include "tests/vault/simulation/dice.h"
#include "vault/engine.h"
#include "vault/layout.h"

namespace cipherfs {
namespace {

class BufferedDraftTest : public testing::Test {
 protected:
  void RunDraftTimer() {
    vault_.clock().AdvanceSeconds(1);
    vault_->engine().files().SaveDueDrafts();
  }
  // Writes `content` from `offset` on, with a draft after each `chunk_bytes`.
  void WriteSlowly(std::string_view content, size_t chunk_bytes, size_t offset = 0) {
    for (; offset < content.size(); offset += chunk_bytes) {
      ASSERT_OK(file_->Write(offset, content.substr(offset, chunk_bytes)));
      RunDraftTimer();
    }
  }
  std::string ReadAfterPowerCut() {
    vault_.CutPower([&] { file_.reset(); });
    EXPECT_OK(vault_.Open());
    return vault_.Get("file").value_or("(missing)");
  }
  // Returns how many bytes a fast write of `content` adds to the packs.
  uint64_t MeasureCopyGrowth(std::string_view content) {
    const auto get_stored_bytes = [&] {
      EXPECT_OK(vault_.Reopen());
      return vault_->GetStatus().value().stored_bytes;
    };
    file_.reset();
    const uint64_t initial_bytes = get_stored_bytes();
    EXPECT_OK(vault_.Put("copy", content));
    return get_stored_bytes() - initial_bytes;
  }
  uint64_t GetJournalBytes() {
    const AnchoredDirectory journal = vault_.Directory(layout::kJournal).value();
    uint64_t total_bytes = 0;
    for (const std::vector<std::string> names = journal.List().value(); const auto& name : names)
      total_bytes += journal.OpenFile(name).value().Size().value();
    return total_bytes;
  }

  SimulatedVault vault_{1};
  std::unique_ptr<FileHandle> file_ = vault_.OpenForWriting("file").value();
};

TEST_F(BufferedDraftTest, ASlowStreamGetsTheUnitsOfAFastOne) {
  const std::string_view content = Noise(20 * kMiB);
  WriteSlowly(content, 3'000'001);
  EXPECT_LT(MeasureCopyGrowth(content), 64 * kKiB);
}

TEST_F(BufferedDraftTest, PeriodicVersionsOfAStreamSplitNoUnit) {
  constexpr size_t kBytesPerSecond = 900'001;
  const std::string_view content = Noise(34 * kMiB);
  const uint64_t initial_version_count = vault_->GetStatus().value().versions;
  for (size_t offset = 0; offset < content.size(); offset += kBytesPerSecond) {
    ASSERT_OK(file_->Write(offset, content.substr(offset, kBytesPerSecond)));
    vault_.clock().AdvanceSeconds(1);
    ASSERT_OK(vault_->Maintain());
  }
  EXPECT_EQ(vault_->GetStatus().value().versions, initial_version_count + 2);
  EXPECT_LT(MeasureCopyGrowth(content), 64 * kKiB);
}

TEST_F(BufferedDraftTest, AStreamRealignsAfterAnFsyncNearTheEndOfAUnit) {
  const std::string_view content = Noise(22 * kMiB);
  ASSERT_OK(file_->Write(0, content.substr(0, 14 * kMiB)));
  ASSERT_OK(file_->Sync());
  WriteSlowly(content, 4 * kMiB, 14 * kMiB);
  EXPECT_LT(MeasureCopyGrowth(content), 17 * kMiB);
}

TEST_F(BufferedDraftTest, TheJournalReleasesSealedBuffersAndKeepsTheOpenOne) {
  const std::string_view content = Noise(19 * kMiB);
  WriteSlowly(content.substr(0, 15 * kMiB), 5 * kMiB);
  ASSERT_OK(vault_->engine().ledger().Checkpoint());
  EXPECT_GE(GetJournalBytes(), 15 * kMiB);
  WriteSlowly(content, 2 * kMiB, 15 * kMiB);
  ASSERT_OK(vault_->engine().ledger().Checkpoint());
  EXPECT_LT(GetJournalBytes(), 12 * kMiB);
  EXPECT_TRUE(ReadAfterPowerCut() == content);
}

TEST_F(BufferedDraftTest, ALogJournalsEachByteOnce) {
  const std::string_view content = Noise(4 * kMiB);
  WriteSlowly(content, 200 * kKiB);
  EXPECT_LT(GetJournalBytes(), 3 * content.size());
  EXPECT_TRUE(ReadAfterPowerCut() == content);
}

TEST_F(BufferedDraftTest, AFastUnalignedWriterJournalsNoContent) {
  const std::string_view content = Noise(30 * kMiB);
  ASSERT_OK(file_->Write(0, content.substr(0, 1)));
  vault_.clock().AdvanceSeconds(1);
  ASSERT_OK(file_->Write(1, content.substr(1)));
  vault_->engine().files().SaveDueDrafts();
  EXPECT_LT(GetJournalBytes(), 8 * kMiB);
  EXPECT_TRUE(ReadAfterPowerCut() == content.substr(0, 16 * kMiB));
}

TEST_F(BufferedDraftTest, RandomChangesSurviveAPowerCutAfterADraft) {
  Dice dice(1);
  std::string expected;
  for (int round = 0; round < 40; ++round) {
    for (int step = 0; step < 12; ++step) {
      const size_t offset = dice.Below(20'000);
      const std::string_view bytes = Noise(1 + dice.Below(3000), dice.Below(100));
      expected.resize(std::max(expected.size(), offset + bytes.size()));
      expected.replace(offset, bytes.size(), bytes);
      ASSERT_OK(file_->Write(offset, bytes));
      const uint64_t action = dice.Below(24);
      if (action < 2) {
        expected.resize(dice.Below(25'000));
        ASSERT_OK(file_->Resize(expected.size()));
      } else if (action == 2) {
        ASSERT_OK(file_->Sync());
      } else if (action == 3) {
        ASSERT_OK(vault_->engine().files().SaveAll());
      } else if (action == 4) {
        ASSERT_OK(vault_->engine().ledger().Checkpoint());
      } else if (action < 18) {
        RunDraftTimer();
      }
    }
    RunDraftTimer();
    ASSERT_OK(vault_->Sync());
    ASSERT_TRUE(ReadAfterPowerCut() == expected) << "round " << round;
    file_ = vault_.OpenForWriting("file").value();
  }
}

}  // namespace
}  // namespace cipherfs
