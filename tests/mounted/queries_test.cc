#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;

class QueriesTest : public EitherStateFixture {
 protected:
  void Put(const Words& keys) {
    for (const std::string& key : keys) ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, key}, key)));
  }
  // Runs `change` with the vault mounted.
  void ThroughMount(const std::function<void()>& change) {
    if (!GetParam()) Mount();
    change();
    if (!GetParam()) Unmount();
  }
  Json Query(const std::string& command, Words arguments = {}) {
    arguments.insert(arguments.begin(), {command, vault_, "--json"});
    const Outcome outcome = Cipherfs(arguments);
    EXPECT_TRUE(Succeeded(outcome));
    return Json::parse(outcome.out);
  }
  static Words KeysOf(const Json& page) {
    Words keys;
    for (const Json& entry : page.at("entries")) keys.push_back(entry.at("key"));
    return keys;
  }
};

INSTANTIATE_TEST_SUITE_P(, QueriesTest, testing::Bool(), EitherStateFixture::Name);

TEST_P(QueriesTest, ListsADirectoryAFileOrAPrefix) {
  EXPECT_EQ(Query("ls"), Json::parse(R"({"entries": [], "next": null})"));
  Put({"b", "a/y/z", "a/x", "a.txt"});
  EXPECT_EQ(KeysOf(Query("ls")), (Words{"a", "a.txt", "b"}));
  EXPECT_EQ(KeysOf(Query("ls", {"a"})), (Words{"a/x", "a/y"}));
  EXPECT_EQ(KeysOf(Query("ls", {"a/"})), (Words{"a/x", "a/y"}));
  EXPECT_EQ(KeysOf(Query("ls", {"a/x"})), Words{"a/x"});
  EXPECT_EQ(KeysOf(Query("ls", {"--prefix", "a"})), (Words{"a", "a/x", "a/y", "a/y/z", "a.txt"}));
  EXPECT_EQ(KeysOf(Query("ls", {"--prefix", ""})).size(), 6U);
  EXPECT_EQ(KeysOf(Query("ls", {"--prefix", "c"})), Words());

  const Outcome absent = Cipherfs({"ls", vault_, "c", "--json"});
  EXPECT_TRUE(Exited(absent, 4));
  EXPECT_EQ(absent.out, "");
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--after", "not a token"}), 2));
}

TEST_P(QueriesTest, DescribesEntries) {
  ThroughMount([&] {
    std::filesystem::create_directory(InMount("directory"));
    WriteWholeFile(InMount("file"), std::string(1536, 'x'));
    const timespec time{.tv_sec = 1'800'000'000, .tv_nsec = 123'456'789};
    ASSERT_EQ(utimensat(AT_FDCWD, InMount("file").c_str(), std::array{time, time}.data(), 0), 0);
    std::filesystem::create_symlink("file", InMount("link"));
  });
  const Json entries = Query("ls").at("entries");
  ASSERT_EQ(entries.size(), 3U);
  EXPECT_EQ(entries[0].at("type"), "directory");
  EXPECT_FALSE(entries[0].contains("file_id"));
  EXPECT_EQ(entries[1].at("type"), "file");
  EXPECT_EQ(entries[1].at("size"), 1536);
  EXPECT_EQ(entries[1].at("mtime_ms"), 1'800'000'000'123);
  EXPECT_EQ(entries[2].at("type"), "symlink");
  EXPECT_EQ(Start({"ls", vault_, "file"}, {.environment = {{"TZ", "UTC"}}})->Finish().out,
            "   1.5 KiB  2027-01-15 08:00  file\n");
}

TEST_P(QueriesTest, AnOldVersionStaysReadable) {
  Put({"file"});
  const Json first = Query("ls").at("entries").at(0);
  ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, "file"}, "newer")));
  const Json second = Query("ls").at("entries").at(0);
  EXPECT_EQ(first.at("file_id"), second.at("file_id"));
  EXPECT_EQ(Cipherfs({"get", vault_, "file", "--version", first.at("version_id")}).out, "file");
  EXPECT_EQ(Cipherfs({"get", vault_, "file", "--version", second.at("version_id")}).out, "newer");
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "file", "--version", std::string(32, '1')}), 4));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "file", "--version", ""}), 2));
}

