#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <thread>

#include "tests/support/status_checks.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/engine.h"
#include "vault/paths/tree_transfer.h"

namespace cipherfs {
namespace {

class ContentTest : public testing::Test {
 protected:
  uint64_t StoredBytes() { return vault_->GetStatus()->stored_bytes; }
  std::optional<VersionId> VersionOf(std::string_view key) { return vault_.Stat(key)->version; }

  // The sizes of the vault's packs.
  std::multiset<uint64_t> Packs() {
    std::multiset<uint64_t> sizes;
    const AnchoredDirectory packs = vault_.Directory("packs").value();
    for (const auto shards = packs.List().value(); const std::string& name : shards) {
      const auto shard = packs.Child(name, AnchoredDirectory::IfMissing::kFail);
      if (!shard.ok()) continue;
      for (const auto leaves = shard->List().value(); const std::string& leaf : leaves) {
        sizes.insert(shard->OpenFile(leaf)->Size().value());
      }
    }
    return sizes;
  }

  SimulatedVault vault_{1};
};

TEST_F(ContentTest, RangesAcrossFramesAndUnits) {
  const std::string_view bytes = Noise((33 * kMiB) + 5);
  ASSERT_OK(vault_.Put("file", bytes));
  ASSERT_OK(vault_.Reopen());
  for (const uint64_t edge :
       {4 * kKiB, 16 * kKiB, 512 * kKiB, 16 * kMiB, 32 * kMiB, bytes.size()}) {
    for (const uint64_t offset : {edge - 2, edge - 1, edge}) {
      for (const uint64_t length : {uint64_t{0}, uint64_t{1}, uint64_t{2}, (16 * kKiB) + 1, kMiB}) {
        EXPECT_TRUE(vault_.Get("file", {offset, length}).value() == bytes.substr(offset, length))
            << offset << ":" << length;
      }
    }
  }
  EXPECT_EQ(vault_.Get("file", {.offset = bytes.size() + 1}).value(), "");
}

TEST_F(ContentTest, UnitsEndAtMultiplesOfTheirSizeAndSmallOnesSharePacks) {
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("large"));
  ASSERT_OK(file->Write(10 * kMiB, Noise(22 * kMiB)));
  ASSERT_OK(file->Close());
  EXPECT_THAT(Packs(), testing::ElementsAre((6 * kMiB) + (1536 * 16), (16 * kMiB) + (4096 * 16)));

  for (int i = 0; i < 7; ++i) ASSERT_OK(vault_.Put(std::to_string(i), Noise(kMiB, i)));
  ASSERT_OK(vault_.Reopen());
  const uint64_t one = kMiB + (256 * 16);
  EXPECT_THAT(Packs(), testing::ElementsAre(one, 6 * one, 6 * one, 16 * one));
}

TEST_F(ContentTest, AMapOfManyPagesReadsRightAndSharesThem) {
  constexpr uint64_t kPieces = 80'000;  // Three levels of pages, and more than one fold.
  constexpr uint64_t kStride = 3 * kMiB;
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("sparse"));
  for (uint64_t i = 0; i < kPieces; ++i) ASSERT_OK(file->Write(i * kStride, Noise(9, i)));
  ASSERT_OK(file->Close());
  ASSERT_OK(vault_.Reopen());
  EXPECT_EQ(vault_.Stat("sparse")->allocated_bytes, kPieces * 9);

  const uint64_t before = StoredBytes();
  ASSERT_OK_AND_ASSIGN(file, vault_.OpenForWriting("sparse"));
  ASSERT_OK(file->Write((1000 * kStride) + 100, Noise(4096)));
  ASSERT_OK(file->Close());
  EXPECT_LT(StoredBytes() - before, 32 * kKiB);

  ASSERT_OK(vault_.Reopen());
  ASSERT_OK_AND_ASSIGN(file, vault_.OpenForWriting("sparse"));
  for (uint64_t i = 1; i < kPieces; ++i) {
    std::string bytes(10, '?');
    ASSERT_OK(file->Read((i * kStride) - 1, bytes));
    ASSERT_EQ(bytes, '\0' + std::string(Noise(9, i))) << i;
  }
  EXPECT_EQ(file->Seek((7 * kStride) + 9, true).value(), 8 * kStride);
  ASSERT_OK(file->Resize(5));
  ASSERT_OK(file->Close());
  EXPECT_EQ(vault_.Get("sparse").value(), Noise(5, 0));
}

