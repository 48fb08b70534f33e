#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <regex>

#include "tests/mounted/devices_fixture.h"
#include "tests/support/minio_server.h"

namespace cipherfs {
namespace {

// Runs the commands that the docs print. Each device has a home directory in the scratch directory.
class ManualTest : public DevicesFixture {
 protected:
  static Words Blocks(const std::string& page, const std::string& language) {
    const Words parts = absl::StrSplit(ReadWholeFile(CIPHERFS_SOURCE "/" + page), "```");
    Words blocks;
    for (size_t at = 1; at < parts.size(); at += 2) {
      if (parts[at].starts_with(language + "\n"))
        blocks.push_back(parts[at].substr(language.size() + 1));
    }
    return blocks;
  }

  // A line that ends in "# on the DEVICE" runs there. MinIO stands in for AWS.
  std::string On(const std::string& device, const std::string& commands) {
    std::string script = R"(
      top=$PWD
      on() { export HOME=$top/$1; mkdir -p "$HOME"; }
      cipherfs() { [[ $2 != approve ]] || set -- "$@" --yes; "$CIPHERFS" "$@"; }
      on )" + device + "\n";
    for (const auto& [name, value] : environment_)
      absl::StrAppend(&script, "export ", name, "='", value, "'\n");
    const std::string store = "'" + bucket_.ToText() + "'";
    script += absl::StrReplaceAll(
        std::regex_replace(commands, std::regex("(.*)# on the (\\w+)"), "on $2; $1"),
        {{"s3://my-bucket/vault --region eu-west-1", store},
         {"'s3://my-bucket/vault?region=eu-west-1'", store}});
    const Outcome outcome = Shell(script);
    for (const char* place : {"laptop", "desktop"}) {
      vault_ = Scratch(place) + "/vault";
      mount_point_ = Scratch(place) + "/" + mount_name_;
      if (IsMounted()) AdoptDaemon();
    }
    if (outcome.code != 0) throw std::runtime_error(commands + "failed: " + outcome.err);
    return outcome.out;
  }

  std::string mount_name_ = "Private";
  StoreUrl bucket_;
};

TEST_F(ManualTest, TheReadmesTranscriptIsTrue) {
  std::string commands;
  std::string expected;
  const std::string transcript = Blocks("README.md", "console").at(0);
  for (const absl::string_view line : absl::StrSplit(transcript, '\n', absl::SkipEmpty())) {
    const bool is_command = line[0] == '$';
    absl::StrAppend(is_command ? &commands : &expected, line.substr(is_command ? 2 : 0), "\n");
  }
  mount_name_ = "Vault";
  On("laptop", "cipherfs init ~/vault; mkdir ~/Vault; cipherfs mount ~/vault ~/Vault");
  const std::regex id_and_time("[0-9a-f]{32}  [-0-9]+ [:0-9]+");
  EXPECT_EQ(std::regex_replace(On("laptop", commands), id_and_time, ""),
            std::regex_replace(expected, id_and_time, ""));
  EXPECT_EQ(StatusOf("laptop/vault").at("safe_to_remove"), true);
}

// All but its building, which would reconfigure the build that runs this test.
TEST_F(ManualTest, QuickstartMakesAndMountsAVaultAndIsSafeToRunAgain) {
  On("laptop", "cp -r '" CIPHERFS_SOURCE
               "/tools' ."
               R"(
    echo 'install_packages() { :; }; configure() { :; }; compile() { :; }' >tools/scripts/common.sh
    mkdir -p build/tools old
    ln -s "$CIPHERFS" build/tools/cipherfs
    echo text >old/file
    ln old/file old/link)");
  vault_ = Scratch("laptop/.local/share/cipherfs/vault");
  mount_point_ = Scratch("laptop/Vault");
  const std::string quickstart = "unset XDG_DATA_HOME; HOME=$PWD/laptop tools/quickstart";
  ASSERT_TRUE(Exited(Shell(quickstart), 0, "recovery key"));
  AdoptDaemon();
  EXPECT_TRUE(Succeeded(Shell(R"(rsync -aHAX old/ "$MOUNT"/)")));
  const Outcome again = Shell(quickstart);
  EXPECT_TRUE(Succeeded(again));
  EXPECT_EQ(again.err, "");
  EXPECT_EQ(std::filesystem::hard_link_count(InMount("link")), 2);
  Unmount();
  EXPECT_EQ(Do({"get", vault_, "file"}), "text\n");
}

TEST_F(ManualTest, TheWalkThroughWorksFromStartToEnd) {
  SKIP_WITHOUT_MINIO();
  environment_ = MinioServer::Shared().environment();
  bucket_ = MinioServer::Shared().NewBucket();
  const Words steps = Blocks("docs/walk-through.md", "sh");
  ASSERT_EQ(steps.size(), 6);
  On("laptop", "mkdir ~/Documents; echo letter >~/Documents/letter");
  MakeFile("key.txt", On("laptop", steps[0]));
  On("laptop", steps[1]);
  On("laptop", steps[2]);
  EXPECT_EQ(On("desktop", "cipherfs sync ~/Private >&2; cat ~/Private/Documents/letter"),
            "letter\n");

  On("desktop", "cipherfs unmount ~/Private");
  On("laptop", "echo early | cipherfs put ~/Private notes.txt; cipherfs sync ~/Private");
  On("desktop", "echo late | cipherfs put ~/vault notes.txt; cipherfs sync ~/vault");
  On("laptop", "cipherfs sync ~/Private");
  // diff exits with 1 for files that differ.
  EXPECT_THAT(On("laptop", "diff() { ! command diff \"$@\"; }\n" + steps[3]),
              testing::HasSubstr("< late\n---\n> early"));
  On("laptop", "cipherfs unmount ~/Private --sync");

  On("new", steps[4] + steps[5]);
  EXPECT_THAT(Keys("new/vault"),
              testing::ElementsAre("Documents", "Documents/letter", "notes.txt"));
  EXPECT_EQ(StatusOf("new/vault").at("devices"), 1);
}

}  // namespace

}  // namespace cipherfs
