#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/files.h"
#include "tests/support/minio_server.h"
#include "tools/scale/findings.h"

namespace cipherfs::scale {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using ScaleArguments = std::vector<std::string>;

class TrialsTest : public testing::Test {
 protected:
  // A mount's daemon is killed, and so unmounted, well within the time limit.
  Outcome Run(const std::string& trial, const ScaleArguments& options,
              ScaleArguments command = {}) const {
    command.insert(command.end(),
                   {CIPHERFS_SCALE, trial, directory_, "--budget", "mount_load=120"});
    // Neither time nor memory is tested here, least of all under a sanitizer. A later budget wins.
    for (const std::string limit : {"rss", "heap", "rss_of_ten", "swap", "cold_start", "cold_page",
                                    "warm_page", "page_in_a_walk"})
      command.insert(command.end(), {"--budget", limit + "=1e12"});
    command.append_range(options);
    command.insert(command.end(), {"--cold-runs", "1", "--warm-runs", "0"});
    return Process(command).Finish(std::chrono::seconds(600));
  }
  Outcome RunFiles(const std::string& stages, ScaleArguments options = {}) const {
    options.insert(options.end(),
                   {"--files", "1100", "--content-divisor", "20000", "--stages", stages});
    return Run("files", options);
  }

  Json Evidence() const { return Json::parse(ReadWholeFile(directory_ + "/evidence.json")); }
  Json Stage(const std::string& name) const {
    for (const Json evidence = Evidence(); const Json& stage : evidence.at("stages")) {
      if (stage.at("stage") == name) return stage;
    }
    throw std::runtime_error("no stage " + name);
  }

  void ExpectFailure(const Outcome& outcome, const std::string& reason) const {
    EXPECT_EQ(outcome.code, 1) << reason;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_EQ(Evidence().at("verdict"), "failed");
    EXPECT_TRUE(fs::exists(directory_ + "/data/source"));
  }

