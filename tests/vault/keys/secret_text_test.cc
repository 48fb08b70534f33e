#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <string>

#include "tests/support/fakes.h"
#include "tests/support/status_checks.h"
#include "vault/keys/password.h"
#include "vault/keys/recovery_key.h"

namespace cipherfs {
namespace {

using std::string_literals::operator""s;
using testing::HasSubstr;

constexpr const char* kByteOrderMark = "\xEF\xBB\xBF";

std::string Spelling(std::string_view text) {
  return std::string(Password::Parse(text).value().Reveal());
}

template <class Secret>
std::string Refusal(std::string_view text) {
  const Status status = Secret::Parse(text).status();
  EXPECT_EQ(FailureOf(status), Failure::kBadInput);
  return std::string(MessageOf(status));
}

TEST(PasswordTest, IsTheFirstLineAsAnyEditorSavesIt) {
  for (const std::string& text : {"pass"s, "pass\n"s, "pass\r\n"s, "pass\nnotes \xFF\0"s,
                                  kByteOrderMark + "pass\r\nnotes"s}) {
    EXPECT_EQ(Spelling(text), "pass");
  }
}

TEST(PasswordTest, KeepsSpacesAndCase) {
  EXPECT_EQ(Spelling(" Two\tWords \n"), " Two\tWords ");
  EXPECT_EQ(Spelling(" "), " ");
}

TEST(PasswordTest, IsNormalisedToNfcAndNoFurther) {
  EXPECT_EQ(Spelling("cafe\u0301"), "caf\u00e9");
  EXPECT_EQ(Spelling("\u1112\u1161\u11ab"), "\ud55c");
  EXPECT_EQ(Spelling("q\u0307\u0323"), "q\u0323\u0307");
  EXPECT_EQ(Spelling("\ufb01\U0001f511"), "\ufb01\U0001f511");
}

TEST(PasswordTest, RefusalsNameTheirCause) {
  EXPECT_THAT(std::string(MessageOf(Password::Parse("pass\r").status())),
              testing::HasSubstr("carriage return"));
  for (const std::string& text : {""s, "\n"s, "\r\npass"s, kByteOrderMark + "\n"s}) {
    EXPECT_THAT(Refusal<Password>(text), HasSubstr("empty"));
  }
  for (const std::string& text : {"\xFF\xFEp\0w\0"s, "\xFE\xFF\0p\0w"s, "p\0w\0\n\0"s}) {
    EXPECT_THAT(Refusal<Password>(text), HasSubstr("UTF-16"));
  }
  for (const char* text : {"caf\xE9", "\xC0\x80", "\xED\xA0\x80"}) {
    EXPECT_THAT(Refusal<Password>(text), HasSubstr("not valid UTF-8"));
  }
  EXPECT_OK(Password::Parse(std::string(Password::kMaxBytes, 'x')));
  EXPECT_THAT(Refusal<Password>(std::string(Password::kMaxBytes + 1, 'x')), HasSubstr("longer"));
}

// The key with the bytes 0 to 31. Keys on paper depend on this text never changing.
constexpr const char* kRecoveryText =
    "000G-40R4-0M30-E209-185G-R38E-1W81-24GK-2GAH-C5RR-34D1-P70X-3RFP-63ED";

TEST(RecoveryKeyTest, HasAFixedText) {
  SecretKey secret;
  for (size_t i = 0; i < SecretKey::kSize; ++i) secret.Writable()[i] = static_cast<char>(i);
  EXPECT_EQ(RecoveryKey(secret).Text().Reveal(), kRecoveryText);
}

TEST(RecoveryKeyTest, SurvivesItsText) {
  SeededRandom random(1);
  for (int i = 0; i < 20; ++i) {
    const RecoveryKey key(random.NewKey());
    ASSERT_OK_AND_ASSIGN(const RecoveryKey parsed, RecoveryKey::Parse(key.Text().Reveal()));
    EXPECT_EQ(parsed.DeriveIdentity().public_keys(), key.DeriveIdentity().public_keys());
  }
}

TEST(RecoveryKeyTest, IsReadAsPeopleAndProgramsWriteIt) {
  for (const std::string& text : {
           kRecoveryText + "\n"s,
           kByteOrderMark + "  "s + kRecoveryText + "\r\n\r\n",
           absl::AsciiStrToLower(kRecoveryText),
           absl::StrReplaceAll(kRecoveryText, {{"-", ""}}),
           absl::StrReplaceAll(kRecoveryText, {{"-", " \r\n\t"}}),
           absl::StrReplaceAll(kRecoveryText, {{"-", "\u00a0\u2013"}}),
           absl::StrReplaceAll(kRecoveryText, {{"0", "O"}, {"1", "l"}}),
       }) {
    ASSERT_OK_AND_ASSIGN(const RecoveryKey key, RecoveryKey::Parse(text));
    EXPECT_EQ(key.Text().Reveal(), kRecoveryText);
  }
}

TEST(RecoveryKeyTest, RefusalsNameTheirCause) {
  const std::string text = kRecoveryText;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '-') continue;
    std::string mistyped = text;
    mistyped[i] = text[i] == 'X' ? 'Y' : 'X';
    EXPECT_THAT(Refusal<RecoveryKey>(mistyped), HasSubstr("checksum"));
  }
  EXPECT_THAT(Refusal<RecoveryKey>(""), HasSubstr("has 0 letters"));
  EXPECT_THAT(Refusal<RecoveryKey>(text.substr(1)), HasSubstr("has 55 letters"));
  EXPECT_THAT(Refusal<RecoveryKey>(text + "A"), HasSubstr("has 57 letters"));
  EXPECT_THAT(Refusal<RecoveryKey>("ABCD-E?"), HasSubstr("in group 2"));
  EXPECT_THAT(Refusal<RecoveryKey>("\xFF\xFE" + text), HasSubstr("UTF-16"));
}

}  // namespace
}  // namespace cipherfs
