#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/disk/directory_lease.h"
#include "storage/disk/forwarding_disk.h"
#include "storage/journal/journal_format.h"
#include "tests/support/remote_host_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/check/check.h"
#include "vault/engine.h"
#include "vault/layout.h"
#include "vault/maintenance/collect.h"
#include "vault/paths/transfer.h"
#include "vault/settings/settings.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

// Refuses every change and every sync, as a squashfs image does.
class ReadOnlyDisk final : public ForwardingDisk {
 public:
  using ForwardingDisk::ForwardingDisk;

  int OpenAt(int directory, const std::string& name, OpenMode mode) override {
    return mode == OpenMode::kCreate ? -EROFS : ForwardingDisk::OpenAt(directory, name, mode);
  }
  int MakeDirectoryAt(int, const std::string&, mode_t) override { return -EROFS; }
  int RenameAt(int, const std::string&, const std::string&, IfExists) override { return -EROFS; }
  int MoveAt(int, const std::string&, int, const std::string&) override { return -EROFS; }
  int UnlinkAt(int, const std::string&) override { return -EROFS; }
  int SyncData(int) override { return -EINVAL; }
  int SyncDirectory(int) override { return -EINVAL; }
  AccessInfo GetAccessInfo(int) override { return {.is_writable = false}; }
};

// Its fallocate returns `result` and sets nothing aside.
class NonAllocatingDisk final : public ForwardingDisk {
 public:
  NonAllocatingDisk(Disk& inner, int result) : ForwardingDisk(inner), result_(result) {}
  int Allocate(int, uint64_t) override { return result_; }

 private:
  const int result_;
};

class DiskFaultsTest : public testing::Test {
 protected:
  // Opens the directory of `vault_` as `disk` shows it.
  StatusOr<std::unique_ptr<Vault>> OpenThrough(Disk& disk) {
    Environment environment = vault_.environment();
    environment.disk = &disk;
    CFS_ASSIGN_OR_RETURN(
        auto unlocked,
        UnlockedVault::Unlock(SimulatedVault::kPath, SimulatedVault::password(), environment));
    return Vault::Open(std::move(unlocked), {.use_threads = false});
  }

  static Status PutBytes(Vault& vault, std::string_view path, std::string_view bytes) {
    const ByteSource source = [&](MutableBytes out) {
      const size_t size = bytes.copy(out.data(), out.size());
      bytes.remove_prefix(size);
      return size;
    };
    return PutFile(vault, path, source).status();
  }

  // The content, or the error's message.
  static std::string GetBytes(Vault& vault, std::string_view path) {
    std::string bytes;
    const Status status = GetFile(vault, path, [&](std::string_view part) {
                            bytes += part;
                            return Ok();
                          }).status();
    return status.ok() ? bytes : std::string(MessageOf(status));
  }

  static std::vector<std::string> FindProblems(Vault& vault) {
    std::vector<std::string> descriptions;
    EXPECT_OK(CheckVault(vault, {.read_data = true, .report = [&](const Problem& problem) {
                                   descriptions.push_back(problem.description);
                                   return Ok();
                                 }}));
    return descriptions;
  }

  void RemoveFilesIn(std::string_view directory_name) {
    const AnchoredDirectory directory = vault_.Directory(directory_name).value();
    for (const auto names = directory.List().value(); const std::string& name : names)
      ASSERT_OK(directory.Remove(name));
  }

  SimulatedVault vault_{1};
};

TEST_F(DiskFaultsTest, ReadOnlyDiskShowsJournalAndDraftsWithOrWithoutIndex) {
  ASSERT_OK(vault_.Put("sealed", "in a segment"));
  ASSERT_OK(vault_.Reopen());
  for (uint64_t i = 0; i < 4; ++i)
    ASSERT_OK(vault_.Put("journaled" + std::to_string(i), Noise(2 * kMiB, i)));
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("open"));
  ASSERT_OK(file->Write(0, "draft"));
  ASSERT_OK(file->Sync());
  vault_.CutPower([&] { file.reset(); });

  for (const std::string index_state : {"intact", "corrupt", "missing"}) {
    SCOPED_TRACE(index_state);
    if (index_state == "corrupt") {
      ASSERT_OK(vault_.Directory("index")->ReplaceFile("CURRENT", "garbage"));
    }
    if (index_state == "missing") RemoveFilesIn("index");
    ReadOnlyDisk disk(vault_.disk());
    ASSERT_OK_AND_ASSIGN(const auto vault, OpenThrough(disk));
    EXPECT_EQ(GetBytes(*vault, "sealed"), "in a segment");
    EXPECT_TRUE(GetBytes(*vault, "journaled3") == Noise(2 * kMiB, 3));
    EXPECT_EQ(GetBytes(*vault, "open"), "draft");
    EXPECT_THAT(FindProblems(*vault), testing::IsEmpty());
    EXPECT_EQ(PosixErrorOf(PutBytes(*vault, "new", "x")), EROFS);
    EXPECT_EQ(SystemErrorOf(vault->engine().directory().settings().Set("name", "value")), EROFS);
    EXPECT_OK(vault->Close());
  }
}

