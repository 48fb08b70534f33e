#include <gtest/gtest.h>

#include <cerrno>

#include "fuse/directory_cursors.h"
#include "fuse/inode_table.h"
#include "fuse/replies.h"
#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"

namespace cipherfs {
namespace {

constexpr NodeId kNode{.time = 5, .log = 7};

TEST(InodeTableTest, ANodeKeepsItsInodeUntilEveryReferenceIsForgotten) {
  InodeTable table;
  const KernelInode inode = table.Remember(kNode, std::nullopt).value();
  EXPECT_EQ(table.Remember(kNode, std::nullopt), inode);
  table.Forget(inode, 1);
  EXPECT_EQ(table.Find(kNode), inode);
  table.Forget(inode, 1);
  EXPECT_EQ(table.Find(kNode), std::nullopt);
  EXPECT_EQ(table.Remember({.time = 6}, std::nullopt), inode);
  table.Forget(InodeTable::kRoot, 1);
  EXPECT_EQ(table.Find(kRootNode), InodeTable::kRoot);
}

TEST(InodeTableTest, ARetiredFileGetsANewInodeAndOldAttributesAreRefused) {
  InodeTable table;
  const uint64_t epoch = table.epoch();
  const KernelInode old = table.Remember(kNode, epoch).value();
  table.Retire(kNode);
  EXPECT_TRUE(table.IsRetired(old));
  EXPECT_EQ(table.Remember(kNode, epoch), std::nullopt);
  const KernelInode fresh = table.Remember(kNode, table.epoch()).value();
  EXPECT_NE(fresh, old);
  table.Forget(old, 1);
  EXPECT_EQ(table.Find(kNode), fresh);
}

TEST(DirectoryCursorsTest, AnOffsetOutlivesTheCacheAndItsEntry) {
  SimulatedVault vault(1);
  for (const char* name : {"a", "b", "c"}) ASSERT_OK(vault.Put(name, ""));
  const uint64_t offset = DirectoryCursors().OffsetOf(1, "b");
  ASSERT_OK(vault->Unlink({kRootNode, "b"}));
  DirectoryCursors cursors;
  const auto search = [&](const auto& matches) { return vault->FindPosition(kRootNode, matches); };
  EXPECT_EQ(cursors.PositionOf(1, offset, search).value(), "b");
  EXPECT_EQ(PosixErrorOf(cursors.PositionOf(1, offset + 1, search).status()), EINVAL);
}

TEST(ErrnoTest, OnlyDeliberateAnswersAndAFullDiskKeepTheirs) {
  EXPECT_EQ(ErrnoOf(Annotate(PosixError(ENOENT), "context")), ENOENT);
  EXPECT_EQ(ErrnoOf(SystemError(ENOENT, "opening a pack")), EIO);
  EXPECT_EQ(ErrnoOf(SystemError(ENOSPC, "writing a pack")), ENOSPC);
  EXPECT_EQ(ErrnoOf(Damage("a bad tag")), EIO);
}

}  // namespace
}  // namespace cipherfs
