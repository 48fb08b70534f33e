#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

class TransferTest : public EitherStateFixture {
 protected:
  void Put(const std::string& key, std::string_view bytes) {
    ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, key}, bytes)));
  }
  std::string Get(const std::string& key) {
    const Outcome outcome = Cipherfs({"get", vault_, key});
    EXPECT_TRUE(Succeeded(outcome));
    return outcome.out;
  }
  // Returns once the program has read most of it, since a pipe holds far less.
  std::unique_ptr<Process> StartUnfinishedPut(const std::string& key) {
    auto put = Start({"put", vault_, key});
    EXPECT_TRUE(put->Feed(random_.Bytes(20 * kMiB)));
    return put;
  }

  SeededRandom random_{1};
};

INSTANTIATE_TEST_SUITE_P(, TransferTest, testing::Bool(), EitherStateFixture::Name);

TEST_P(TransferTest, RoundTripsThroughStreamsAndFiles) {
  for (const size_t size : {size_t{0}, size_t{1}, 16 * kKiB, (3 * kMiB) + 1}) {
    const std::string bytes = random_.Bytes(size);
    Put("by/stream", bytes);
    EXPECT_TRUE(SameBytes(Get("by/stream"), bytes));

    const Outcome put = Cipherfs({"put", vault_, "by/file", MakeFile("in", bytes)});
    EXPECT_TRUE(Succeeded(put));
    EXPECT_EQ(put.out + put.err, "");
    const Outcome get = Cipherfs({"get", vault_, "by/file", "out"});
    EXPECT_TRUE(Succeeded(get));
    EXPECT_EQ(get.out + get.err, "");
    EXPECT_TRUE(SameBytes(ReadWholeFile(Scratch("out")), bytes));
  }
}

TEST_P(TransferTest, TakesAnyKeyAsItIs) {
  for (const std::string key : {"ls", "++", "[a,b]", "a b\n\x1b", "\xff\xfe", "x=y", "$(id)"}) {
    Put(key, key);
    EXPECT_EQ(Get(key), key);
  }
  EXPECT_TRUE(Succeeded(Cipherfs({"put", vault_, "--", "--help"}, "dashes")));
  EXPECT_EQ(Cipherfs({"get", "--", vault_, "--help"}).out, "dashes");
}

TEST_P(TransferTest, ReadsRangesAcrossFramesAndUnits) {
  const std::string bytes = random_.Bytes((32 * kMiB) + 5000);
  Put("big", bytes);
  const auto range = [&](const std::string& text) {
    const Outcome outcome = Cipherfs({"get", vault_, "big", "--range", text});
    EXPECT_TRUE(Succeeded(outcome)) << text;
    return outcome.out;
  };
  for (const size_t edge : {4 * kKiB, 16 * kKiB, 16 * kMiB, 32 * kMiB, bytes.size()}) {
    for (const auto& [offset, length] :
         {std::pair{edge - 1, size_t{1}}, {edge - 1, 2}, {edge, 1}, {edge - 4000, 40'000}}) {
      const std::string text = std::to_string(offset) + ":" + std::to_string(length);
      EXPECT_TRUE(SameBytes(range(text), bytes.substr(offset, length))) << text;
    }
  }
  EXPECT_TRUE(SameBytes(range("15MiB:17 m"), bytes.substr(15 * kMiB, 17 * kMiB)));
  EXPECT_TRUE(SameBytes(range("32M:"), bytes.substr(32 * kMiB)));
  EXPECT_TRUE(SameBytes(range(":1kb"), bytes.substr(0, 1000)));
  EXPECT_EQ(range("5:0"), "");
  EXPECT_EQ(range("1T:1"), "");
  EXPECT_EQ(range("15E:15E"), "");
}

TEST_P(TransferTest, AFailedGetLeavesTheDestinationAsItWas) {
  Put("directory/file", "content");
  MakeFile("old", "old");
  const std::set<std::string> names = NamesIn(scratch_.path());
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "absent", "new"}), 4, "absent"));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "directory/file/below", "old"}), 4));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "directory", "old"}), 1, "directory"));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "directory/file", "no/new"}), 1, "no/new"));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "directory/file", "."}), 1, "directory"));
  EXPECT_EQ(NamesIn(scratch_.path()), names);
  EXPECT_EQ(ReadWholeFile(Scratch("old")), "old");
}

