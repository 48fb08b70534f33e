#include <sys/stat.h>

#include <cerrno>

#include "storage/crypto/kdf.h"
#include "storage/index/sealed_file.h"
#include "tests/storage/index/index_fixture.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/scratch_directory.h"

namespace cipherfs {
namespace {

using Files = std::map<std::string, std::string>;

class IndexDamageTest : public IndexFixture {
 protected:
  void SetUp() override { Build(); }

  // Three commits, too few for a compaction, so that building again gives the same file names.
  void Build() {
    Rows rows;
    for (const int commits : {1, 2}) {
      const auto index = Open(disk_);
      for (int i = 0; i < commits; ++i) {
        Change(*index, rows);
        ASSERT_OK(Commit(*index));
        states_.push_back(rows);
        snapshots_.push_back(ReadFiles());
      }
    }
  }

  Files ReadFiles() {
    const AnchoredDirectory directory = DirectoryOn(disk_);
    const std::vector<std::string> names = directory.List().value();
    Files files;
    for (const std::string& name : names) files[name] = directory.ReadFile(name, kMiB).value();
    return files;
  }

  static void WriteFiles(Disk& disk, const Files& files) {
    for (const auto& [name, bytes] : files) ASSERT_OK(DirectoryOn(disk).ReplaceFile(name, bytes));
  }

  // Returns whether the damage was reported. If it was not, the rows are those of some commit.
  bool Detects(const Files& files) {
    SimulatedDisk disk(1);
    WriteFiles(disk, files);
    const StatusOr<Rows> rows = StoredRows(disk);
    if (rows.ok()) {
      EXPECT_NE(std::ranges::find(states_, *rows), states_.end()) << "a mixture of states";
    } else {
      EXPECT_TRUE(IsDamage(rows)) << rows.status();
      EXPECT_OK(Index::Erase(DirectoryOn(disk)));
    }
    Rows expected = rows.value_or(Rows());
    auto index = Open(disk);
    Change(*index, expected);
    EXPECT_OK(Commit(*index));
    index.reset();
    EXPECT_TRUE(StoredRows(disk).value() == expected);
    return !rows.ok();
  }

  // A table must be reported; other files can also lead to an earlier state.
  void Check(const std::string& name, const std::string& bytes) {
    SCOPED_TRACE(name);
    Files files = latest();
    files[name] = bytes;
    EXPECT_TRUE(Detects(files) || !name.ends_with(".sst"));
  }

  const Files& latest() const { return snapshots_.back(); }