TEST_F(DiskFaultsTest, SecondHostLosesNoAcknowledgedWrite) {
  ASSERT_OK(vault_.Close());
  {
    RemoteHostDisk first_disk(vault_.disk(), "first");
    RemoteHostDisk second_disk(vault_.disk(), "second");
    ASSERT_OK_AND_ASSIGN(const auto first, OpenThrough(first_disk));
    ASSERT_OK(PutBytes(*first, "one", "1"));
    ASSERT_OK_AND_ASSIGN(const auto second, OpenThrough(second_disk));
    ASSERT_OK(PutBytes(*second, "two", "2"));
    ASSERT_OK(second->engine().directory().settings().Set("name", "second"));

    EXPECT_EQ(SystemErrorOf(PutBytes(*first, "three", "3")), ESTALE);
    EXPECT_EQ(SystemErrorOf(Collect(*first).status()), ESTALE);
    EXPECT_EQ(SystemErrorOf(first->engine().directory().settings().Set("name", "first")), ESTALE);
    EXPECT_EQ(SystemErrorOf(first->Close()), ESTALE);
    ASSERT_OK(PutBytes(*second, "four", "4"));
    vault_.disk().CutPowerAfter(0);
  }
  vault_.disk().Reboot();
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(GetBytes(*vault_, "one") + GetBytes(*vault_, "two") + GetBytes(*vault_, "four"), "124");
  EXPECT_EQ(vault_->engine().directory().settings().Get("name").value(), "second");
  EXPECT_THAT(FindProblems(*vault_), testing::IsEmpty());
}

TEST_F(DiskFaultsTest, PasswordIsChangedByOneHostAtATime) {
  RemoteHostDisk disk(vault_.disk(), "host");
  Environment environment = vault_.environment();
  environment.disk = &disk;
  const auto change_password = [&] {
    return ChangePassword(SimulatedVault::kPath, SimulatedVault::password(),
                          Password::Parse("new password").value(), environment);
  };
  ASSERT_OK_AND_ASSIGN(
      const auto keys,
      AnchoredDirectory::Open(disk, "/vault/keys", AnchoredDirectory::IfMissing::kFail));
  ASSERT_OK_AND_ASSIGN(auto other_change,
                       DirectoryLease::Acquire(keys, SystemRandom().NewNumber()));
  EXPECT_EQ(FailureOf(change_password()), Failure::kInUse);
  other_change.reset();
  EXPECT_OK(change_password());
}

TEST_F(DiskFaultsTest, CorruptJournalTailIsReportedAfterOneTick) {
  ASSERT_OK(vault_.Put("first", "1"));
  ASSERT_OK(vault_->Maintain());
  ASSERT_OK(vault_.Put("last", "2"));
  ASSERT_OK(vault_->Maintain());
  const uint64_t steps = vault_.disk().steps();
  ASSERT_OK(vault_->Maintain());
  EXPECT_EQ(vault_.disk().steps(), steps) << "an idle vault wrote to its disk";
  vault_.CutPower();
  const SimulatedDisk crashed(vault_.disk(), 1);

  const std::string name = vault_.Directory("journal")->List().value().back();
  const std::string intact = vault_.Directory("journal")->ReadFile(name, kMiB).value();
  const std::string truncated = intact.substr(0, intact.size() - 20);
  std::string flipped = intact;
  flipped[truncated.size()] ^= 1;
  std::string bad_header = intact;
  bad_header[journal::kMagic.size()] ^= 1;
  const std::map<std::string, std::optional<std::string>> cases = {
      {"intact", intact},         {"flipped", flipped},
      {"truncated", truncated},   {"zeroed", truncated + std::string(20, '\0')},
      {"bad header", bad_header}, {"empty", ""},
      {"removed", std::nullopt}};
  for (const auto& [kind, bytes] : cases) {
    SCOPED_TRACE(kind);
    vault_.Restore(crashed);
    ASSERT_OK(bytes ? vault_.Directory("journal")->ReplaceFile(name, *bytes)
                    : vault_.Directory("journal")->Remove(name));
    ASSERT_OK(vault_.Open());
    const std::vector<std::string> problems = FindProblems(*vault_);
    if (kind == "intact") {
      EXPECT_THAT(problems, testing::IsEmpty());
    } else {
      EXPECT_THAT(problems, testing::ElementsAre(testing::HasSubstr("journal/" + name)));
    }
    ASSERT_OK(vault_.Put("later", "3"));
    vault_.CutPower();
    ASSERT_OK(vault_.Open());
    EXPECT_EQ(GetBytes(*vault_, "later"), "3");
    EXPECT_THAT(FindProblems(*vault_), testing::IsEmpty());
  }
}

