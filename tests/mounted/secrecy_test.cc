#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>

#include "storage/crypto/sha256.h"
#include "tests/mounted/vault_fixture.h"
#include "tests/support/fakes.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

// Each secret starts with this, which ciphertext is too short to hold by chance.
constexpr std::string_view kMarker = "Zq7-telltale";

class SecrecyTest : public MountedFixture {
 protected:
  void SetUp() override {
    MountedFixture::SetUp();
    const std::string marker(kMarker);
    // Random, so that compression alone could not hide the markers in it.
    std::string large = SeededRandom(4).Bytes(21 * kMiB);
    for (size_t at = 0; at < large.size(); at += 4 * kKiB) large.replace(at, marker.size(), marker);

    const std::string directory = InMount(marker + " directory");
    fs::create_directory(directory);
    WriteWholeFile(directory + "/" + marker + " large", large);
    WriteWholeFile(directory + "/" + marker + " small", marker + " content");
    fs::create_symlink(marker + " target", InMount(marker + " link"));
    WriteWholeFile(InMount(marker + " deleted"), marker + " deleted content");
    fs::remove(InMount(marker + " deleted"));
    // A put also makes all of the above durable.
    ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, marker + " key"}, marker + " put content")));
  }

  void ExpectNothingReadable() const {
    size_t searched = 0;
    for (const auto& entry : fs::recursive_directory_iterator(vault_)) {
      EXPECT_THAT(entry.path().string(), testing::Not(testing::HasSubstr(std::string(kMarker))));
      if (entry.is_directory()) continue;
      // Anything else would make cp -a, tar or grep -r complain.
      ASSERT_TRUE(fs::is_regular_file(entry.symlink_status())) << entry.path();
      const std::string bytes = ReadWholeFile(entry.path());
      for (const std::string_view secret : {kMarker, kPassword, std::string_view(recovery_key_)}) {
        EXPECT_EQ(bytes.find(secret), std::string::npos) << secret << " is in " << entry.path();
      }
      searched += bytes.size();
    }
    EXPECT_GT(searched, 21 * kMiB);
  }
};

TEST_F(SecrecyTest, NoNameOrContentIsInTheVaultsDirectory) {
  // Stopped, so that no file comes or goes during the search.
  daemon().Signal(SIGSTOP);
  siginfo_t stopped{};
  ASSERT_EQ(waitid(P_PID, daemon().pid(), &stopped, WSTOPPED), 0);
  ExpectNothingReadable();
  const Outcome archive = Shell("tar -cf vault.tar vault; cp -a vault copy");
  EXPECT_TRUE(Succeeded(archive));
  EXPECT_EQ(archive.err, "");
  daemon().Signal(SIGCONT);

  Unmount();
  ExpectNothingReadable();
  EXPECT_THAT(daemon().Finish().err, testing::Not(testing::HasSubstr(std::string(kMarker))));
}

TEST_F(SecrecyTest, NoNameIsInTheLogWhenAStoreFails) {
  ASSERT_TRUE(Succeeded(Cipherfs({"store", "add", vault_, "store"})));
  fs::rename(Scratch("store"), Scratch("unplugged"));
  WriteWholeFile(InMount(std::string(kMarker) + "-unsent"), kMarker);
  ASSERT_TRUE(daemon().WaitForError("cannot use the store"));
  Unmount();
  EXPECT_THAT(daemon().Finish().err, testing::Not(testing::HasSubstr(std::string(kMarker))));
}

TEST_F(SecrecyTest, EveryLeafIsNamedByItsSha256) {
  Unmount();
  size_t leaf_bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(vault_)) {
    const std::string shard = entry.path().parent_path().filename();
    if (shard.size() != 2 || !FromHex(shard)) continue;
    const std::string name = shard + entry.path().filename().string();
    EXPECT_EQ(Sha256::Of(ReadWholeFile(entry.path())).Hex(), name.substr(0, 64));
    leaf_bytes += entry.file_size();
  }
  EXPECT_GT(leaf_bytes, 21 * kMiB);
}

}  // namespace
}  // namespace cipherfs