TEST_P(TransferTest, AGetThatRunsOutOfRoomLeavesNoPart) {
  Put("big", random_.Bytes(4 * kMiB));
  fs::create_directory(Scratch("out"));
  EXPECT_TRUE(
      Exited(Shell(R"(ulimit -f 2048; "$CIPHERFS" get "$VAULT" big out/big)"), 1, "out/big"));
  EXPECT_TRUE(fs::is_empty(Scratch("out")));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "big", "/dev/full"}), 1, "No space"));
}

TEST_P(TransferTest, GetWritesNothingIntoTheVaultsDirectory) {
  Put("file", "content");
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "file", vault_ + "/plain"}), 1, "ciphertext"));
  EXPECT_FALSE(fs::exists(vault_ + "/plain"));
}

TEST_P(TransferTest, AClosedPipeEndsGetQuietly) {
  Put("big", std::string(8 * kMiB, 'x'));
  const Outcome outcome = Shell(R"("$CIPHERFS" get "$VAULT" big | head -c 3)");
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.out + outcome.err, "xxx");
  EXPECT_TRUE(Exited(Shell(R"("$CIPHERFS" get "$VAULT" big >&-)"), 1, "standard output"));
  EXPECT_EQ(Get("big").size(), 8 * kMiB);
}

TEST_P(TransferTest, RefusesWhatCannotBePut) {
  Put("file", "content");
  for (const std::string key : {"directory/", "/absolute", "a/../b"}) {
    EXPECT_TRUE(Exited(Cipherfs({"put", vault_, key}, "x"), 2)) << key;
  }
  EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "file/below"}, "x"), 1, "not a directory"));
  EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "file", "absent"}), 1, "absent"));
  EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "file", "."}), 2, "overlaps the vault"));
  EXPECT_TRUE(Exited(Shell(R"("$CIPHERFS" put "$VAULT" file <&-)"), 1, "standard input"));
  EXPECT_TRUE(Exited(Cipherfs({"put", vault_, "file", "--password-file", "-"}, "x\ny"), 2, "both"));
  EXPECT_EQ(Get("file"), "content");
}

TEST_P(TransferTest, AnInterruptedPutCommitsNothing) {
  Put("file", "old");
  for (const int signal : {SIGINT, SIGTERM}) {
    const auto put = StartUnfinishedPut("file");
    put->Signal(signal);
    // Its input ends too, as when Ctrl-C reaches a whole pipeline.
    EXPECT_TRUE(Exited(put->Finish(), 130, "interrupted"));
    EXPECT_TRUE(SameBytes(Get("file"), "old"));
  }
}

TEST_P(TransferTest, AKilledPutCommitsNothing) {
  const auto put = StartUnfinishedPut("directory/file");
  put->Signal(SIGKILL);
  put->Finish();
  if (GetParam()) Remount();  // Whatever the daemon would do about it has then been done.
  const Outcome listing = Cipherfs({"ls", vault_});
  EXPECT_TRUE(Succeeded(listing));
  EXPECT_EQ(listing.out, "");
}

TEST_P(TransferTest, ShowsProgressOnATerminal) {
  const auto put = Start({"put", vault_, "file"}, {.terminal = true});
  // Feeds it for as long as it takes to count as long work.
  std::atomic<bool> shown = false;
  std::thread feeder([&] { Eventually([&] { return shown || !put->Feed("0123456789"); }); });
  EXPECT_TRUE(put->WaitForError("B/s"));
  shown = true;
  feeder.join();
  const Outcome outcome = put->Finish();
  EXPECT_TRUE(Succeeded(outcome));
  EXPECT_TRUE(outcome.err.ends_with("\r\x1b[K"));
}

class TransferBesideMountTest : public MountedFixture {
 protected:
  SeededRandom random_{2};
};

TEST_F(TransferBesideMountTest, NeedsNoPasswordByEitherName) {
  EXPECT_TRUE(Succeeded(WithoutPassword({"put", vault_, "a", MakeFile("in", "content")})));
  fs::create_directory_symlink(mount_point_, Scratch("link"));
  for (const std::string& name : Words{vault_, "vault/", mount_point_, "mount/", "link"}) {
    EXPECT_EQ(WithoutPassword({"get", name, "a"}).out, "content") << name;
  }
}

