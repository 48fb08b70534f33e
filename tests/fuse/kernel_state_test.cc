// The parts of the mount that need no kernel: inode identities, lost writes, signals and options.

#include <gtest/gtest.h>

#include <cerrno>
#include <format>
#include <string>
#include <vector>

#include "fuse/caller_signals.h"
#include "fuse/inode_table.h"
#include "fuse/lost_writes.h"
#include "fuse/session_options.h"

namespace cipherfs {
namespace {

constexpr NodeId kFirstNode{.time = 5, .log = 7};
constexpr NodeId kSecondNode{.time = 6, .log = 7};

TEST(InodeIdentityTest, AssignsNewGenerationToReusedInode) {
  InodeTable table(1000);
  const KernelInode inode = table.Remember(kFirstNode, std::nullopt).value();
  const uint32_t generation = table.GetIdentity(inode, kFirstNode).generation;
  table.Forget(inode, 1);
  ASSERT_EQ(table.Remember(kSecondNode, std::nullopt), inode);
  EXPECT_NE(table.GetIdentity(inode, kSecondNode).generation, generation);
  EXPECT_FALSE(table.AddReferenceIfHeld({inode, generation}));
  EXPECT_EQ(table.GetIdentity(InodeTable::kRoot, kRootNode).generation, 0);
}

TEST(InodeIdentityTest, AReplacementKeepsItsNewNumberAfterForgetAndPruning) {
  InodeTable table;
  const KernelInode old_inode = table.Remember(kFirstNode, std::nullopt).value();
  table.Retire(kFirstNode);
  const KernelInode new_inode = table.Remember(kFirstNode, std::nullopt).value();
  const uint64_t new_number = table.GetIdentity(new_inode, kFirstNode).inode_number;
  EXPECT_NE(new_number, InodeNumber(kFirstNode));
  table.Forget(new_inode, 1);

  for (uint64_t time = 100; time < 70'000; ++time) {
    const KernelInode inode = table.Remember({.time = time}, std::nullopt).value();
    table.Retire({.time = time});
    table.Forget(inode, 1);
  }
  EXPECT_EQ(table.GetIdentity(0, {.time = 100}).inode_number, 100);
  EXPECT_EQ(table.GetIdentity(0, kFirstNode).inode_number, new_number);
  EXPECT_EQ(table.GetIdentity(old_inode, kFirstNode).inode_number, InodeNumber(kFirstNode));
}

TEST(LostWritesTest, AnErrorLastsForEarlierHandlesUntilTheRangeIsRewritten) {
  LostWrites lost_writes;
  lost_writes.AddRange(2, 4096, 12'288, ENOSPC, 5);
  EXPECT_EQ(lost_writes.GetError(2, 5), ENOSPC);
  EXPECT_EQ(lost_writes.GetError(2, 6), 0);
  EXPECT_EQ(lost_writes.GetError(3, 5), 0);
  lost_writes.RemoveRange(2, 0, 8192);
  EXPECT_EQ(lost_writes.GetError(2, 1), ENOSPC);
  lost_writes.RemoveRange(2, 8192, 12'288);
  EXPECT_EQ(lost_writes.GetError(2, 1), 0);
}

TEST(CallerSignalsTest, OnlyAPendingSignalThatTerminatesIsFatal) {
  const auto is_fatal = [](uint64_t thread, uint64_t shared, uint64_t blocked, uint64_t caught) {
    return ListsFatalSignal(
        std::format("Name:\tdd\nSigPnd:\t{:016x}\nShdPnd:\t{:016x}\nSigBlk:\t{:016x}\n"
                    "SigIgn:\t0000000000000000\nSigCgt:\t{:016x}\n",
                    thread, shared, blocked, caught));
  };
  constexpr uint64_t kQuit = 0x4;
  constexpr uint64_t kKill = 0x100;
  constexpr uint64_t kTerminalStop = 0x8'0000;
  EXPECT_TRUE(is_fatal(kKill, 0, 0, 0));
  EXPECT_TRUE(is_fatal(0, kQuit, 0, 0));
  EXPECT_FALSE(is_fatal(0, kQuit, kQuit, 0));
  EXPECT_FALSE(is_fatal(0, kQuit, 0, kQuit));
  EXPECT_FALSE(is_fatal(0, kTerminalStop, 0, 0));
  EXPECT_FALSE(HasFatalSignal(0));
}

TEST(SessionOptionsTest, TheLastValueCountsAndUnusableOnesAreRefused) {
  using Options = std::vector<std::string>;
  const SessionOptions parsed =
      ParseSessionOptions(Options{"max_read=65536", "sync", "max_read=131072", "async"}).value();
  EXPECT_EQ(parsed.max_read_bytes, 131'072);
  EXPECT_FALSE(parsed.syncs_directory_changes);
  for (const char* option :
       {"max_read=", "max_read=0", "max_read=100", "max_read=-1", "blkdev", "max_read=010000",
        "max_read=64k", "max_read=4294967296", "blksize=512"})
    EXPECT_EQ(FailureOf(ParseSessionOptions(Options{option}).status()), Failure::kBadInput)
        << option;
}

}  // namespace
}  // namespace cipherfs
