#include "vault/members/armour.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "storage/crypto/sha256.h"

namespace cipherfs {
namespace {

constexpr size_t kArmourChecksumBytes = 8;
constexpr size_t kLineLength = 64;

struct Wording {
  absl::string_view noun;
  absl::string_view with_article;
  absl::string_view source;
};

Wording WordingOf(ArmourKind kind) {
  if (kind == ArmourKind::kRequest) return {"request", "a request", "'cipherfs join'"};
  return {"invitation", "an invitation", "'cipherfs member invite'"};
}

std::string Marker(absl::string_view edge, ArmourKind kind) {
  return absl::StrCat("-----", edge, " CIPHERFS ", absl::AsciiStrToUpper(WordingOf(kind).noun),
                      "-----\n");
}

std::string Checksum(std::string_view bytes) {
  return std::string(Sha256::Of(bytes).view().substr(0, kArmourChecksumBytes));
}

// What is left of `text` whichever way it was wrapped, quoted or encoded.
std::string Essence(std::string_view text) {
  std::string essence;
  std::ranges::copy_if(text, std::back_inserter(essence), [](char letter) {
    return absl::ascii_isgraph(static_cast<unsigned char>(letter)) && letter != '-' &&
           letter != '>';
  });
  return essence;
}

Status Refuse(ArmourKind kind, absl::string_view cause) {
  return Fail(Failure::kBadInput,
              absl::StrCat("the ", WordingOf(kind).noun, " ", cause, "; copy again all that ",
                           WordingOf(kind).source, " printed"));
}

Status ExplainAbsence(ArmourKind kind, std::string_view essence) {
  if (essence.contains(Essence(Marker("END", kind)))) {
    return Refuse(kind, "lacks its BEGIN line");
  }
  const ArmourKind other =
      kind == ArmourKind::kRequest ? ArmourKind::kInvitation : ArmourKind::kRequest;
  const Wording wanted = WordingOf(kind);
  const std::string what =
      essence.contains(Essence(Marker("BEGIN", other)))
          ? absl::StrCat("this is ", WordingOf(other).with_article, ", not ", wanted.with_article)
          : absl::StrCat("this text holds no ", wanted.noun);
  return Fail(Failure::kBadInput, absl::StrCat(what, "; use what ", wanted.source, " printed"));
}

StatusOr<std::string> Decode(ArmourKind kind, std::string_view body) {
  for (const char letter : body) {
    if (!absl::ascii_isalnum(static_cast<unsigned char>(letter)) && letter != '+' &&
        letter != '/') {
      return Refuse(kind, absl::StrCat("has a stray '", absl::string_view(&letter, 1), "' in it"));
    }
  }
  std::string bytes;
  if (absl::Base64Unescape(ToAbsl(body), &bytes) && bytes.size() >= kArmourChecksumBytes) {
    const std::string checksum = bytes.substr(bytes.size() - kArmourChecksumBytes);
    bytes.resize(bytes.size() - kArmourChecksumBytes);
    if (bytes.size() > kMaxArmouredBytes) return Refuse(kind, "is too long");
    if (checksum == Checksum(bytes)) return bytes;
  }
  return Refuse(kind, "fails its checksum, so part of it is missing or changed");
}

}  // namespace

std::string Armour(ArmourKind kind, std::string_view bytes) {
  std::string body = absl::Base64Escape(absl::StrCat(ToAbsl(bytes), Checksum(bytes)));
  std::erase(body, '=');
  std::string text = Marker("BEGIN", kind);
  for (size_t at = 0; at < body.size(); at += kLineLength) {
    text.append(body, at, kLineLength).push_back('\n');
  }
  return text + Marker("END", kind);
}

StatusOr<std::string> Unarmour(ArmourKind kind, std::string_view text) {
  if (text.size() > kMaxArmourTextBytes) {
    return Refuse(kind, absl::StrCat("is in a text of over ", kMaxArmourTextBytes / kMiB, " MiB"));
  }
  const std::string essence = Essence(text);
  const std::string begin = Essence(Marker("BEGIN", kind));
  const std::string end = Essence(Marker("END", kind));
  std::optional<std::string> found;
  for (size_t at = essence.find(begin); at != std::string::npos; at = essence.find(begin, at)) {
    const size_t start = at + begin.size();
    at = essence.find(end, start);
    if (at == std::string::npos) return Refuse(kind, "is cut short: it lacks its END line");
    CFS_ASSIGN_OR_RETURN(std::string bytes,
                         Decode(kind, std::string_view(essence).substr(start, at - start)));
    if (found && *found != bytes) {
      return Fail(Failure::kBadInput, absl::StrCat("this text holds more than one ",
                                                   WordingOf(kind).noun, "; keep only one"));
    }
    found = std::move(bytes);
  }
  if (!found) return ExplainAbsence(kind, essence);
  return *std::move(found);
}

}  // namespace cipherfs
