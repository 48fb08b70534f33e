// Store URLs and credentials, as people type and save them.

#include <filesystem>

#include "storage/stores/open_store.h"
#include "storage/stores/s3_credentials.h"
#include "storage/stores/store_url.h"
#include "tests/storage/stores/store_checks.h"
#include "tests/support/files.h"
#include "tests/support/loopback.h"
#include "tests/support/scratch_directory.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;
using Pairs = std::map<std::string, std::string>;

StatusOr<StoreUrl> Typed(std::string_view text, std::string_view endpoint = "",
                         std::string_view region = "") {
  SimulatedDisk disk(1);
  return StoreUrl::FromUser(text, endpoint, region, disk);
}

// The canonical text, which must lead back to the same URL.
std::string TextOf(const StatusOr<StoreUrl>& url) {
  if (!url.ok()) return url.status().ToString();
  EXPECT_TRUE(StoreUrl::FromText(url->ToText()) == url) << url->ToText();
  EXPECT_TRUE(Typed(url->ToText()) == url) << url->ToText();
  return url->ToText();
}

TEST(StoreUrlTest, SpellingsOfOnePlaceHaveOneText) {
  for (const auto& [typed, text] : Pairs{
           {"/a/directory", "/a/directory"},
           {"//a//b/./c/..//", "/a/b"},
           {"///", "/"},
           {"relative/", "/relative"},
           {"./a:b", "/a:b"},
           {"/50%20 off?x=1", "/50%20 off?x=1"},
           {"/two\nlines %41", "file:///two%0Alines%20%2541"},
           {"file:///My%20Vault/100%/", "/My Vault/100%"},
           {"FILE://localhost/a", "/a"},
           {"s3://bucket/", "s3://bucket"},
           {"S3://bucket//?region=r", "s3://bucket?region=r"},
           {"s3://bucket/a/?endpoint=HTTP://host/", "s3://bucket/a?endpoint=http://host"},
           {"./~/a/", "/~/a"},
           {"S3://bucket//a//b/", "s3://bucket/a/b"},
           {"s3://bucket/why? 50%20 #1 a@b", "s3://bucket/why? 50%20 #1 a@b"},
           {"s3://bucket/a?region=r&endpoint=host", "s3://bucket/a?endpoint=https://host&region=r"},
       }) {
    EXPECT_EQ(TextOf(Typed(typed)), text);
  }
}

TEST(StoreUrlTest, EndpointsAreNormalised) {
  for (const auto& [typed, endpoint] : Pairs{{"s3.example.com", "https://s3.example.com"},
                                             {"localhost:9000", "https://localhost:9000"},
                                             {" HTTP://Host:9000/ ", "http://host:9000"},
                                             {"https://host:443//", "https://host"},
                                             {"http://[::1]:9000", "http://[::1]:9000"}}) {
    EXPECT_EQ(TextOf(Typed("s3://b", typed, " r\n")), "s3://b?endpoint=" + endpoint + "&region=r");
  }
}

TEST(StoreUrlTest, RefusalsSayWhatToType) {
  for (const auto& [typed, words] : Pairs{
           {"", "empty"},
           {"file:///a%00b", "NUL"},
           {"~/store", "$HOME"},
           {"file://relative", "file:///a/directory"},
           {"https://host/bucket", "--endpoint"},
           {"user@host:store", "s3://BUCKET"},
           {"s3:bucket", "s3://BUCKET"},
           {"s3://", "s3://BUCKET"},
           {"s3://../a", "s3://BUCKET"},
           {"s3://host:9000/bucket", "--endpoint"},
           {"s3://bucket/a/../b", "'..'"},
           {"s3://bucket/a\r\n", "control"},
           {"s3://bucket/" + std::string(769, 'a'), "at most"},
           {"s3://bucket?regoin=r", "only the options"},
           {"s3://bucket?region=a/b", "eu-west-1"},
           {"s3://bucket?region=a&region=b", "two different regions"},
           {"s3://bucket?endpoint=ftp://host", "https://HOST"},
           {"s3://bucket?endpoint=host:port", "https://HOST"},
           {"s3://bucket?endpoint=ho st", "https://HOST"},
           {"s3://bucket?endpoint=host/bucket", "the bucket goes in"},
       }) {
    EXPECT_TRUE(Fails(Typed(typed).status(), Failure::kBadInput, words)) << typed;
  }
  EXPECT_TRUE(Fails(Typed("bucket", "host").status(), Failure::kBadInput, "only with"));
  EXPECT_TRUE(Fails(StoreUrl::FromText("relative").status(), Failure::kBadInput, "not absolute"));
}

TEST(StoreUrlTest, CredentialsInAnAddressAreRefusedUnquoted) {
  for (const auto& url : {Typed("s3://key:hush/hush@bucket"), Typed("s3://b", "key:hush@host")}) {
    EXPECT_TRUE(Fails(url.status(), Failure::kBadInput, "AWS_SECRET_ACCESS_KEY"));
    EXPECT_EQ(MessageOf(url.status()).find("hush"), std::string_view::npos);
  }
}