TEST_F(ContentTest, AppendingALineSeldomStoresAPage) {
  constexpr uint64_t kLines = 1000;
  std::string expected;
  for (uint64_t i = 0; i < kLines; ++i) {
    ASSERT_OK_AND_ASSIGN(const auto file, vault_.OpenForWriting("log"));
    ASSERT_OK(file->Write(expected.size(), Noise(50, i)));
    expected += Noise(50, i);
  }
  ASSERT_OK(vault_.Reopen());
  EXPECT_LT(StoredBytes(), kLines * kKiB);
  EXPECT_TRUE(vault_.Get("log").value() == expected);
}

TEST_F(ContentTest, AnUnnamedFileLastsOnlyIfItIsLinked) {
  ASSERT_OK_AND_ASSIGN(const Attributes kept, vault_->CreateUnnamed(kRootNode, {}));
  ASSERT_OK_AND_ASSIGN(const Attributes dropped, vault_->CreateUnnamed(kRootNode, {}));
  EXPECT_EQ(kept.links, 0);
  ASSERT_OK_AND_ASSIGN(auto file, vault_->OpenFile(dropped.node, {.write = true}));
  ASSERT_OK(file->Write(0, "dropped"));
  ASSERT_OK_AND_ASSIGN(file, vault_->OpenFile(kept.node, {.write = true}));
  ASSERT_OK(file->Write(0, "kept"));
  ASSERT_OK(vault_->Link(kept.node, {kRootNode, "name"}));
  ASSERT_OK(vault_->Sync());
  vault_.CutPower([&] { file.reset(); });
  ASSERT_OK(vault_.Open());
  EXPECT_EQ(vault_->List(kRootNode, "", 10)->size(), 1);
  EXPECT_EQ(vault_.Get("name").value(), "kept");
  ASSERT_OK(vault_->Unlink({kRootNode, "name"}));
  EXPECT_EQ(PosixErrorOf(vault_->Link(kept.node, {kRootNode, "name"}).status()), ENOENT);
}

TEST_F(ContentTest, ACopyStoresNoContentAndIsIndependent) {
  const std::string_view bytes = Noise(20 * kMiB);
  ASSERT_OK(vault_.Put("source", bytes));
  const uint64_t before = StoredBytes();
  ASSERT_OK_AND_ASSIGN(auto source, vault_.OpenForWriting("source"));
  ASSERT_OK_AND_ASSIGN(auto copy, vault_.OpenForWriting("copy"));
  EXPECT_EQ(copy->CopyFrom(*source, 0, 0, kGiB).value(), bytes.size());
  ASSERT_OK(copy->Close());
  EXPECT_EQ(StoredBytes(), before);
  ASSERT_OK(source->Write(5, "changed"));
  EXPECT_TRUE(vault_.Get("copy").value() == bytes);
}

TEST_F(ContentTest, VersionsAreCutAtTheLastCloseAndEveryThirtySeconds) {
  ASSERT_OK_AND_ASSIGN(auto first, vault_.OpenForWriting("file"));
  ASSERT_OK_AND_ASSIGN(auto second, vault_.OpenForWriting("file"));
  ASSERT_OK(first->Write(0, "one"));
  ASSERT_OK(first->Sync());
  ASSERT_OK(first->Close());
  vault_.clock().AdvanceSeconds(29);
  ASSERT_OK(vault_->Maintain());
  EXPECT_EQ(VersionOf("file"), std::nullopt);

  vault_.clock().AdvanceSeconds(1);
  ASSERT_OK(vault_->Maintain());
  const std::optional<VersionId> timed = VersionOf("file");
  ASSERT_NE(timed, std::nullopt);
  ASSERT_OK(second->Resize(0));
  EXPECT_EQ(VersionOf("file"), timed);
  ASSERT_OK(second->Write(0, "two"));
  ASSERT_OK(second->Close());
  EXPECT_GT(VersionOf("file"), timed);

  ASSERT_OK(vault_.Reopen());
  ASSERT_OK_AND_ASSIGN(auto old, vault_->OpenFile(vault_.Stat("file")->node, {.version = timed}));
  std::string bytes(3, '?');
  ASSERT_OK(old->Read(0, bytes));
  EXPECT_EQ(bytes, "one");
}