TEST_P(QueriesTest, PagesWithALimitAndStreamsWithout) {
  Words keys;
  ThroughMount([&] {
    for (int i = 10'000; i < 12'100; ++i) {
      WriteWholeFile(InMount(keys.emplace_back(std::to_string(i))), "");
    }
  });
  const Json everything = Query("ls");
  EXPECT_EQ(KeysOf(everything), keys);
  EXPECT_EQ(everything.at("next"), nullptr);
  EXPECT_EQ(std::ranges::count(Cipherfs({"ls", vault_}).out, '\n'), 2100);

  const Json first = Query("ls", {"--limit", "1024"});
  EXPECT_EQ(KeysOf(first), Words(keys.begin(), keys.begin() + 1024));
  const std::string token = first.at("next");
  EXPECT_TRUE(Exited(Cipherfs({"ls", vault_, "--limit", "1024"}), 0, "--after " + token));
  if (GetParam()) Remount();
  EXPECT_EQ(KeysOf(Query("ls", {"--limit", "1", "--after", token})), Words{keys[1024]});
  EXPECT_EQ(KeysOf(Query("ls", {"--after", token})), Words(keys.begin() + 1024, keys.end()));
}

TEST_P(QueriesTest, NamesStayText) {
  Put({"a\x1b[2J\n\"b\"", "caf\xc3\xa9", "caf\xe9"});
  const std::string text = Cipherfs({"ls", vault_}).out;
  EXPECT_THAT(text, HasSubstr(R"(a\x1b[2J\x0a"b")"));
  EXPECT_THAT(text, HasSubstr("caf\xc3\xa9\n"));
  EXPECT_THAT(text, HasSubstr(R"(caf\xe9)"));
  EXPECT_TRUE(Exited(Cipherfs({"get", vault_, "no\x1b[2J"}), 4, R"(no\x1b[2J)"));

  const Json page = Query("ls");
  EXPECT_EQ(KeysOf(page), (Words{"a\x1b[2J\n\"b\"", "caf\xc3\xa9", "caf\xef\xbf\xbd"}));
  EXPECT_EQ(page.at("entries").at(2).at("key_base64"), "Y2Fm6Q==");
}

TEST_P(QueriesTest, StatusTellsWhetherThisIsTheOnlyCopy) {
  const Json empty = Query("status");
  EXPECT_EQ(empty.at("safe_to_remove"), true);
  EXPECT_EQ(empty.at("unpublished_bytes"), 0);
  EXPECT_EQ(empty.at("mounted_at"), GetParam() ? Json(mount_point_) : Json());

  Put({"directory/file"});
  EXPECT_EQ(Query("status").at("safe_to_remove"), false);
  EXPECT_GT(Query("status").at("unpublished_bytes"), 0);
  if (GetParam()) Remount();
  const Json status = Query("status");
  EXPECT_EQ(status.at("files"), 1);
  EXPECT_EQ(status.at("directories"), 1);
  EXPECT_EQ(status.at("live_bytes"), 14);
  EXPECT_EQ(status.at("unpublished_bytes"), status.at("stored_bytes"));
  EXPECT_EQ(status.at("missing_units"), 0);
  EXPECT_EQ(status.at("cache_bytes"), 0);
  EXPECT_EQ(status.at("conflicts"), 0);
  EXPECT_EQ(status.at("damage"), Json::array());
  EXPECT_EQ(status.at("frontier").size(), 1U);
  EXPECT_THAT(Cipherfs({"status", vault_}).out, HasSubstr("only copy"));
}

}  // namespace
}  // namespace cipherfs
