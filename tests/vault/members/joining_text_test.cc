#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "tests/support/status_checks.h"
#include "tests/vault/members/founded_vault.h"
#include "vault/keys/envelope.h"
#include "vault/members/armour.h"
#include "vault/members/joining.h"

namespace cipherfs {
namespace {

using testing::HasSubstr;

std::string Replace(const std::string& text, const char* from, const char* to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

std::string Rewrap(const std::string& text, size_t width) {
  const std::string line = Replace(text, "\n", " ");
  std::string wrapped;
  for (size_t at = 0; at < line.size(); at += width) wrapped.append(line, at, width) += '\n';
  return wrapped;
}

std::string Utf16(const std::string& text) {
  std::string wide = "\xFF\xFE";
  for (const char letter : text) wide.append({letter, '\0'});
  return wide;
}

std::vector<std::string> MailedForms(const std::string& text) {
  const auto quote = [](const std::string& lines) { return "> " + Replace(lines, "\n", "\n> "); };
  return {text,
          Replace(text, "\n", "\r\n"),
          Replace(text, "\n", "\r"),
          Replace(text, "\n", ""),
          Replace(text, "\n", " \n\n\t    "),
          Replace(text, " ", "\u00a0"),
          Replace(text, "--", "\u2014"),
          "\xEF\xBB\xBF" + text,
          Utf16(text),
          quote(quote(Rewrap(text, 11))),
          "Gr\xFC\xDF dich! Here: (see below)\n\n" + text + "-- \nSent from my phone <a@b.example>",
          text + "You wrote:\n" + quote(text)};
}

class JoiningTextTest : public testing::Test {
 protected:
  static auto IsRefusedFor(const char* cause) {
    return testing::AllOf(testing::ResultOf(FailureOf, Failure::kBadInput),
                          testing::ResultOf(MessageOf, HasSubstr(cause)));
  }
  static Status Verdict(const std::string& text) { return JoinRequest::Parse(text).status(); }

  FoundedVault vault_{1};
  const Invitation invitation_{vault_.founding.objects.at(vault_.founding.vault_id),
                               {"s3://bucket/prefix", std::string("\0\xFF", 2)}};
  const std::string invitation_text_ = invitation_.Text().value();
  const Identity phone_{vault_.random.NewKey()};
  JoinRequest request_{vault_.founding.vault_id, phone_.public_keys(), "Zo\u00eb's phone"};
  const std::string request_text_ = request_.Sign(phone_.signing).text;
};

TEST_F(JoiningTextTest, BothSurviveMailProgramsAndEditors) {
  for (const std::string& text : MailedForms(invitation_text_)) {
    SCOPED_TRACE(text);
    ASSERT_OK_AND_ASSIGN(const Invitation invitation, Invitation::Parse(text));
    EXPECT_EQ(invitation.vault_id(), vault_.founding.vault_id);
    EXPECT_EQ(invitation.stores, invitation_.stores);
  }
  for (const std::string& text : MailedForms(request_text_ + invitation_text_)) {
    SCOPED_TRACE(text);
    ASSERT_OK_AND_ASSIGN(const JoinRequest request, JoinRequest::Parse(text));
    EXPECT_EQ(request.name, request_.name);
    EXPECT_EQ(request.Fingerprint(), request_.Fingerprint());
  }
}

TEST_F(JoiningTextTest, ARefusalNamesItsCause) {
  const std::string& text = request_text_;
  const size_t body = text.find('\n') + 1;
  EXPECT_THAT(Invitation::Parse(text).status(),
              IsRefusedFor("this is a request, not an invitation"));
  EXPECT_THAT(Verdict(invitation_text_), IsRefusedFor("this is an invitation, not a request"));
  EXPECT_THAT(Verdict(""), IsRefusedFor("holds no request"));
  EXPECT_THAT(Verdict(text.substr(body)), IsRefusedFor("BEGIN line"));
  EXPECT_THAT(Verdict(text.substr(0, text.size() / 2)), IsRefusedFor("cut short"));
  EXPECT_THAT(Verdict(std::string(text).erase(body, 65)), IsRefusedFor("checksum"));
  EXPECT_THAT(Verdict(std::string(text).insert(body + 9, "!")), IsRefusedFor("stray '!'"));
  EXPECT_THAT(Verdict(text + std::string(kMaxArmourTextBytes, ' ')), IsRefusedFor("MiB"));
  EXPECT_THAT(Verdict(Armour(ArmourKind::kRequest, std::string(kMaxArmouredBytes + 1, 'x'))),
              IsRefusedFor("too long"));
  EXPECT_THAT(Verdict(Armour(ArmourKind::kRequest, "junk")), IsRefusedFor("malformed"));
  request_.name = "tablet";
  EXPECT_THAT(Verdict(text + request_.Sign(phone_.signing).text), IsRefusedFor("more than one"));
}

TEST_F(JoiningTextTest, NoChangedLetterGoesUnnoticed) {
  // The last letter has spare bits.
  const size_t end = request_text_.find("\n-----END") - 1;
  for (size_t i = request_text_.find('\n'); i < end; ++i) {
    std::string changed = request_text_;
    changed[i] = changed[i] == 'A' ? 'B' : 'A';
    ASSERT_THAT(Verdict(changed), IsRefusedFor("checksum")) << i;
  }
}

TEST_F(JoiningTextTest, AGoodChecksumIsNotEnough) {
  EXPECT_THAT(Verdict(request_.Sign(vault_.device.signing).text), IsRefusedFor("signature"));
  request_.name = "a/b";
  EXPECT_THAT(Verdict(request_.Sign(phone_.signing).text), IsRefusedFor("slash"));

  Invitation forged = invitation_;
  forged.first_record.back() ^= 1;
  EXPECT_THAT(Invitation::Parse(*forged.Text()).status(), IsRefusedFor("names no vault"));

  std::string newer = *Unarmour(ArmourKind::kRequest, request_text_);
  ++newer[kPreambleBytes - 1];
  EXPECT_THAT(MessageOf(Verdict(Armour(ArmourKind::kRequest, newer))), HasSubstr("upgrade"));
}

TEST_F(JoiningTextTest, TheLargestInvitationCanBeRead) {
  Invitation large = invitation_;
  large.stores.assign(Invitation::kMaxStores, std::string(Invitation::kMaxAddressBytes, 'x'));
  EXPECT_EQ(Invitation::Parse(large.Text().value()).value().stores, large.stores);
  large.stores.back() += 'x';
  EXPECT_THAT(large.Text().status(), IsRefusedFor("at most"));
  large.stores.assign(Invitation::kMaxStores + 1, "x");
  EXPECT_THAT(large.Text().status(), IsRefusedFor("at most"));
}

TEST_F(JoiningTextTest, TheFingerprintCoversTheVaultAndBothKeys) {
  EXPECT_THAT(request_.Fingerprint(), testing::MatchesRegex("[0-9]{5}( [0-9]{5}){5}"));
  std::array<JoinRequest, 3> others = {request_, request_, request_};
  others[0].vault_id.bytes[0] ^= 1;
  others[1].device.signing.bytes[0] ^= 1;
  others[2].device.agreement.bytes[0] ^= 1;
  for (const JoinRequest& other : others) EXPECT_NE(other.Fingerprint(), request_.Fingerprint());
}

}  // namespace
}  // namespace cipherfs