TEST_F(ContentTest, APutUnderAnOpenHandleLosesNeitherSide) {
  ASSERT_OK(vault_.Put("file.txt", "old"));
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("file.txt"));
  ASSERT_OK(vault_.Put("file.txt", "from put"));
  ASSERT_OK(file->Write(3, " and edited"));
  EXPECT_EQ(vault_.Get("file.txt").value(), "from put");
  ASSERT_OK(file->Close());

  ASSERT_OK_AND_ASSIGN(const auto entries, vault_->List(kRootNode, "", 10));
  ASSERT_EQ(entries.size(), 2);
  EXPECT_THAT(entries[1].name,
              testing::MatchesRegex(R"(file \(conflict device 2027-01-15 [0-9a-f]{6}\)\.txt)"));
  EXPECT_EQ(vault_.Get("file.txt").value(), "old and edited");
  EXPECT_EQ(vault_.Get(entries[1].name).value(), "from put");
  EXPECT_EQ(vault_->GetStatus()->conflicts, 1);
}

TEST_F(ContentTest, AFailedPutChangesNothing) {
  ASSERT_OK(vault_.Put("file", "old"));
  for (const std::string_view key : {"file", "new/directory/file"}) {
    size_t given = 0;
    const ByteSource source = [&](MutableBytes out) -> StatusOr<size_t> {
      given += out.size();
      if (given > 17 * kMiB) return Fail(Failure::kOther, "the source broke");
      return out.size();
    };
    EXPECT_EQ(MessageOf(PutFile(*vault_, key, source).status()), "the source broke");
  }
  EXPECT_EQ(vault_.Get("file").value(), "old");
  EXPECT_EQ(PosixErrorOf(vault_.Stat("new").status()), ENOENT);
}

TEST_F(ContentTest, APutTreeSetsThePermissionsOfAFileThatWasNeverWritten) {
  ASSERT_OK(vault_->Create({kRootNode, "secret"}, {.mode = S_IFREG | 0644}).status());
  std::vector<TreeEntry> last_first = {
      {.depth = 1, .name = "secret", .mode = S_IFREG | 0600, .size = 3}, {.mode = S_IFDIR | 0700}};
  const TreeSource entries = [&]() -> StatusOr<std::optional<TreeEntry>> {
    if (last_first.empty()) return std::nullopt;
    TreeEntry next = last_first.back();
    last_first.pop_back();
    return next;
  };
  const ByteSource content = [](MutableBytes out) { return Noise(3).copy(out.data(), out.size()); };
  ASSERT_OK(PutTree(*vault_, "", entries, content));
  EXPECT_EQ(vault_.Get("secret").value(), Noise(3));
  EXPECT_EQ(vault_.Stat("secret")->mode & ALLPERMS, 0600U);
}

TEST_F(ContentTest, PrefetchFollowsTheRunAndSeesWrites) {
  const std::string_view bytes = Noise(40 * kMiB);
  ASSERT_OK(vault_.Put("file", bytes));
  ASSERT_OK(vault_.Reopen());
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("file"));
  MemoryBudget& memory = vault_->engine().contents().memory();
  std::string part(128 * kKiB, '?');
  const auto read_until = [&](uint64_t begin, uint64_t end) {
    for (uint64_t at = begin; at < end; at += part.size()) ASSERT_OK(file->Read(at, part));
  };
  read_until(0, 512 * kKiB);
  EXPECT_EQ(memory.taken_bytes(), 0);
  read_until(512 * kKiB, 2 * kMiB);
  EXPECT_THAT(memory.taken_bytes(), testing::AllOf(testing::Ge(2 * kMiB), testing::Lt(4 * kMiB)));
  read_until(2 * kMiB, 8 * kMiB);
  EXPECT_THAT(memory.taken_bytes(), testing::AllOf(testing::Ge(4 * kMiB), testing::Le(6 * kMiB)));

  ASSERT_OK(file->Write((8 * kMiB) + 1, "new"));
  ASSERT_OK(file->Read(8 * kMiB, part));
  EXPECT_EQ(part.substr(1, 3), "new");
  EXPECT_TRUE(part.substr(4) == bytes.substr((8 * kMiB) + 4, part.size() - 4));

  ASSERT_OK(file->Read(30 * kMiB, part));
  EXPECT_LT(memory.taken_bytes(), 64 * kKiB);
}

