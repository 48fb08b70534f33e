#include "fuse/delete_operations.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

class DeleteOperationsTest : public testing::Test {
 protected:
  // The parent of a directory has a tenth of its number.
  static NodeId MakeDirectoryId(uint64_t number) { return {.time = number}; }
  static NodeId GetParent(NodeId node) { return MakeDirectoryId(node.time / 10); }
  DeleteOperations::Removal NoteRemoval(pid_t thread_id, uint64_t directory = 1) {
    return operations_.NoteRemoval(thread_id, {MakeDirectoryId(directory), "name"}, {}, GetParent);
  }
  uint32_t NoteOwnUnlink(uint64_t directory, const std::string& name) {
    return operations_.NoteRemoval(gettid(), {MakeDirectoryId(directory), name}, {}, GetParent)
        .operation;
  }
  uint32_t NoteOwnRmdir(uint64_t directory) {
    const NodeId node = MakeDirectoryId(directory);
    return operations_.NoteRemoval(gettid(), {GetParent(node), "name"}, node, GetParent).operation;
  }
  uint32_t NoteOwnRemoval(uint64_t directory = 1) {
    return NoteRemoval(gettid(), directory).operation;
  }
  void NoteOwnListing(NodeId directory, std::string_view first_name = "first") {
    operations_.NoteListingStart(gettid(), directory, first_name);
  }

  FakeClock clock_;
  DeleteOperations operations_{clock_};
};

TEST_F(DeleteOperationsTest, ThreadsOfOneProcessShareAnOperation) {
  const uint32_t operation = NoteOwnRemoval();
  EXPECT_NE(NoteRemoval(getppid()).operation, operation);
  std::thread([&] { EXPECT_EQ(NoteOwnRemoval(), operation); }).join();
  EXPECT_EQ(NoteRemoval(0).operation, 0);
}

TEST_F(DeleteOperationsTest, PauseCreationAndRelistingEachEndAnOperation) {
  const uint32_t first = NoteOwnRemoval();
  clock_.AdvanceSeconds(299);
  NoteOwnListing(NodeId{.time = 2});
  operations_.NoteCreation(getppid());
  EXPECT_EQ(NoteOwnRemoval(), first);
  clock_.AdvanceSeconds(301);
  EXPECT_EQ(NoteOwnRemoval(), first + 1);
  operations_.NoteCreation(gettid());
  EXPECT_EQ(NoteOwnRemoval(), first + 2);
  NoteOwnListing(kRootNode);
  EXPECT_EQ(NoteOwnRemoval(), first + 3);
}

TEST_F(DeleteOperationsTest, ListingAnAncestorOfAnyRemovalEndsTheOperation) {
  const uint32_t operation = NoteOwnRemoval(111);
  for (const uint64_t unrelated : {112U, 1111U, 12U}) NoteOwnListing(MakeDirectoryId(unrelated));
  for (int count = 0; count < 2000; ++count) ASSERT_EQ(NoteOwnRemoval(12), operation);
  NoteOwnListing(MakeDirectoryId(11));
  EXPECT_NE(NoteOwnRemoval(11), operation);
}

TEST_F(DeleteOperationsTest, AncestorsStayUncachedOnlyWhileTheOperationLasts) {
  const NodeId parent = MakeDirectoryId(11);
  EXPECT_EQ(NoteRemoval(gettid(), 111).cached_ancestors, (std::vector{parent, kRootNode}));
  EXPECT_TRUE(operations_.NoteListingEnd(parent));
  EXPECT_FALSE(operations_.NoteListingEnd(MakeDirectoryId(12)));
  EXPECT_TRUE(NoteRemoval(gettid(), 112).cached_ancestors.empty());
  clock_.AdvanceSeconds(301);
  EXPECT_FALSE(operations_.NoteListingEnd(parent));
  EXPECT_EQ(NoteRemoval(gettid(), 111).cached_ancestors, std::vector{parent});
}

TEST_F(DeleteOperationsTest, AProcessThatHasExitedPreventsNoCaching) {
  constexpr pid_t kUnusedProcessId = (1 << 22) + 1;  // Above PID_MAX_LIMIT.
  NoteRemoval(kUnusedProcessId);
  EXPECT_FALSE(operations_.NoteListingEnd(kRootNode));
}

TEST_F(DeleteOperationsTest, ListingMovesTheStartOfOnlyThatDirectorysDelete) {
  const uint32_t first = NoteOwnRemoval(111);
  NoteOwnListing(MakeDirectoryId(11));
  const uint32_t second = NoteOwnRemoval(111);
  EXPECT_NE(second, first);
  EXPECT_EQ(NoteOwnRmdir(111), first);
  EXPECT_EQ(NoteOwnRmdir(11), second);
}

TEST_F(DeleteOperationsTest, RemovingTheFirstNamesTwiceIsOneDelete) {
  const uint32_t first = NoteOwnUnlink(11, "a");
  NoteOwnListing(MakeDirectoryId(11), "b");
  NoteOwnListing(MakeDirectoryId(11), "b");
  const uint32_t second = NoteOwnUnlink(11, "b");
  EXPECT_NE(second, first);
  EXPECT_EQ(NoteOwnRmdir(11), second);
  NoteOwnListing(MakeDirectoryId(11), "c");
  EXPECT_EQ(NoteOwnUnlink(11, "c"), first);
  EXPECT_EQ(NoteOwnRmdir(11), first);
}

TEST_F(DeleteOperationsTest, RelistingAfterManyRemovalsContinuesTheOperation) {
  const uint32_t operation = NoteOwnRemoval();
  for (int count = 1; count < 1024; ++count) NoteOwnRemoval();
  NoteOwnListing(kRootNode);
  EXPECT_EQ(NoteOwnRemoval(), operation);
}

}  // namespace
}  // namespace cipherfs