  std::vector<Rows> states_ = {Rows()};
  std::vector<Files> snapshots_;
};

TEST_F(IndexDamageTest, FlippedBits) {
  for (const auto& [name, original] : latest()) {
    for (size_t at = 0; at < original.size(); at += 1 + (original.size() / 24)) {
      std::string bytes = original;
      bytes[at] ^= 1;
      Check(name, bytes);
    }
  }
}

TEST_F(IndexDamageTest, CutGrownOrZeroedFiles) {
  constexpr size_t kFirstTableFrameEnd = kSaltBytes + 4096 + Aead::kTagBytes;
  for (const auto& [name, original] : latest()) {
    for (size_t size = 0; size < original.size(); size += 1 + (original.size() / 16)) {
      Check(name, original.substr(0, size));
    }
    Check(name, original.substr(0, original.size() - 1));
    Check(name, original.substr(0, kFirstTableFrameEnd));
    Check(name, original + std::string(100, '\0'));
    Check(name, std::string(original.size(), '\0'));
  }
}

TEST_F(IndexDamageTest, DeletedFiles) {
  for (const auto& [name, bytes] : latest()) {
    Files files = latest();
    files.erase(name);
    EXPECT_EQ(Detects(files), name != "CURRENT" && name != "IDENTITY") << name;
  }
}

TEST_F(IndexDamageTest, SwappedFiles) {
  for (const auto& [one, one_bytes] : latest()) {
    for (const auto& [other, other_bytes] : latest()) {
      if (one >= other) continue;
      Files files = latest();
      std::swap(files[one], files[other]);
      EXPECT_TRUE(Detects(files)) << one << " and " << other;
    }
  }
}

TEST_F(IndexDamageTest, OlderCopiesEvenFromBeforeARebuild) {
  ASSERT_OK(Index::Erase(DirectoryOn(disk_)));
  Build();
  for (const Files& snapshot : snapshots_) {
    for (const auto& [name, bytes] : snapshot) {
      Files files = latest();
      files[name] = bytes;
      SCOPED_TRACE(name);
      Detects(files);
    }
  }
}

TEST_F(IndexDamageTest, TableOfTheSameNameAndSizeFromBeforeARebuild) {
  const auto build = [&](const std::string& value) {
    EXPECT_OK(Index::Erase(DirectoryOn(disk_)));
    EXPECT_OK(Open(disk_)->WriteFrozen({{"key", value}}));
    return ReadFiles();
  };
  const auto [name, older] = *build("older").begin();
  Files files = build("newer");
  ASSERT_THAT(name, testing::EndsWith(".sst"));
  ASSERT_EQ(files.at(name).size(), older.size());
  files[name] = older;
  EXPECT_TRUE(Detects(files));
}

TEST_F(IndexDamageTest, RollbackWhileOpenIsNotBuiltUpon) {
  const auto index = Open(disk_);
  WriteFiles(disk_, snapshots_[1]);
  index->Put("key", "value");
  EXPECT_TRUE(IsDamage(Commit(*index)));
  EXPECT_TRUE(IsDamage(AllRows(*index)));
}

TEST_F(IndexDamageTest, FilesVanishingWhileOpenAreNotBuiltUpon) {
  const auto index = Open(disk_);
  ASSERT_OK(DirectoryOn(disk_).Remove("CURRENT"));
  index->Put("key", "value");
  EXPECT_TRUE(IsDamage(Commit(*index)));
  EXPECT_TRUE(IsDamage(AllRows(*index)));
}

TEST_F(IndexDamageTest, AnotherKey) {
  key_ = random_.NewKey();
  EXPECT_TRUE(IsDamage(TryOpen(disk_)));
}

TEST_F(IndexDamageTest, BadFrameFailsOnlyTheReadsThatNeedIt) {
  ASSERT_OK(Index::Erase(DirectoryOn(disk_)));
  Rows rows;  // More than the 512 KiB that RocksDB reads on opening a table.
  for (int i = 0; i < 100; ++i) rows[std::to_string(i)] = random_.Bytes(8000);
  ASSERT_OK(Open(disk_)->WriteFrozen({rows.begin(), rows.end()}));
  Files files = ReadFiles();
  files.begin()->second.at(100) ^= 1;
  WriteFiles(disk_, files);

  const auto index = Open(disk_);
  EXPECT_TRUE(IsDamage(index->Get("0")));
  EXPECT_EQ(index->Get("99").value(), rows["99"]);
}

TEST_F(IndexDamageTest, LinkOrFifoInPlaceOfAFile) {
  for (const auto& [name, bytes] : latest()) {
    if (name == "IDENTITY") continue;
    const ScratchDirectory scratch;
    const AnchoredDirectory directory = DirectoryOn(SystemDisk(), scratch / "rows");
    for (const auto& file : latest()) WritePlainFile(scratch / "rows/" + file.first, file.second);
    const std::string path = scratch / "rows/" + name;
    std::filesystem::rename(path, scratch / "target");
    std::filesystem::create_symlink(scratch / "target", path);
    EXPECT_TRUE(IsDamage(Index::Open(directory, key_, random_))) << name;
    std::filesystem::remove(path);
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_TRUE(IsDamage(Index::Open(directory, key_, random_))) << name;
  }
}

TEST_F(IndexDamageTest, FailingSystemCallIsNotDamageAndHidesNoRow) {
  HookedDisk disk(disk_);
  const AnchoredDirectory directory = DirectoryOn(disk);
  for (int failing = 0;; ++failing) {
    std::atomic<int> made = 0;
    disk.SetHook([&](HookedDisk::Call /*call*/, const std::string& /*name*/) {
      return made++ == failing ? EIO : 0;
    });
    const auto index = Index::Open(directory, key_, random_);
    const StatusOr<Rows> rows = index.ok() ? AllRows(**index) : index.status();
    disk.SetHook({});
    EXPECT_TRUE(rows.ok() ? *rows == states_.back() : ErrnoOf(rows) == EIO)
        << "call " << failing << ": " << rows.status();
    if (made <= failing) break;
  }
}

class SealedFileTest : public IndexFixture {
 protected:
  std::string Seal(SealedLayout layout, const std::vector<std::string>& synced_parts) {
    SealedWriter writer(directory_.CreateFile("file").value(), layout, key_, "label", random_);
    for (const std::string& part : synced_parts) {
      EXPECT_OK(writer.Append(part));
      EXPECT_OK(writer.Sync());
    }
    std::string bytes = directory_.ReadFile("file", 4 * kMiB).value();
    EXPECT_OK(directory_.Remove("file"));
    return bytes;
  }