TEST_F(DiskFaultsTest, JournalUsesReserveWhereFallocateSetsNothingAside) {
  ASSERT_OK(vault_.Close());
  const SimulatedDisk closed(vault_.disk(), 1);
  for (const int result : {-EOPNOTSUPP, 0}) {
    SCOPED_TRACE(result);
    vault_.Restore(closed);
    // What an earlier version left on such a file system.
    ASSERT_OK(vault_.Directory("")->ReplaceFile("reserve", ""));
    vault_.disk().SetCapacity(40 * kMiB);
    {
      NonAllocatingDisk disk(vault_.disk(), result);
      ASSERT_OK_AND_ASSIGN(const auto vault, OpenThrough(disk));
      ASSERT_OK_AND_ASSIGN(const Attributes created, vault->Create({kRootNode, "file"}, {}));
      ASSERT_OK_AND_ASSIGN(const auto file, vault->OpenFile(created.node, {.write = true}));
      ASSERT_OK(file->Write(0, Noise(2 * kMiB)));
      vault_.disk().SetCapacity(vault_.disk().used_bytes());  // Another program takes the rest.
      ASSERT_OK(file->Sync());
      EXPECT_OK(vault->Rename({kRootNode, "file"}, {kRootNode, "renamed"}));
      EXPECT_OK(vault->Sync());
      vault_.disk().CutPowerAfter(0);
    }
    vault_.disk().Reboot();
    ASSERT_OK(vault_.Open());
    EXPECT_TRUE(GetBytes(*vault_, "renamed") == Noise(2 * kMiB));
  }
}

TEST_F(DiskFaultsTest, LargePackOnFullDiskWithoutFallocateStopsNoLaterWrite) {
  ASSERT_OK(vault_.Close());
  NonAllocatingDisk disk(vault_.disk(), -EOPNOTSUPP);
  vault_.disk().SetCapacity(32 * kMiB);
  ASSERT_OK_AND_ASSIGN(const auto vault, OpenThrough(disk));
  ASSERT_OK_AND_ASSIGN(const Attributes created, vault->Create({kRootNode, "file"}, {}));
  ASSERT_OK_AND_ASSIGN(const auto file, vault->OpenFile(created.node, {.write = true}));
  ASSERT_OK(file->Write(0, Noise(6 * kMiB)));
  vault_.disk().SetCapacity(vault_.disk().used_bytes());
  EXPECT_EQ(SystemErrorOf(file->Sync()), ENOSPC);
  vault_.disk().SetCapacity(32 * kMiB);
  EXPECT_OK(file->Sync());
  EXPECT_OK(file->Close());
  EXPECT_TRUE(GetBytes(*vault, "file") == Noise(6 * kMiB));
}

TEST_F(DiskFaultsTest, OpeningSalvagesLostSegmentFromCorruptIndex) {
  ASSERT_OK(vault_.Put("only in the index", "content"));
  ASSERT_OK(vault_.Close());
  {
    // Corrupts a row that opening reads.
    ASSERT_OK_AND_ASSIGN(const auto unlocked,
                         UnlockedVault::Unlock(SimulatedVault::kPath, SimulatedVault::password(),
                                               vault_.environment()));
    ASSERT_OK_AND_ASSIGN(const auto index, OpenIndex(*unlocked, layout::kIndex));
    ASSERT_OK(index->WriteFrozen({{std::string(kJournalMarksRow), "\xff"}}));
  }
  for (const std::string root : {"segments", "segments.copy"}) {
    for (const auto shards = vault_.Directory(root)->List().value();
         const std::string& shard : shards)
      RemoveFilesIn(std::string(root).append("/").append(shard));
  }
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(GetBytes(*vault_, "only in the index"), "content");
  ASSERT_OK(vault_.Close());
  EXPECT_OK(vault_.Directory("index.corrupt")->Info("CURRENT"));
  RemoveFilesIn("index");
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(GetBytes(*vault_, "only in the index"), "content");
}

}  // namespace
}  // namespace cipherfs