TEST_F(TransferBesideMountTest, APutShowsAtOnceThroughTheKernelsCaches) {
  WriteWholeFile(InMount("cached"), "the old content");
  ASSERT_EQ(ReadWholeFile(InMount("cached")), "the old content");
  ASSERT_FALSE(fs::exists(InMount("absent")));
  ASSERT_FALSE(fs::exists(InMount("new")));
  ASSERT_EQ(NamesIn(mount_point_), std::set<std::string>{"cached"});

  for (const std::string content : {"THE NEW CONTENT", "short", "longer than any before it"}) {
    ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "cached"}, content)));
    EXPECT_EQ(fs::file_size(InMount("cached")), content.size());
    EXPECT_EQ(ReadWholeFile(InMount("cached")), content);
  }
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "absent"}, "here")));
  EXPECT_EQ(ReadWholeFile(InMount("absent")), "here");
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "new/deep/file"}, "deep")));
  EXPECT_EQ(ReadWholeFile(InMount("new/deep/file")), "deep");
  EXPECT_EQ(NamesIn(mount_point_), (std::set<std::string>{"absent", "cached", "new"}));
}

TEST_F(TransferBesideMountTest, PutFollowsTheClientsUmask) {
  ASSERT_TRUE(Succeeded(Shell(R"(umask 027; echo x | "$CIPHERFS" put "$VAULT" a/b)")));
  EXPECT_EQ(fs::status(InMount("a")).permissions(), fs::perms{0750});
  EXPECT_EQ(fs::status(InMount("a/b")).permissions(), fs::perms{0640});
}

TEST_F(TransferBesideMountTest, CopiesFromAndIntoItsOwnMount) {
  const std::string bytes = random_.Bytes(70 * kMiB);
  WriteWholeFile(InMount("a"), bytes);
  EXPECT_TRUE(Succeeded(Cipherfs({"put", vault_, "b", InMount("a")})));
  EXPECT_TRUE(Succeeded(Cipherfs({"get", vault_, "b", InMount("c")})));
  EXPECT_TRUE(Succeeded(Cipherfs({"put", vault_, "c", InMount("c")})));
  EXPECT_TRUE(Succeeded(Cipherfs({"get", vault_, "c", InMount("c")})));
  EXPECT_TRUE(Succeeded(Shell(R"("$CIPHERFS" get "$VAULT" c | "$CIPHERFS" put "$VAULT" d)")));
  EXPECT_TRUE(SameBytes(ReadWholeFile(InMount("d")), bytes));

  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "absent", InMount("e")}), 4));
  EXPECT_EQ(NamesIn(mount_point_), (std::set<std::string>{"a", "b", "c", "d"}));
}

TEST_F(TransferBesideMountTest, ServesSeveralClientsAtOnce) {
  std::vector<std::unique_ptr<Process>> puts;
  std::vector<std::string> contents;
  for (int i = 0; i < 12; ++i) {
    puts.push_back(Start({"put", vault_, "shared/" + std::to_string(i)}));
    contents.push_back(random_.Bytes(2 * kMiB));
    ASSERT_TRUE(puts.back()->Feed(contents.back()));
  }
  for (int i = 11; i >= 0; --i) {
    EXPECT_TRUE(Succeeded(puts[i]->Finish()));
    EXPECT_TRUE(SameBytes(ReadWholeFile(InMount("shared/" + std::to_string(i))), contents[i]));
  }
}

TEST_F(TransferBesideMountTest, StalledClientsHoldUpNeitherTheMountNorUnmount) {
  WriteWholeFile(InMount("big"), random_.Bytes(8 * kMiB));
  const auto put = Start({"put", vault_, "big"});
  ASSERT_TRUE(put->Feed(random_.Bytes(4 * kMiB)));
  ASSERT_EQ(mkfifo(Scratch("fifo").c_str(), 0600), 0);
  const auto get = Start({"get", vault_, "big", "fifo"});
  std::ifstream fifo(Scratch("fifo"));
  ASSERT_NE(fifo.get(), EOF);

  WriteWholeFile(InMount("new"), "through the mount");
  fs::rename(InMount("new"), InMount("big"));
  EXPECT_EQ(Cipherfs({"get", vault_, "big"}).out, "through the mount");
  Unmount();

  EXPECT_TRUE(Exited(put->Finish(), 1, "unmounted"));
  get->Signal(SIGINT);
  EXPECT_TRUE(Exited(get->Finish(), 130));
  EXPECT_TRUE(SameBytes(Cipherfs({"get", vault_, "big"}).out, "through the mount"));
}

}  // namespace
}  // namespace cipherfs