TEST_F(ContentTest, ManyWritersStayWithinTheBudget) {
  std::vector<std::unique_ptr<FileHandle>> files;
  files.reserve(40);
  for (int i = 0; i < 40; ++i) files.push_back(vault_.OpenForWriting(std::to_string(i)).value());
  for (uint64_t at = 0; at < 3 * kMiB; at += kMiB / 2) {
    for (size_t i = 0; i < files.size(); ++i) {
      ASSERT_OK(files[i]->Write(at, Noise(3 * kMiB, i).substr(at, kMiB / 2)));
      ASSERT_LT(vault_->engine().contents().memory().taken_bytes(), 110 * kMiB);
    }
  }
  files.clear();
  for (int i = 0; i < 40; ++i)
    EXPECT_TRUE(vault_.Get(std::to_string(i)).value() == Noise(3 * kMiB, i));
}

TEST_F(ContentTest, AFullDiskRefusesWritersAndKeepsTheRest) {
  ASSERT_OK(vault_.Put("old", Noise(kMiB)));
  vault_.disk().SetCapacity(64 * kMiB);
  vault_.clock().AdvanceSeconds(1);
  ASSERT_OK_AND_ASSIGN(auto file, vault_.OpenForWriting("filler"));
  uint64_t written = 0;
  Status status;
  while ((status = file->Write(written, Noise(256 * kKiB, written / kKiB))).ok())
    written += 256 * kKiB;
  EXPECT_EQ(SystemErrorOf(status), ENOSPC);
  EXPECT_GT(written, 24 * kMiB);
  ASSERT_OK(file->Close());
  ASSERT_OK(vault_.Reopen());
  EXPECT_EQ(vault_.Get("filler")->size(), written);
  ASSERT_OK(vault_->Unlink({kRootNode, "filler"}));

  // Now another program takes the rest.
  ASSERT_OK(vault_.Close());
  vault_.disk().SetCapacity(vault_.disk().used_bytes());
  ASSERT_OK(vault_.Open());
  EXPECT_TRUE(vault_.Get("old").value() == Noise(kMiB));
  EXPECT_EQ(SystemErrorOf(vault_.Put("new", Noise(20 * kMiB))), ENOSPC);
  ASSERT_OK(vault_->Unlink({kRootNode, "old"}));
  ASSERT_OK(vault_.Reopen());
  EXPECT_EQ(PosixErrorOf(vault_.Stat("old").status()), ENOENT);
}

TEST(ConcurrencyTest, WritersReadersAndRenamersShareAVault) {
  SimulatedVault vault(1, {.memory_bytes = 0});
  const std::string_view shared_bytes = Noise(6 * kMiB);
  ASSERT_OK(vault.Put("shared", shared_bytes));
  const auto write_own = [&](int number) -> Status {
    const std::string name = std::to_string(number);
    CFS_ASSIGN_OR_RETURN(const auto file, vault.OpenForWriting(name + ".tmp"));
    CFS_ASSIGN_OR_RETURN(const auto shared, vault.OpenForWriting("shared"));
    const std::string_view bytes = Noise(18 * kMiB, number);
    for (size_t at = 0; at < bytes.size(); at += kMiB) {
      CFS_RETURN_IF_ERROR(file->Write(at, bytes.substr(at, kMiB)));
      CFS_RETURN_IF_ERROR(shared->Write(at / 4, shared_bytes.substr(at / 4, 5000)));
      CFS_RETURN_IF_ERROR(vault.Put(name + "-small/" + std::to_string(at), Noise(100, at)));
      CFS_RETURN_IF_ERROR(vault->SetXattr(kRootNode, "user." + name, Noise(60'000, at)));
      if (at % (6 * kMiB) == 0) CFS_RETURN_IF_ERROR(shared->Sync());
    }
    return vault->Rename({kRootNode, name + ".tmp"}, {kRootNode, name});
  };
  std::atomic<bool> done = false;
  std::jthread reader([&] {
    while (!done) {
      EXPECT_TRUE(vault.Get("shared").value_or("") == shared_bytes);
      vault.clock().AdvanceSeconds(11);
      EXPECT_OK(vault->Maintain());
      EXPECT_OK(vault->List(kRootNode, "", 100));
    }
  });
  constexpr int kWriters = 6;
  {
    std::vector<std::jthread> writers;
    writers.reserve(kWriters);
    for (int i = 0; i < kWriters; ++i) writers.emplace_back([&, i] { EXPECT_OK(write_own(i)); });
  }
  done = true;
  reader.join();
  ASSERT_OK(vault.Reopen());
  for (int i = 0; i < kWriters; ++i) {
    EXPECT_TRUE(vault.Get(std::to_string(i)).value_or("") == Noise(18 * kMiB, i));
  }
}

}  // namespace
}  // namespace cipherfs
