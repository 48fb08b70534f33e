#include <atomic>
#include <cerrno>
#include <random>
#include <thread>

#include "tests/storage/index/index_fixture.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {
namespace {

using IndexTest = IndexFixture;
using RowList = std::vector<std::pair<std::string, std::string>>;

// Short strings over the bytes at which comparisons and prefixes go wrong.
std::string PickKey(std::mt19937_64& random, size_t max_size) {
  constexpr std::string_view kAlphabet("\0a\x7f\x80\xff", 5);
  std::string key(random() % (max_size + 1), '\0');
  for (char& byte : key) byte = kAlphabet[random() % kAlphabet.size()];
  return key;
}

void ExpectSameScan(const Index& index, const Rows& model, std::mt19937_64& random) {
  const std::string prefix = PickKey(random, 2);
  const std::string from = (random() % 2 == 0 ? prefix : "") + PickKey(random, 2);
  const size_t limit = 1 + (random() % 40);
  RowList expected;
  for (const auto& [key, value] : model) {
    if (key.starts_with(prefix) && key >= from && expected.size() < limit) {
      expected.emplace_back(key, value);
    }
  }
  RowList seen;
  ASSERT_OK(index.Scan(prefix, from, [&](std::string_view key, std::string_view value) {
    EXPECT_EQ(index.Get(key).value(), value);
    seen.emplace_back(key, value);
    return seen.size() < limit;
  }));
  EXPECT_EQ(seen, expected);
}

TEST_F(IndexTest, BehavesLikeAMapThroughFreezesAndReopening) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::mt19937_64 random(seed);
    SimulatedDisk disk(seed);
    auto index = Open(disk);
    Rows visible;
    Rows frozen;
    Rows stored;
    for (int step = 0; step < 3000 && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      const std::string key = PickKey(random, 3);
      const uint64_t roll = random() % 200;
      if (roll < 70) {
        index->Put(key, visible[key] = random_.Bytes(random() % 40));
      } else if (roll < 100) {
        index->Delete(key);
        visible.erase(key);
      } else if (roll < 150) {
        const auto row = visible.find(key);
        EXPECT_EQ(index->Get(key).value(),
                  row == visible.end() ? std::nullopt : std::optional(row->second));
      } else if (roll < 190) {
        ExpectSameScan(*index, visible, random);
      } else if (roll < 194) {
        index->Freeze();
        frozen = visible;
      } else if (roll < 199) {
        ASSERT_OK(index->WriteFrozen());
        if (roll % 2 == 0) index->ReleaseFrozen();
        stored = frozen;
      } else {
        index.reset();
        disk.Reboot();
        index = Open(disk);
        visible = frozen = stored;
      }
    }
    EXPECT_EQ(AllRows(*index).value(), visible);
    index.reset();
    EXPECT_EQ(disk.open_descriptors(), 0);
  }
}

TEST_F(IndexTest, ExtraRowsAreWrittenAfterTheFrozenOnes) {
  auto index = Open(disk_);
  index->Put("position", "frozen");
  index->Freeze();
  index->Put("later", "not written");
  ASSERT_OK(index->WriteFrozen({{"position", "extra"}, {"other", "extra"}}));
  index.reset();
  EXPECT_EQ(StoredRows(disk_).value(), (Rows{{"position", "extra"}, {"other", "extra"}}));
}

TEST_F(IndexTest, BufferedBytesGrowWithNewRowsOnly) {
  const auto index = Open(disk_);
  EXPECT_EQ(index->buffered_bytes(), 0);
  index->Put("key", std::string(1000, 'a'));
  const size_t once = index->buffered_bytes();
  EXPECT_GT(once, 1000);
  index->Put("key", std::string(1000, 'b'));
  EXPECT_EQ(index->buffered_bytes(), once);
  index->Freeze();
  EXPECT_EQ(index->buffered_bytes(), 0);
}

TEST_F(IndexTest, ReadsAndChangesRunBesideWrites) {
  Rows rows;
  for (int round = 0; round < 12; ++round) {
    // Each round's write reopens RocksDB under the reader, and some start a compaction.
    const auto index = Open(disk_);
    Change(*index, rows);
    index->Freeze();
    std::atomic<bool> written = false;
    const std::jthread writer([&] {
      EXPECT_OK(index->WriteFrozen());
      written = true;
    });
    while (!written) {
      index->Put("unwritten", "row");
      index->Delete("unwritten");
      ASSERT_EQ(AllRows(*index).value(), rows);
      std::this_thread::yield();
    }
  }
}

TEST_F(IndexTest, HugeCommitIsStillOneTable) {
  const auto index = Open(disk_);
  const std::string value(kMiB, 'v');
  for (int i = 0; i < 80; ++i) index->Put(std::to_string(i), value);  // Past RocksDB's default.
  ASSERT_OK(Commit(*index));
  EXPECT_THAT(DirectoryOn(disk_).List().value(),
              testing::Contains(testing::EndsWith(".sst")).Times(1));
  EXPECT_TRUE(index->Get("79").value() == value);
}

TEST_F(IndexTest, MissesRarelyReadTheDisk) {
  HookedDisk disk(disk_);
  const auto index = Open(disk);
  for (int i = 0; i < 4000; i += 2) index->Put(std::to_string(i), random_.Bytes(2000));
  ASSERT_OK(Commit(*index));
  disk.ResetCounts();
  for (int i = 1; i < 4000; i += 2) ASSERT_EQ(index->Get(std::to_string(i)).value(), std::nullopt);
  EXPECT_LT(disk.Count(HookedDisk::Call::kRead), 100);
}

TEST_F(IndexTest, SecondOpenIsRefused) {
  const auto index = Open(disk_);
  EXPECT_EQ(FailureOf(TryOpen(disk_).status()), Failure::kInUse);
}

TEST_F(IndexTest, RealFilesHoldNoPlaintextAndFollowTheirDirectory) {
  const ScratchDirectory scratch;
  auto index = Index::Open(DirectoryOn(SystemDisk(), scratch / "rows"), key_, random_).value();
  const std::string secret_key = random_.Bytes(16);
  const std::string secret_value = random_.Bytes(16);
  index->Put(secret_key, secret_value);
  ASSERT_OK(Commit(*index));

  std::filesystem::rename(scratch / "rows", scratch / "moved");
  std::filesystem::create_directory(scratch / "rows");
  index->Put("second", secret_value);
  EXPECT_EQ(ErrnoOf(Commit(*index)), ESTALE);
  index.reset();

  const std::vector<std::string> files = FilesUnder(scratch.path());
  EXPECT_EQ(files.size(), 5);
  for (const std::string& file : files) {
    EXPECT_THAT(file, testing::MatchesRegex("moved/(CURRENT|IDENTITY|MANIFEST-[0-9]+|[0-9]+.sst)"));
    const std::string bytes = ReadWholeFile(scratch / file);
    for (const std::string& text :
         {secret_key, secret_value, std::string("leveldb"), std::string("MANIFEST")}) {
      EXPECT_EQ(bytes.find(text), std::string::npos) << file;
    }
  }
}

}  // namespace
}  // namespace cipherfs
