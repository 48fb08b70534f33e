#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <memory>

#include "storage/disk/anchored_directory.h"
#include "storage/stores/open_store.h"
#include "storage/stores/probe.h"
#include "storage/stores/write_errors.h"
#include "tests/storage/stores/store_checks.h"
#include "tests/support/failure_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/files.h"
#include "tests/support/hooked_disk.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using Call = HookedDisk::Call;
using NameSet = std::set<std::string>;

std::unique_ptr<Store> OpenAt(Disk& disk, const std::string& path,
                              const std::string& writer = "me") {
  return OpenStore({.path = path}, {.disk = &disk, .writer_id = writer});
}

class DirectoryStoreTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(store_->Create());
    ASSERT_OK(Put(*store_, "packs/a", "old"));
  }
  // Or else the disk could not be unmounted.
  void TearDown() override { EXPECT_EQ(disk_.open_descriptors(), 0); }

  void Unplug() const { fs::rename(root_, scratch_ / "away"); }
  void PlugIn() const {
    fs::remove_all(root_);
    fs::rename(scratch_ / "away", root_);
  }

  const ScratchDirectory scratch_;
  const std::string root_ = scratch_ / "store";
  HookedDisk disk_{SharingSystemDisk()};
  std::unique_ptr<Store> store_ = OpenAt(disk_, root_);
};

TEST_F(DirectoryStoreTest, OpeningTouchesNothing) {
  disk_.ResetCounts();
  EXPECT_EQ(OpenAt(disk_, "/no/such/place")->name(), "/no/such/place");
  EXPECT_EQ(disk_.Count(Call::kOpen), 0);
}

TEST_F(DirectoryStoreTest, AMissingRootIsNotMadeAndWorksOnceItIsBack) {
  Unplug();
  ExpectEveryCallUnreachable(*store_, root_ + ": the directory is missing; plug in");
  EXPECT_FALSE(fs::exists(root_));
  PlugIn();
  EXPECT_EQ(Get(*store_, "packs/a"), "old");
  EXPECT_OK(Put(*store_, "packs/b", "new"));
}

TEST_F(DirectoryStoreTest, AnUnusedMountPointIsNotAnEmptyStore) {
  Unplug();
  fs::create_directories(root_ + "/lost+found");
  ExpectEveryCallUnreachable(*store_, "holds no store");
  ExpectEveryCallUnreachable(*OpenAt(disk_, root_), "holds no store");
  EXPECT_EQ(NamesIn(root_), NameSet{"lost+found"});
}

TEST_F(DirectoryStoreTest, AnotherStoreInItsPlaceIsRefusedUntilCreate) {
  Unplug();
  ASSERT_OK(OpenAt(disk_, root_)->Create());
  ExpectEveryCallUnreachable(*store_, "replaced");
  ASSERT_OK(store_->Create());
  EXPECT_EQ(Get(*store_, "packs/a"), kAbsent);
}

TEST_F(DirectoryStoreTest, TheSameStoreIsKnownUnderNewInodeNumbers) {
  Unplug();
  fs::copy(scratch_ / "away", root_, fs::copy_options::recursive);
  EXPECT_EQ(Get(*store_, "packs/a"), "old");
}

TEST_F(DirectoryStoreTest, ACopyOfTheObjectsAloneServesAsAStore) {
  fs::remove(root_ + "/CIPHERFS-STORE");
  EXPECT_EQ(Get(*OpenAt(disk_, root_), "packs/a"), "old");
}

TEST_F(DirectoryStoreTest, ARootReplacedDuringACallFailsIt) {
  const auto replace_before = [&](Call call, const std::string& name) {
    disk_.SetHook([this, call, name](Call made, const std::string& named) {
      if (made == call && named == name && !fs::exists(scratch_ / "away")) {
        Unplug();
        fs::copy(scratch_ / "away", root_, fs::copy_options::recursive);
      }
      return 0;
    });
  };
  replace_before(Call::kRenameOver, "b");
  EXPECT_TRUE(IsUnreachable(Put(*store_, "packs/b", "new"), "moved or replaced"));
  EXPECT_FALSE(fs::exists(root_ + "/packs/b"));
  PlugIn();
  for (const std::string name : {"a", "absent"}) {
    replace_before(Call::kOpen, name);
    EXPECT_TRUE(IsUnreachable(TryGet(*store_, "packs/" + name), "moved or replaced"));
    PlugIn();
  }
  replace_before(Call::kOpen, "heads");
  EXPECT_TRUE(IsUnreachable(TryList(*store_, "heads/"), "moved or replaced"));
  PlugIn();
  replace_before(Call::kList, "");
  EXPECT_TRUE(IsUnreachable(TryList(*store_), "moved or replaced"));
  PlugIn();
  replace_before(Call::kUnlink, "a");
  EXPECT_TRUE(IsUnreachable(store_->Remove("packs/a"), "moved or replaced"));
}