  const ScratchDirectory scratch_;
  const std::string directory_ = scratch_ / "trial";
};

TEST_F(TrialsTest, ManyFilesPassAtAReducedSizeOnly) {
  const Outcome outcome = RunFiles("start,pages,index,content,ten");
  ASSERT_EQ(outcome.code, 0) << outcome;
  const Json evidence = Evidence();
  EXPECT_EQ(evidence.at("verdict"), "passed");
  EXPECT_EQ(evidence.at("verdict_at_full_size"), "not run");
  const Json& fixture = evidence.at("fixture");
  EXPECT_EQ(fixture.at("versions"), 1100 + 769 + 1098);
  EXPECT_EQ(fixture.at("members").size(), 10);
  EXPECT_GE(fixture.at("compressed_plaintext_bytes"), fixture.at("source_plaintext_bytes"));
  EXPECT_EQ(Stage("pages").at("devices").size(), 11);
  EXPECT_GT(Stage("first index").at("devices").at(0).at("result").at("missing_units"), 0);
  EXPECT_EQ(Stage("Full content").at("target").at("cas_bytes"),
            fixture.at("source").at("cas_bytes"));
  EXPECT_EQ(Stage("ten devices").at("devices").size(), 20);  // Each syncs, and is then checked.
  EXPECT_EQ(NamesIn(directory_),
            std::set<std::string>({".cipherfs-scale", "evidence.json", "memory-samples.csv"}));
}

TEST_F(TrialsTest, WhateverDiffersFromTheManifestFails) {
  ASSERT_EQ(RunFiles("start", {"--keep"}).code, 0);
  const std::string manifest = directory_ + "/data/manifest.tsv";
  const ScaleArguments lines = absl::StrSplit(ReadWholeFile(manifest), '\n');
  struct Change {
    size_t line;
    size_t field;
    std::string value;
    std::string reason;
  };
  for (const Change& change : std::vector<Change>{
           {2000, 7, std::string(64, '0'), "wrong digest of d/000/f000133.bin"},
           {5, 5, "49", "wrong size of d/000/f000001.bin"},
           {2000, 6, "7", "wrong mtime of d/000/f000133.bin"},
           {2000, 4, std::string(32, '0'), "wrong file or version id of d/000/f000133.bin"},
           {2000, 8, "old", "wrong head of d/000/f000133.bin"}}) {
    ScaleArguments changed = lines;
    ScaleArguments fields = absl::StrSplit(lines.at(change.line), '\t');
    fields.at(change.field) = change.value;
    changed[change.line] = absl::StrJoin(fields, "\t");
    WriteWholeFile(manifest, absl::StrJoin(changed, "\n"));
    ExpectFailure(RunFiles("content"), change.reason);
  }
  WriteWholeFile(manifest, absl::StrJoin(lines, "\n"));

  const std::string summary = directory_ + "/data/manifest.json";
  const Json right = Json::parse(ReadWholeFile(summary));
  for (const auto& [field, reason] : {std::pair("versions", "wrong count of versions"),
                                      {"frontier", "wrong frontier"},
                                      {"members", "wrong members"}}) {
    Json wrong = right;
    wrong[field] = 1;
    WriteWholeFile(summary, wrong.dump());
    ExpectFailure(RunFiles("index"), reason);
  }
  WriteWholeFile(summary, right.dump());

  ExpectFailure(RunFiles("start", {"--budget", "cold_start=0.001"}), "cold start: cold_start is");
  EXPECT_EQ(Stage("cold start").at("judged").at("cold_start").at("verdict"), "failed");
  ExpectFailure(RunFiles("start", {"--budget", "rss=1000000"}), "cold start: rss is");
  // A sanitizer has a malloc of its own, which is not counted.
  const bool counts_heap = Evidence().at("build").get<std::string>().ends_with("sanitizers: none");
  ExpectFailure(RunFiles("start", {"--budget", counts_heap ? "heap=1000000" : "heap=-1"}),
                "cold start: heap is");
  EXPECT_THAT(Run("large", {}).err, HasSubstr("a fixture was kept there"));
  EXPECT_EQ(RunFiles("content").code, 0);
}

TEST_F(TrialsTest, RefusesADiskThatIsTooSmallAndADirectoryInUse) {
  const Outcome huge = Run("large", {"--size", "900TB"});
  EXPECT_EQ(huge.code, 2);
  EXPECT_THAT(huge.err, HasSubstr("this run needs"));
  EXPECT_EQ(Evidence().at("verdict"), "not run");

  fs::remove_all(directory_);
  fs::create_directories(directory_ + "/data");
  EXPECT_THAT(Run("mount", {}).err, HasSubstr("holds other files"));
  EXPECT_EQ(NamesIn(directory_), std::set<std::string>({"data"}));
}

TEST_F(TrialsTest, ALargeFileGoesThroughADirectory) {
  const Outcome outcome = Run("large", {"--size", "200MB"});
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(Stage("3. index").at("other_processes").at(0).at("result").at("missing_units"), 14);
  EXPECT_EQ(Stage("4. content, killed and resumed").at("devices").at(0).at("exit_code"), 137);
  EXPECT_THAT(ReadWholeFile(directory_ + "/transfers-1/publish.tsv"), HasSubstr("put\tpacks/"));
}

TEST_F(TrialsTest, ALargeFileGoesThroughAServerThatIgnoresRanges) {
  SKIP_WITHOUT_MINIO();
  const Outcome outcome =
      Run("large", {"--size", "200MB"}, {CIPHERFS_WITH_MINIO, "--ignore-ranges"});
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_GT(Stage("2. publish").at("store_ciphertext_bytes"), 200'000'000);
  EXPECT_EQ(Stage("2. publish").at("caches"), "cold");
}

TEST_F(TrialsTest, TheMountTakesEveryLoadAndIsGoneAfterwards) {
  const Outcome outcome = Run("mount", {"--files", "2000"});
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(outcome.err, "");  // The daemons' warnings.
  EXPECT_GT(Stage("find 2000 files").at("judged").at("growth_per_file").at("value"), 0);
  EXPECT_THAT(ReadWholeFile("/proc/self/mounts"), testing::Not(HasSubstr(directory_)));
}

TEST_F(TrialsTest, AMountThatOverrunsIsStoppedAndUnmounted) {
  const Outcome outcome = Run("mount", {"--files", "100000", "--budget", "mount_load=0.6"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("it was stopped after 0.6 s"));
  EXPECT_THAT(ReadWholeFile("/proc/self/mounts"), testing::Not(HasSubstr(directory_)));
}

}  // namespace

}  // namespace cipherfs::scale
