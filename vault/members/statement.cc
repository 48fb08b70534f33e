#include "vault/members/statement.h"

#include <absl/strings/str_cat.h>

#include "vault/keys/envelope.h"

namespace cipherfs {

StatusOr<std::string> Statement::Sign(std::string_view topic, std::string_view message,
                                      const Membership& membership, const Identity& self) {
  CFS_RETURN_IF_ERROR(membership.RequireRole(Role::kReader, "sign anything"));
  std::string bytes = Preamble(kMagic);
  bytes += membership.vault_id().view();
  bytes += membership.own()->grant.view();
  bytes += Sha256::Of(topic).view();
  bytes += message;
  if (bytes.size() + Signature::kSize > kMaxBytes) {
    return Fail(Failure::kBadInput,
                absl::StrCat("a statement cannot hold ", message.size(), " bytes"));
  }
  AppendSignature(self.signing, bytes);
  return bytes;
}

StatusOr<Statement> Statement::Open(std::string_view topic, std::string_view bytes,
                                    const Membership& membership) {
  if (bytes.size() > kMaxBytes) return Damage("it is too long");
  CFS_ASSIGN_OR_RETURN(std::string_view body, BodyOf(bytes, kMagic, Signature::kSize));
  Digest vault_id;
  Digest author;
  Digest topic_hash;
  for (Digest* field : {&vault_id, &author, &topic_hash}) {
    if (!ReadField(body.substr(0, Digest::kSize), *field)) return Damage("it is cut short");
    body.remove_prefix(Digest::kSize);
  }
  if (vault_id != membership.vault_id()) {
    return Fail(Failure::kNotPermitted, "it is another vault's");
  }
  if (topic_hash != Sha256::Of(topic)) return Damage("it is about something else");
  CFS_RETURN_IF_ERROR(membership.CheckSigned(bytes, author, Role::kReader));
  return Statement{.author = author, .message = std::string(body)};
}

std::optional<Digest> Statement::ClaimedAuthor(std::string_view bytes) {
  constexpr size_t kOffset = kPreambleBytes + Digest::kSize;
  return bytes.size() < kOffset ? std::nullopt : Digest::From(bytes.substr(kOffset, Digest::kSize));
}

}  // namespace cipherfs