TEST_F(DirectoryStoreTest, StrangersFilesAreIgnoredAndLinksNeverFollowed) {
  for (const char* name :
       {"/.DS_Store", "/Thumbs.db", "/packs/a (conflicted copy)", "/packs/._a"}) {
    WriteWholeFile(root_ + name, "stranger");
  }
  WriteWholeFile(scratch_ / "outside", "outside");
  fs::create_symlink(scratch_ / "outside", root_ + "/packs/link");
  fs::create_symlink(scratch_.path(), root_ + "/linked");
  fs::create_directory(root_ + "/packs/folder");
  ASSERT_EQ(mkfifo((root_ + "/packs/fifo").c_str(), 0600), 0);

  EXPECT_EQ(List(*store_), (Listing{{"packs/a", 3}}));
  for (const char* key : {"packs/link", "packs/folder", "packs/fifo"}) {
    EXPECT_EQ(Get(*store_, key), kAbsent);
  }
  EXPECT_TRUE(IsUnreachable(Put(*store_, "linked/outside", "x"), "symbolic link"));
  EXPECT_OK(Put(*store_, "packs/link", "x"));
  EXPECT_EQ(ReadWholeFile(scratch_ / "outside"), "outside");
}

TEST_F(DirectoryStoreTest, ADeviceSweepsOnlyItsOwnTemporaries) {
  disk_.SetHook([](Call call, const std::string&) {
    return call == Call::kRenameOver || call == Call::kUnlink ? EIO : 0;
  });
  ASSERT_TRUE(
      FailsWith(Put(*store_, "packs/b", "mine"), Failure::kUnreachable, "Input/output error"));
  ASSERT_TRUE(FailsWith(Put(*OpenAt(disk_, root_, "meg"), "packs/c", "another's"),
                        Failure::kUnreachable, "Input/output error"));
  disk_.SetHook({});
  ASSERT_EQ(NamesIn(root_ + "/packs").size(), 3U);
  EXPECT_EQ(List(*store_).size(), 1U);

  ASSERT_OK(Put(*store_, "packs/a", "old"));
  const NameSet names = NamesIn(root_ + "/packs");
  ASSERT_EQ(names.size(), 2U);
  EXPECT_TRUE(names.begin()->starts_with(".cipherfs-meg-"));
}

TEST_F(DirectoryStoreTest, OnlyAWhollyReadOnlyStoreDeniesWrites) {
  disk_.FailEvery(Call::kCreate, EROFS);
  EXPECT_TRUE(IsWriteDenied(Put(*store_, "heads/new", "x")));
  disk_.FailEvery(Call::kCreate, EACCES);  // The root stays writable.
  const Status status = Put(*store_, "heads/new", "x");
  EXPECT_TRUE(FailsWith(status, Failure::kUnreachable, "permissions"));
  EXPECT_FALSE(IsWriteDenied(status));
}

TEST_F(DirectoryStoreTest, ASweepSparesATemporaryInUse) {
  disk_.BeforeNext(Call::kRenameOver, [&] {
    EXPECT_TRUE(
        FailsWith(Put(*store_, "packs/a/under-a-file", "x"), Failure::kUnreachable, "in the way"));
    EXPECT_OK(Put(*store_, "packs/c", "sweeps again after that failure"));
  });
  EXPECT_OK(Put(*store_, "packs/b", "new"));
}

TEST_F(DirectoryStoreTest, WritingNeedsAWriterIdThatIsPartOfOneName) {
  for (const char* writer : {"", "a-b", "../a"}) {
    EXPECT_TRUE(Fails(Put(*OpenAt(disk_, root_, writer), "vault", "x"), Failure::kBadInput));
  }
  EXPECT_EQ(Get(*OpenAt(disk_, root_, ""), "packs/a"), "old");
}

TEST_F(DirectoryStoreTest, AnObjectThatIsThereIsNotWrittenAgain) {
  disk_.ResetCounts();
  EXPECT_OK(Put(*store_, "packs/a", "old"));
  EXPECT_EQ(disk_.Count(Call::kCreate), 0);
}

TEST_F(DirectoryStoreTest, AnOversizedObjectIsNotRead) {
  fs::resize_file(root_ + "/packs/a", 10 * kGiB);
  disk_.ResetCounts();
  EXPECT_TRUE(Fails(TryGet(*store_, "packs/a"), Failure::kDamage));
  EXPECT_LT(disk_.bytes_read(), kKiB);
}

TEST_F(DirectoryStoreTest, ABadSectorIsDamageButADeadDiskIsUnreachable) {
  // The first read is the label's.
  int reads = 0;
  disk_.SetHook(
      [&](Call call, const std::string&) { return call == Call::kRead && ++reads == 2 ? EIO : 0; });
  EXPECT_TRUE(Fails(TryGet(*store_, "packs/a"), Failure::kDamage, "packs/a"));
  reads = 0;
  disk_.SetHook(
      [&](Call call, const std::string&) { return call == Call::kRead && ++reads >= 2 ? EIO : 0; });
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "packs/a"), "connected"));
}

