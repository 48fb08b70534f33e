#include <gtest/gtest.h>

#include "fuse/file_system.h"
#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"

namespace cipherfs {
namespace {

// With no session, libfuse refuses what would go to the kernel.
class WalkPrefetcherTest : public testing::Test {
 protected:
  size_t StepsDue() {
    size_t steps = 0;
    for (; fs_.walks().is_due(); ++steps) fs_.walks().Step();
    return steps;
  }
  NodeId MakeFiles(const std::string& directory, int count) {
    for (int i = 0; i < count; ++i)
      EXPECT_OK(vault_.Put(directory + "/" + std::to_string(100 + i), "text"));
    return vault_.Stat(directory).value().node;
  }
  void ListAsAProgram(NodeId directory) {
    fs_.walks().NoteListing(directory, vault_->List(directory, "", 1000).value());
    fs_.walks().NoteListing(directory, {});
  }

  SimulatedVault vault_{1};
  FileSystem fs_{*vault_};
};

TEST_F(WalkPrefetcherTest, OpensAsManyFilesAheadAsWereReadInOrder) {
  std::vector<KernelInode> files;
  for (const DirectoryEntry& entry :
       vault_->List(MakeFiles("d", 60), "", 60).value_or(std::vector<DirectoryEntry>())) {
    files.push_back(fs_.inodes().Remember(entry.attributes.node, std::nullopt).value());
  }
  fs_.walks().NoteOpenToRead(files.at(30));
  EXPECT_EQ(StepsDue(), 0);
  fs_.inodes().Forget(files[35], 1);
  for (size_t i = 31; i <= 33; ++i) fs_.walks().NoteOpenToRead(files[i]);
  EXPECT_EQ(StepsDue(), 3);

  EXPECT_TRUE(fs_.inodes().MarkCached(files[34]));
  EXPECT_FALSE(fs_.inodes().MarkCached(files[35]));
  EXPECT_TRUE(fs_.inodes().MarkCached(files[36]));
  EXPECT_FALSE(fs_.inodes().MarkCached(files[37]));
  const NodeId prefetched = fs_.inodes().NodeOf(files[34]);
  fs_.inodes().Forget(files[34], 1);
  EXPECT_EQ(fs_.inodes().Find(prefetched), std::nullopt);
}

TEST_F(WalkPrefetcherTest, ListsNoFurtherAheadThanTheWalkHasCome) {
  std::vector<NodeId> directories(8);
  for (size_t i = 0; i < directories.size(); ++i) directories[i] = MakeFiles(std::to_string(i), 10);
  ListAsAProgram(kRootNode);
  EXPECT_EQ(StepsDue(), 0);
  ListAsAProgram(directories[0]);
  EXPECT_EQ(StepsDue(), 1);
  ListAsAProgram(directories[1]);
  EXPECT_EQ(StepsDue(), 2);
  ListAsAProgram(directories[0]);  // No walk goes back.
  EXPECT_EQ(StepsDue(), 0);
}

TEST_F(WalkPrefetcherTest, ListsADirectoryFromItsSecondLookupOn) {
  const NodeId directory = MakeFiles("d", 40);
  fs_.walks().NoteLookup(directory);
  EXPECT_EQ(StepsDue(), 0);
  fs_.walks().NoteLookup(directory);
  EXPECT_EQ(StepsDue(), 1);
  for (int i = 0; i < 100; ++i) fs_.walks().NoteLookup(directory);
  EXPECT_EQ(StepsDue(), 1);
}

}  // namespace

}  // namespace cipherfs
