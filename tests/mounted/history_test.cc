// The commands that show, bring back and give up the past.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

using Json = nlohmann::json;
using testing::HasSubstr;

class HistoryCommandsTest : public EitherStateFixture {
 protected:
  void Put(const std::string& key, const std::string& text) {
    ASSERT_TRUE(Succeeded(Cipherfs({"put", vault_, key}, text)));
  }
  void Remove(const std::string& key) {
    if (!GetParam()) Mount();
    std::filesystem::remove_all(InMount(key));
    if (!GetParam()) Unmount();
  }
  std::string Get(const std::string& key) { return Cipherfs({"get", vault_, key}).out; }
  Json Query(Words arguments) {
    arguments.emplace_back("--json");
    const Outcome outcome = Cipherfs(arguments);
    EXPECT_TRUE(Succeeded(outcome));
    return Json::parse(outcome.out);
  }
};

INSTANTIATE_TEST_SUITE_P(, HistoryCommandsTest, testing::Bool(), EitherStateFixture::Name);

TEST_P(HistoryCommandsTest, ListsGetsAndRestoresVersions) {
  for (const char* text : {"1", "22", "333"}) Put("d/f", text);
  const Json page = Query({"history", vault_, "d/f", "--limit", "2"});
  const Json newest = page.at("entries").at(0);
  EXPECT_EQ(newest.at("key"), "d/f");
  EXPECT_EQ(newest.at("size"), 3);
  EXPECT_EQ(newest.at("is_head"), true);
  EXPECT_EQ(newest.at("parents"), Json::array({page.at("entries").at(1).at("version_id")}));
  const Json rest = Query({"history", vault_, "d/f", "--after", page.at("next")});
  EXPECT_EQ(rest.at("next"), nullptr);
  const std::string oldest = rest.at("entries").at(0).at("version_id");

  Remove("d");
  EXPECT_EQ(Cipherfs({"get", vault_, "d/f", "--version", oldest}).out, "1");
  EXPECT_EQ(Query({"ls", vault_, "--deleted"}).at("entries").at(1).at("key"), "d/f");
  EXPECT_EQ(Query({"restore", vault_, "d"}).at("restored"), 2);
  EXPECT_EQ(Get("d/f"), "333");
  EXPECT_TRUE(Succeeded(Cipherfs({"restore", vault_, "d/f", "--version", oldest})));
  EXPECT_EQ(Get("d/f"), "1");
  EXPECT_THAT(Cipherfs({"history", vault_, "d/f"}).out, HasSubstr("1 B  current\n"));

  EXPECT_TRUE(Exited(Cipherfs({"history", vault_, "never"}), 4));
  EXPECT_TRUE(Exited(Cipherfs({"restore", vault_, "d", "--at", "2h"}), 4, "at that time"));
  EXPECT_TRUE(Exited(Cipherfs({"restore", vault_, "d", "--at", "1/2/27"}), 2, "ambiguous"));
  EXPECT_TRUE(Exited(Cipherfs({"restore", vault_, "d", "--at", "2h", "--snapshot", "s"}), 2));
}

TEST_P(HistoryCommandsTest, ManagesSnapshots) {
  Put("f", "before");
  EXPECT_EQ(Cipherfs({"snapshot", "create", vault_, "a\x1b b"}).out, "a\\x1b b\n");
  EXPECT_TRUE(Exited(Cipherfs({"snapshot", "create", vault_, "a\x1b b"}), 1, "exists"));
  EXPECT_TRUE(Exited(Cipherfs({"snapshot", "create", vault_, ".."}), 2));
  Put("f", "after");
  EXPECT_TRUE(
      Succeeded(Cipherfs({"restore", vault_, ".", "--snapshot", "a\x1b b", "--to", "old"})));
  EXPECT_EQ(Get("old/f"), "before");
  EXPECT_EQ(Query({"snapshot", "list", vault_}).at("entries").at(0).at("name"), "a\x1b b");
  EXPECT_TRUE(Succeeded(Cipherfs({"snapshot", "delete", vault_, "a\x1b b"})));
  EXPECT_TRUE(Exited(Cipherfs({"snapshot", "delete", vault_, "a\x1b b"}), 4));
  EXPECT_TRUE(Exited(Cipherfs({"snapshot", "remove", vault_, "s"}), 2));
}