  File Holding(std::string_view bytes) {
    EXPECT_OK(directory_.ReplaceFile("copy", bytes));
    return directory_.OpenFile("copy").value();
  }

  StatusOr<std::string> ReadTable(std::string_view bytes, size_t offset, size_t size) {
    CFS_ASSIGN_OR_RETURN(const SealedTable table, SealedTable::Open(Holding(bytes), key_, "label"));
    std::string out(size, '\0');
    CFS_ASSIGN_OR_RETURN(const size_t count, table.ReadAt(offset, out));
    return out.substr(0, count);
  }

  const AnchoredDirectory directory_ = DirectoryOn(disk_);
};

TEST_F(SealedFileTest, TableReadsAreRightAroundFrameBoundaries) {
  const std::vector<size_t> edges = {0, 1, 4095, 4096, 4097, 8192, 9000};
  for (const size_t size : edges) {
    const std::string plaintext = random_.Bytes(size);
    const std::string bytes = Seal(SealedLayout::kTable, {plaintext});
    EXPECT_EQ(bytes.size(), 32 + size + (16 * ((size / 4096) + 1)));
    for (const size_t offset : edges) {
      for (const size_t length : edges) {
        EXPECT_TRUE(ReadTable(bytes, offset, length).value() ==
                    plaintext.substr(std::min(offset, size), length))
            << length << " at " << offset << " of " << size;
      }
    }
  }
}

TEST_F(SealedFileTest, TableCutAtOrNearAFrameBoundaryIsDamage) {
  const std::string bytes = Seal(SealedLayout::kTable, {random_.Bytes(9000)});
  for (const size_t size : {0, 32, 48, 32 + 4112, 32 + 4112 + 15, 32 + 4112 + 16}) {
    EXPECT_TRUE(IsDamage(ReadTable(bytes.substr(0, size), 0, 9000))) << size;
  }
}

TEST_F(SealedFileTest, EqualPlaintextsAreSealedDifferently) {
  EXPECT_NE(Seal(SealedLayout::kTable, {"same"}).substr(kSaltBytes),
            Seal(SealedLayout::kTable, {"same"}).substr(kSaltBytes));
}

TEST_F(SealedFileTest, StreamDropsATornTailButReportsDamageBeforeIt) {
  const std::string large = random_.Bytes(kMiB + 1);
  std::string bytes = Seal(SealedLayout::kStream, {"one", large, "two"});
  EXPECT_TRUE(ReadSealedStream(Holding(bytes), key_, "label").value() == "one" + large + "two");
  EXPECT_EQ(ReadSealedStream(Holding(bytes), key_, "other label").value(), "");
  bytes.back() ^= 1;
  EXPECT_TRUE(ReadSealedStream(Holding(bytes), key_, "label").value() == "one" + large);
  bytes[kSaltBytes + 4] ^= 1;
  EXPECT_TRUE(IsDamage(ReadSealedStream(Holding(bytes), key_, "label")));
}

}  // namespace
}  // namespace cipherfs