TEST(StoreUrlTest, LinksAreResolvedOnlyInWhatAUserTyped) {
  const ScratchDirectory scratch;
  fs::create_directories(scratch / "real/deep");
  fs::create_symlink("real/deep", scratch / "link");
  EXPECT_EQ(TextOf(StoreUrl::FromUser(scratch / "link//")), scratch / "real/deep");
  EXPECT_EQ(TextOf(StoreUrl::FromUser(scratch / "link/new/")), scratch / "real/deep/new");
  EXPECT_EQ(TextOf(StoreUrl::FromUser(scratch / "link/../new")), scratch / "real/new");
  EXPECT_EQ(TextOf(StoreUrl::FromText(scratch / "link/new")), scratch / "link/new");
}

class CredentialsTest : public testing::Test {
 protected:
  CredentialsTest() { fs::create_directory(home_ / ".aws"); }

  void Save(std::string_view text) const { WriteWholeFile(home_ / ".aws/credentials", text); }
  StatusOr<S3Credentials> Load(Pairs variables = {}) const {
    variables["HOME"] = home_.path();
    return LoadS3Credentials([&](const char* name) { return variables[name]; });
  }
  std::string Loaded(const Pairs& variables = {}) const {
    const StatusOr<S3Credentials> found = Load(variables);
    if (!found.ok()) return found.status().ToString();
    return found->access_key_id + "|" + found->secret_access_key + "|" + found->session_token;
  }

  const ScratchDirectory home_;
};

TEST_F(CredentialsTest, VariablesComeBeforeTheFile) {
  Save("[default]\naws_access_key_id=file\naws_secret_access_key=secret\n");
  EXPECT_EQ(Loaded({{"AWS_ACCESS_KEY_ID", "id\r"},
                    {"AWS_SECRET_ACCESS_KEY", "a/b+c\r"},
                    {"AWS_SESSION_TOKEN", "token"}}),
            "id|a/b+c|token");
  EXPECT_EQ(Loaded({{"AWS_SESSION_TOKEN", "left over"}}), "file|secret|");
  EXPECT_TRUE(IsUnreachable(Load({{"AWS_ACCESS_KEY_ID", "id"}}).status(), "need both"));
}

TEST_F(CredentialsTest, ReadsTheFileAsEditorsSaveIt) {
  Save(
      "\xEF\xBB\xBF[ default ] # home\r\n; comment\r\n\r\n"
      "  AWS_ACCESS_KEY_ID\t=  id  ; mine\r\n"
      "#aws_access_key_id = old\r\n"
      "aws_secret_access_key = a#b;c==\r\n"
      "[profile work]\n"
      "region = eu-west-1\naws_access_key_id: \"work\"\naws_secret_access_key='s'\n"
      "aws_session_token=t=");
  EXPECT_EQ(Loaded(), "id|a#b;c==|");
  EXPECT_EQ(Loaded({{"AWS_PROFILE", "work"}}), "work|s|t=");
}

TEST_F(CredentialsTest, TheFileMayBeElsewhereAndBehindALink) {
  WriteWholeFile(home_ / "real", "[default]\naws_access_key_id=a\naws_secret_access_key=b\n");
  fs::create_symlink("real", home_ / "link");
  EXPECT_EQ(Loaded({{"AWS_SHARED_CREDENTIALS_FILE", "~/link"}}), "a|b|");
}

TEST_F(CredentialsTest, FailuresSayWhatIsMissing) {
  EXPECT_TRUE(IsUnreachable(Load().status(), "set AWS_ACCESS_KEY_ID"));
  EXPECT_TRUE(
      IsUnreachable(Load({{"AWS_SHARED_CREDENTIALS_FILE", "/dev/zero"}}).status(), "large"));
  for (const auto& [text, words] : Pairs{
           {"[work]\naws_secret_access_key=hush", "no profile [default]"},
           {"[default]\naws_secret_access_key=hush", "needs both"},
           {"[default]\naws_access_key_id=hush hush\naws_secret_access_key=hush", "holds a space"},
           {std::string("\xFF\xFE[\0", 4), "UTF-16"},
       }) {
    Save(text);
    EXPECT_TRUE(IsUnreachable(Load().status(), words));
    EXPECT_EQ(Loaded().find("hush"), std::string::npos);
  }
}

TEST_F(CredentialsTest, AStoreSaysWhyTheyCouldNotBeLoaded) {
  Save("[default]\naws_access_key_id=id\n");
  const LoopbackSocket unused = LoopbackSocket::Bind();
  ASSERT_OK_AND_ASSIGN(const StoreUrl url, Typed("s3://bucket", LoopbackEndpoint(unused.port())));
  ExpectEveryCallUnreachable(*OpenStore(url, {.credentials = Load()}),
                             ".aws/credentials: its profile [default] needs both");
}

}  // namespace
}  // namespace cipherfs
