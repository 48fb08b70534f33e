#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"
#include "tools/system/descriptor.h"
#include "vault/engine.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

class RequestLoopTest : public MountedFixture {};

// Each file's version must have been saved before the removal that its writer made next.
TEST_F(RequestLoopTest, NothingOvertakesAClose) {
  constexpr int kWriters = 4;
  constexpr int kFiles = 2000;
  std::vector<std::jthread> threads(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    threads[writer] = std::jthread([this, writer] {
      for (int file = writer; file < kFiles; file += kWriters) {
        const std::string path = InMount(std::to_string(file));
        // A name that the kernel knows, so that no lookup comes between the close and its removal.
        fs::create_directories(path + ".next/removed");
        WriteWholeFile(path, "text");
        EXPECT_EQ(rmdir((path + ".next/removed").c_str()), 0);
      }
    });
  }
  threads.clear();
  Unmount();

  const auto vault =
      Vault::Open(UnlockedVault::Unlock(vault_, Password::Parse(kPassword).value()).value())
          .value();
  int overtaken = 0;
  for (int file = 0; file < kFiles; ++file) {
    const Attributes closed = vault->Lookup(kRootNode, std::to_string(file)).value().value();
    const Attributes next =
        vault->Lookup(kRootNode, std::to_string(file) + ".next").value().value();
    const RecordId removal = vault->engine().ledger().Read(
        [&](Tree& tree) { return IdOf(tree.FindNode(next.node).value()->children().changed()); });
    if (closed.version.value().time > removal.time) ++overtaken;
  }
  EXPECT_EQ(overtaken, 0);
}

// Each waits for a marker that only another thread can receive.
TEST_F(RequestLoopTest, ManyLookupsInThePastLeaveTheMountAThread) {
  const Descriptor held(open(InMount("held").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  std::vector<std::jthread> threads(40);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([this, i] {
      for (int round = 0; round < 20; ++round)
        EXPECT_TRUE(fs::exists(InMount(".cipherfs/at/" + std::to_string(i + 1) + "s")));
    });
  }
}

class WalkTest : public VaultFixture {
 protected:
  static constexpr int kFiles = 60;

  void SetUp() override {
    VaultFixture::SetUp();
    fs::create_directory(Scratch("tree"));
    for (int file = 0; file < kFiles; ++file) MakeFile(Key(file), Content(file));
    ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "tree", "tree"})));
    Mount();
    ASSERT_EQ(std::distance(fs::directory_iterator(InMount("tree")), {}), kFiles);
  }
  static std::string Key(int file) { return "tree/" + std::to_string(100 + file); }
  static std::string Content(int file) { return SeededRandom(file).Bytes(3000 + (file * 500)); }

  void Read(int first, int end) {
    for (int file = first; file < end; ++file)
      EXPECT_TRUE(SameBytes(ReadWholeFile(InMount(Key(file))), Content(file))) << file;
  }
};

TEST_F(WalkTest, FilesAheadOfAReaderCanStillBeChangedInEveryWay) {
  Read(0, 20);
  WriteWholeFile(InMount(Key(21)), "shorter");
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, Key(22)}, "from outside")));
  fs::resize_file(InMount(Key(23)), 5);
  fs::remove(InMount(Key(24)));
  WriteWholeFile(InMount("new"), "takes a free inode");

  EXPECT_EQ(ReadWholeFile(InMount(Key(21))), "shorter");
  EXPECT_EQ(ReadWholeFile(InMount(Key(22))), "from outside");
  EXPECT_EQ(ReadWholeFile(InMount(Key(23))), Content(23).substr(0, 5));
  EXPECT_EQ(ReadWholeFile(InMount("new")), "takes a free inode");
  Read(25, kFiles);
}

TEST_F(WalkTest, PrefetchingLeavesUnsentWritesAlone) {
  const Descriptor held(open(InMount(Key(30)).c_str(), O_WRONLY | O_CLOEXEC));
  ASSERT_TRUE(WriteAll(held.get(), "held", "the file").ok());
  Read(0, 30);
  Read(31, kFiles);
  EXPECT_TRUE(SameBytes(ReadWholeFile(InMount(Key(30))), "held" + Content(30).substr(4)));
}

}  // namespace

}  // namespace cipherfs