TEST_F(DirectoryStoreTest, WhatCannotBeReadIsNeitherAbsentNorLeftOut) {
  disk_.SetHook([](Call, const std::string& name) { return name == "a" ? EACCES : 0; });
  EXPECT_TRUE(IsUnreachable(TryGet(*store_, "packs/a"), "permissions"));
  EXPECT_TRUE(IsUnreachable(TryList(*store_), "permissions"));
}

TEST_F(DirectoryStoreTest, ModesFollowTheUmask) {
  const mode_t before = umask(002);
  const auto store = OpenStore({.path = scratch_ / "shared"}, {.writer_id = "me"});
  EXPECT_OK(store->Create());
  EXPECT_OK(Put(*store, "packs/a", "x"));
  umask(before);
  const auto mode = [&](const char* name) { return fs::status(scratch_ / name).permissions(); };
  EXPECT_EQ(mode("shared"), fs::perms{0775});
  EXPECT_EQ(mode("shared/packs"), fs::perms{0775});
  EXPECT_EQ(mode("shared/packs/a"), fs::perms{0664});
}

TEST_F(DirectoryStoreTest, TheProbeSaysWhatIsLacking) {
  struct Case {
    Call call;
    int error;
    const char* words;
  };
  for (const auto& [call, error, words] : {
           Case{Call::kMakeDirectory, EROFS, "mount its disk for writing"},
           Case{Call::kWrite, ENOSPC, "free some space"},
           Case{Call::kSyncData, ENOSYS, "cannot sync"},
           Case{Call::kRenameOver, EOPNOTSUPP, "cannot rename"},
           Case{Call::kList, EACCES, "cannot list"},
           Case{Call::kUnlink, EPERM, "deleting a test object failed"},
       }) {
    disk_.FailEvery(call, error);
    EXPECT_TRUE(IsUnreachable(ProbeStore(*store_, SystemRandom()), words));
  }
  EXPECT_EQ(NamesIn(root_ + "/probe").size(), 1U) << "only what could not be deleted";
}

TEST_F(DirectoryStoreTest, WorksOnAFileSystemThatOffersLittle) {
  disk_.SetHook([&](Call call, const std::string& name) {
    if (call == Call::kRenameOver) return fs::exists(root_ + "/probe/" + name) ? EEXIST : 0;
    const bool lacking = call == Call::kSyncDirectory || call == Call::kRename ||
                         call == Call::kLock || call == Call::kAllocate || call == Call::kSetDirect;
    return lacking ? EINVAL : 0;
  });
  EXPECT_OK(ProbeStore(*store_, SystemRandom()));
  EXPECT_EQ(NamesIn(root_ + "/probe"), NameSet());
}

constexpr std::string_view kKey = "packs/ab/cd";

void ExpectNoTemporaries(Disk& disk) {
  ASSERT_OK_AND_ASSIGN(
      const AnchoredDirectory shard,
      AnchoredDirectory::Open(disk, "/store/packs/ab", AnchoredDirectory::IfMissing::kFail));
  EXPECT_EQ(shard.List().value(), std::vector<std::string>{"cd"});
}

TEST(DirectoryStoreCrash, APowerCutLeavesTheOldObjectOrTheNew) {
  const std::string bytes = SeededRandom(1).Bytes(5000);
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const std::string before(seed % 2 == 0 ? kAbsent : "short");
    bool done = false;
    for (uint64_t step = 0; !done; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      SimulatedDisk disk(seed);
      auto store = OpenAt(disk, "/store");
      ASSERT_OK(store->Create());
      if (before != kAbsent) {
        ASSERT_OK(Put(*store, kKey, before));
      }
      disk.CutPowerAfter(step);
      const Status put = Put(*store, kKey, bytes);
      done = put.ok();
      EXPECT_TRUE(put.ok() || IsUnreachable(put));
      disk.Reboot();

      store = OpenAt(disk, "/store");
      const std::string seen = Get(*store, kKey, bytes.size());
      EXPECT_TRUE(seen == bytes || (!put.ok() && seen == before));
      EXPECT_EQ(List(*store).size(), seen == kAbsent ? 0U : 1U);
      ASSERT_OK(Put(*store, kKey, bytes));
      ExpectNoTemporaries(disk);
    }
  }
}

// The second attempt finds directories, and perhaps the object, that nobody has synced.
TEST(DirectoryStoreCrash, APutThatFollowsAFailedOneIsDurable) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    bool done = false;
    for (uint64_t step = 0; !done; ++step) {
      SimulatedDisk disk(seed);
      auto store = OpenAt(disk, "/store");
      ASSERT_OK(store->Create());
      disk.FailAt(step, EIO, SimulatedDisk::Repeat::kFromThenOn);
      done = Put(*store, kKey, "bytes").ok();
      disk.StopFailing();
      if (seed % 2 == 0) store = OpenAt(disk, "/store");
      ASSERT_OK(Put(*store, kKey, "bytes"));
      disk.Reboot();
      ASSERT_EQ(Get(*store, kKey, 5), "bytes") << "seed " << seed << ", step " << step;
      ExpectNoTemporaries(disk);
    }
  }
}

}  // namespace
}  // namespace cipherfs
