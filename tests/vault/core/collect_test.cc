#include <atomic>
#include <functional>
#include <thread>

#include "tests/vault/core/history_fixture.h"
#include "vault/maintenance/purge.h"

namespace cipherfs {
namespace {

class CollectTest : public HistoryFixture {
 protected:
  void RetireAll() { ASSERT_OK(Retire(*vault_, {.keep_last = 1, .deleted = true})); }
  void FreeAll() {
    RetireAll();
    ASSERT_OK(Collect(*vault_));
  }
  // Runs `work` once, when the collector has been through its first records.
  void CollectAround(const std::function<void()>& work) {
    bool has_run = false;
    ASSERT_OK(Collect(*vault_, {.progress = [&](uint64_t, uint64_t) {
      if (!std::exchange(has_run, true)) work();
      return Ok();
    }}));
    ASSERT_TRUE(has_run);
  }
  // More records than the collector reads at once.
  void AddFiller() {
    for (int i = 0; i < 200; ++i) ASSERT_OK(vault_->Create(At("filler" + std::to_string(i)), {}));
  }
};

TEST_F(CollectTest, TheSameBytesAreStoredOnce) {
  Put("a", Noise(37 * kMiB));
  Put("small", Noise(50'000, 1));
  ASSERT_OK(vault_.Reopen());
  const uint64_t stored = StoredBytes();
  Put("b", Noise(37 * kMiB));
  Put("small", Noise(50'000, 1));
  EXPECT_EQ(StoredBytes(), stored);

  Remove("a");
  FreeAll();
  EXPECT_TRUE(vault_.Get("b").value() == Noise(37 * kMiB));
  Remove("b");
  FreeAll();
  EXPECT_LT(StoredBytes(), kMiB);
  Put("c", Noise(37 * kMiB));
  ASSERT_OK(vault_.Reopen());
  EXPECT_TRUE(vault_.Get("c").value() == Noise(37 * kMiB));
}

TEST_F(CollectTest, MeasuresWhatItWillFree) {
  Put("kept", Noise(5 * kMiB));
  Put("gone", Noise(6 * kMiB, 1));
  Put("small", Noise(kMiB, 2));
  Remove("gone");
  Remove("small");
  const uint64_t history = MeasureSpace(*vault_).value().history_bytes;
  EXPECT_EQ(history, 7 * (kMiB + (256 * 16)));
  EXPECT_EQ(MeasureSpace(*vault_).value().reclaimable_bytes, 0);
  RetireAll();
  EXPECT_EQ(MeasureSpace(*vault_).value().reclaimable_bytes, history);

  const uint64_t stored = StoredBytes();
  ASSERT_OK(Collect(*vault_));
  EXPECT_EQ(StoredBytes(), stored - history);
  EXPECT_EQ(MeasureSpace(*vault_).value().reclaimable_bytes, 0);
}

TEST_F(CollectTest, RepacksSparsePacksAndMergesSmallOnesOnce) {
  for (uint64_t i = 0; i < 100; ++i) Put(std::to_string(i), Noise(200'000, i));
  for (uint64_t i = 0; i < 100; ++i) {
    if (i % 10 != 0) Remove(std::to_string(i));
  }
  for (const char* key : {"a", "b"}) {
    ASSERT_OK(vault_.Reopen());
    Put(key, key);
  }
  const TreeSummary before = Summarize(*vault_).value();
  RetireAll();
  EXPECT_EQ(Collect(*vault_).value().written_packs, 1);
  EXPECT_LT(StoredBytes(), 2'010'000);
  EXPECT_EQ(Collect(*vault_).value().removed_packs, 0);
  EXPECT_EQ(Summarize(*vault_).value(), before);
}

TEST_F(CollectTest, ASnapshotKeepsRetiredVersionsUntilItIsDeleted) {
  Put("f", Noise(kMiB, 1));
  Put("f", Noise(kMiB, 2));
  const Moment snapshot = Snapshot("s");
  const NodeId file = vault_.Stat("f")->node;
  Put("f", Noise(kMiB, 3));
  Remove("f");
  FreeAll();
  EXPECT_NEAR(StoredBytes(), kMiB, 10 * kKiB);
  EXPECT_TRUE(TextOf(file, {.at = snapshot}) == Noise(kMiB, 2));
  ASSERT_OK(DeleteSnapshot(*vault_, "s"));
  FreeAll();
  EXPECT_EQ(StoredBytes(), 0);
}

TEST_F(CollectTest, AnOpenFileAndADraftKeepWhatNoVersionDoes) {
  Put("read", Noise(5 * kMiB, 1));
  ASSERT_OK_AND_ASSIGN(auto reader, vault_->OpenFile(vault_.Stat("read")->node));
  Remove("read");
  ASSERT_OK_AND_ASSIGN(auto writer, vault_.OpenForWriting("written"));
  ASSERT_OK(writer->Write(0, Noise(5 * kMiB, 2)));
  ASSERT_OK(writer->Sync());
  ASSERT_OK(writer->Resize(0));
  FreeAll();
  EXPECT_TRUE(ReadAll(*reader).value() == Noise(5 * kMiB, 1));

  vault_.CutPower([&] {
    reader.reset();
    writer.reset();
  });
  ASSERT_OK(vault_.Open());
  EXPECT_TRUE(vault_.Get("written").value() == Noise(5 * kMiB, 2));
}

TEST_F(CollectTest, GarbageThatIsWrittenAgainDuringACollectionStays) {
  Put("old", Noise(5 * kMiB));
  Remove("old");
  RetireAll();
  const uint64_t stored = StoredBytes();
  CollectAround([&] { Put("new", Noise(5 * kMiB)); });
  EXPECT_EQ(StoredBytes(), stored);
  EXPECT_TRUE(vault_.Get("new").value() == Noise(5 * kMiB));
}

// Each of these moves content to a file that the collector has passed, from one that it has not.
TEST_F(CollectTest, ContentThatMovesBehindTheCollectorStays) {
  const std::vector<std::function<void()>> moves = {
      [&] {
        const auto from = vault_->OpenFile(vault_.Stat("source")->node).value();
        ASSERT_OK(vault_.OpenForWriting("target").value()->CopyFrom(*from, 0, 0, kGiB));
      },
      [&] {
        ASSERT_OK(Restore(*vault_, "source",
                          {.version = vault_.Stat("source")->version, .to = "target"}));
      },
  };
  Put("target", "");
  AddFiller();
  for (size_t i = 0; i < moves.size(); ++i) {
    Put("source", Noise(5 * kMiB, i));
    CollectAround([&] {
      moves[i]();
      Remove("source");
      RetireAll();
    });
    EXPECT_TRUE(vault_.Get("target").value() == Noise(5 * kMiB, i)) << i;
  }
}

TEST_F(CollectTest, ASnapshotOrAHandleFromDuringACollectionCounts) {
  AddFiller();
  Put("in snapshot", Noise(5 * kMiB, 1));
  const NodeId file = vault_.Stat("in snapshot")->node;
  Put("opened", Noise(5 * kMiB, 2));
  Moment snapshot;
  std::unique_ptr<FileHandle> handle;
  CollectAround([&] {
    handle = vault_->OpenFile(vault_.Stat("opened")->node).value();
    Remove("opened");
    snapshot = Snapshot("s");
    Remove("in snapshot");
    RetireAll();
  });
  EXPECT_TRUE(TextOf(file, {.at = snapshot}) == Noise(5 * kMiB, 1));
  EXPECT_TRUE(ReadAll(*handle).value() == Noise(5 * kMiB, 2));
}

TEST_F(CollectTest, PurgeErasesAPathEverywhereAndNamesWhatSharesIt) {
  Put("kept", Noise(3 * kMiB, 9));
  Put("d/secret", "short");
  SaveLikeVim("d/secret", std::string(Noise(10'000, 1)));
  const Moment time{.time = vault_.clock().Now()};
  const Moment snapshot = Snapshot("s");
  Put("d/secret", Noise(10'000, 2));
  Put("copy", Noise(10'000, 2));
  const uint64_t stored = StoredBytes();

  ASSERT_OK_AND_ASSIGN(const PurgeSummary summary, Purge(*vault_, "d"));
  EXPECT_EQ(summary.versions, 3);
  EXPECT_EQ(summary.sharers, Texts{"copy"});
  EXPECT_EQ(summary.remaining_bytes, 10'000);
  EXPECT_EQ(StoredBytes(), stored - (5 + 16) - (10'000 + (3 * 16)));
  EXPECT_EQ(Keys(), (Texts{"copy", "kept"}));
  EXPECT_EQ(Keys(snapshot), Texts{"kept"});
  EXPECT_EQ(Keys(time), Texts{"kept"});
  EXPECT_EQ(History("d/secret"), Texts());
  EXPECT_EQ(Deleted(), Texts());
  EXPECT_EQ(vault_.Directory("journal")->List().value(), Texts());
  EXPECT_EQ(Purge(*vault_, "d").value().versions, 0);
  EXPECT_EQ(FailureOf(Purge(*vault_, ".").status()), Failure::kBadInput);
}

TEST_F(CollectTest, PurgeSparesTheEarlierLifeOfAFileThatPassedThrough) {
  for (const char* text : {"1", "2"}) Put("thesis", text);
  Put("trash/other", "x");
  Move("thesis", "trash/thesis");
  Move("trash/thesis", "thesis");
  EXPECT_EQ(Purge(*vault_, "trash").value().sharers, Texts{"thesis"});
  EXPECT_EQ(History("thesis"), (Texts{"2", "1"}));
}

TEST_F(CollectTest, PurgeSaysWhatAnOpenFileKept) {
  Put("secret", "text");
  ASSERT_OK_AND_ASSIGN(const auto file, vault_->OpenFile(vault_.Stat("secret")->node));
  const auto close = [&](uint64_t, uint64_t total) { return total > 0 ? file->Close() : Ok(); };
  EXPECT_TRUE(Purge(*vault_, "secret", close).value().is_open);
  EXPECT_FALSE(Purge(*vault_, "secret").value().is_open);
  EXPECT_EQ(StoredBytes(), 0);
}

class CollectWithThreadsTest : public HistoryFixture {
 protected:
  CollectWithThreadsTest() : HistoryFixture(VaultOptions{}) {}

  // Its content is only ever named by the file that it was last copied to.
  void PassAround(const std::string& name, uint64_t choice) {
    const std::string_view bytes = Noise(choice == 0 ? 5 * kMiB : 20'000, choice);
    for (int round = 0; round < 60; ++round) {
      if (round % 4 == 0) {
        ASSERT_OK(vault_.Put(name, bytes));
      }
      ASSERT_OK_AND_ASSIGN(const auto from, vault_.OpenForWriting(name));
      ASSERT_OK(vault_->Unlink(At(name)));
      ASSERT_OK_AND_ASSIGN(const auto to, vault_.OpenForWriting(name));
      ASSERT_OK(to->CopyFrom(*from, 0, 0, kGiB));
      ASSERT_OK(from->Close());
      ASSERT_OK(to->Close());
      ASSERT_TRUE(vault_.Get(name).value() == bytes);
      if (round % 4 == 3) {
        ASSERT_OK(vault_->Unlink(At(name)));
      }
    }
  }
};

TEST_F(CollectWithThreadsTest, NothingThatIsNamedIsEverFreed) {
  std::atomic<int> working = 3;
  std::vector<std::jthread> workers;
  workers.reserve(3);
  for (uint64_t i = 0; i < 3; ++i) {
    workers.emplace_back([&, i] {
      PassAround(std::to_string(i), i);
      --working;
    });
  }
  do {
    ASSERT_OK(Retire(*vault_, {.keep_last = 1, .deleted = true}));
    ASSERT_OK(Collect(*vault_, {.thorough = true}));
  } while (working > 0);
}

}  // namespace
}  // namespace cipherfs