TEST_P(HistoryCommandsTest, RetiringAndCollectingGiveSpaceBack) {
  for (const char letter : {'a', 'b', 'c'}) Put("f", std::string(100'000, letter));
  EXPECT_GT(Query({"status", vault_}).at("history_bytes"), 200'000);
  EXPECT_TRUE(Exited(Cipherfs({"retire", vault_}), 2, "no standing policy"));
  EXPECT_TRUE(Exited(Cipherfs({"retire", vault_, "--keep-last", "-1"}), 2));
  for (const char* span : {"6m", "36M", "1y6m"}) {
    EXPECT_TRUE(Exited(Cipherfs({"retire", vault_, "--keep-within", span}), 2, "months"));
  }
  const Json plan = Query({"retire", vault_, "--keep-last", "1", "--dry-run", "--save"});
  EXPECT_EQ(plan.at("entries").at(0).at("key"), "f");
  EXPECT_EQ(plan.at("versions"), 2);
  EXPECT_EQ(Query({"status", vault_}).at("reclaimable_bytes"), 0);
  EXPECT_EQ(Query({"status", vault_}).at("retention"), nullptr);

  EXPECT_EQ(Query({"retire", vault_, "--keep-last", "1"}).at("versions"), 2);
  const Json status = Query({"status", vault_});
  EXPECT_EQ(status.at("history_bytes"), 0);
  EXPECT_GT(status.at("reclaimable_bytes"), 200'000);
  EXPECT_EQ(Query({"gc", vault_}).at("freed_bytes"), status.at("reclaimable_bytes"));
  EXPECT_EQ(Get("f"), std::string(100'000, 'c'));
}

TEST_P(HistoryCommandsTest, PurgeTakesThePasswordEvenThroughAMount) {
  Put("secret", "text");
  EXPECT_TRUE(Exited(WithoutPassword({"purge", vault_, "secret"}), 2));
  EXPECT_TRUE(Exited(
      WithoutPassword({"purge", vault_, "secret", "--password-file", MakeFile("wrong", "wrong")}),
      12));
  EXPECT_EQ(Get("secret"), "text");
  EXPECT_EQ(Query({"purge", vault_, "secret"}).at("versions"), 1);
  EXPECT_TRUE(Exited(Cipherfs({"history", vault_, "secret"}), 4));
  EXPECT_EQ(Query({"status", vault_}).at("stored_bytes"), 0);
}

TEST_P(HistoryCommandsTest, ADaemonAppliesTheStandingPolicy) {
  EXPECT_TRUE(Succeeded(Cipherfs({"retire", vault_, "--keep-last", "2", "--save"})));
  EXPECT_EQ(Query({"status", vault_}).at("retention"), "--keep-last 2");
  for (const char* text : {"1", "2", "3", "4"}) Put("f", text);
  if (!GetParam()) Mount();
  EXPECT_TRUE(
      Eventually([&] { return Query({"history", vault_, "f"}).at("entries").size() == 2; }));
  EXPECT_TRUE(Succeeded(Cipherfs({"retire", vault_, "--save"})));
  EXPECT_EQ(Query({"status", vault_}).at("retention"), nullptr);
}

using OlderVaultTest = VaultFixture;

// Made before the index had rows for history: "notes" saved three times, the last by a rename over
// it, and "gone" deleted.
TEST_F(OlderVaultTest, GainsItsWholeHistory) {
  ASSERT_TRUE(Succeeded(
      Shell(R"(rm -r "$VAULT" && mkdir "$VAULT" && tar -C "$VAULT" -xf )" CIPHERFS_MOUNTED_TESTS
            "/before-history.tar")));
  Mount();
  EXPECT_EQ(Shell(R"(cat "$MOUNT"/.cipherfs/history/notes/*)").out, "1\n2\n3\n");
  EXPECT_TRUE(Succeeded(Cipherfs({"gc", vault_})));
  EXPECT_TRUE(Succeeded(Cipherfs({"restore", vault_, "gone"})));
  EXPECT_EQ(ReadWholeFile(InMount("gone")), "gone\n");
  EXPECT_TRUE(Succeeded(Cipherfs({"check", vault_, "--read-data"})));
}

}  // namespace
}  // namespace cipherfs
