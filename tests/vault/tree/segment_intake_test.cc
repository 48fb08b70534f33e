// What a device shows while it applies another's segments.

#include <cerrno>
#include <functional>
#include <utility>

#include "tests/vault/tree/merge_fixture.h"
#include "vault/change_listener.h"
#include "vault/ledger/ledger.h"

namespace cipherfs {
namespace {

// Calls a function after each slice.
class SliceObserver final : public ChangeListener {
 public:
  explicit SliceObserver(std::function<void()> observe) : observe_(std::move(observe)) {}

  void TreeChanged(TreeChanges /*changes*/) override {}
  void AwaitChanges() override { observe_(); }
  void AwaitCloses() override {}
  void FlushWrites(NodeId /*file*/) override {}
  void FlushAllWrites() override {}
  void SnapshotChanged(std::string_view /*name*/) override {}
  void PastChanged(Past /*changed*/) override {}

 private:
  const std::function<void()> observe_;
};

class SegmentIntakeTest : public MergeFixture {
 protected:
  // As cp -p does it, in three transactions with different times.
  void CopyIn(const std::string& name) {
    const auto file = Open(first_, name);
    const NodeId node = file->GetAttributes()->node;
    AdvanceClocks();
    ASSERT_OK(file->Write(0, name));
    ASSERT_OK(file->Close());
    AdvanceClocks();
    ASSERT_OK(first_.vault().SetAttributes(node, {.permissions = 0400}));
  }

  // Syncs `second_`, and returns the number of files that it showed after each slice.
  std::vector<size_t> SyncAndCheckEachSlice() {
    std::vector<size_t> file_counts;
    second_.vault().SetListener(std::make_shared<SliceObserver>([&] {
      const Files files = ReadFiles(second_);
      file_counts.push_back(files.size());
      for (const auto& [name, bytes] : files) {
        ASSERT_EQ(bytes, name);
        ASSERT_EQ(second_.vault().Lookup(kRootNode, name).value()->mode, S_IFREG | 0400);
      }
    }));
    Sync(second_);
    second_.vault().SetListener(nullptr);
    EXPECT_THAT(second_.vault().GetStatus()->damage, testing::IsEmpty());
    return file_counts;
  }
};

TEST_F(SegmentIntakeTest, EachSliceShowsOnlyWholeFiles) {
  constexpr size_t kFileCount = 200;
  for (size_t i = 0; i < kFileCount; ++i) CopyIn(std::string(200, 'f') + std::to_string(i));
  Sync(first_);
  const std::vector<size_t> file_counts = SyncAndCheckEachSlice();
  ASSERT_GT(file_counts.size(), 3);
  EXPECT_LT(file_counts.front(), kFileCount);
  EXPECT_EQ(file_counts.back(), kFileCount);
}

TEST_F(SegmentIntakeTest, ANewFileThatStaysOpenIsPublishedOnceItsWriterPauses) {
  const auto log = Open(first_, "log");
  const auto copy = Open(first_, "copy");
  ASSERT_OK(log->Write(0, "line"));
  for (int second = 0; second < 6; ++second) {
    AdvanceClocks();
    ASSERT_OK(copy->Sync());
    ASSERT_OK(copy->Write(second, "x"));
    ASSERT_OK(first_.Poll());
  }
  Sync(second_);
  EXPECT_EQ(ReadFiles(second_), (Files{{"copy", ""}, {"log", "line"}}));
}

TEST_F(SegmentIntakeTest, ASegmentWaitsForALocatorInTheNext) {
  CopyIn("f");
  Engine& engine = first_.vault().engine();
  first_.disk().FailAt(0, EIO);  // The pack is not written, so its unit stays in the journal.
  ASSERT_OK(engine.ledger().Checkpoint());
  ASSERT_GT(engine.contents().unwritten_content_bytes(), 0);
  Sync(first_);
  EXPECT_THAT(SyncAndCheckEachSlice(), testing::Contains(1));
}

}  // namespace
}  // namespace cipherfs
