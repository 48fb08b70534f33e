#include "vault/keys/envelope.h"

#include <absl/strings/str_cat.h>

namespace cipherfs {

std::string Preamble(std::string_view magic) {
  std::string preamble(magic);
  AppendBigEndian(kFormatVersion, preamble);
  return preamble;
}

std::optional<uint32_t> FormatVersionOf(std::string_view bytes, std::string_view magic) {
  if (bytes.size() < kPreambleBytes || !bytes.starts_with(magic)) return std::nullopt;
  return LoadBigEndian<uint32_t>(&bytes[magic.size()]);
}

StatusOr<std::string_view> BodyOf(std::string_view bytes, std::string_view magic,
                                  size_t trailer_bytes) {
  const uint32_t version = FormatVersionOf(bytes, magic).value_or(0);
  if (version > kFormatVersion) return NewerFormat(version);
  if (version != kFormatVersion) return Damage("it does not start as such a file does");
  if (bytes.size() < kPreambleBytes + trailer_bytes) return Damage("it is cut short");
  return bytes.substr(kPreambleBytes, bytes.size() - kPreambleBytes - trailer_bytes);
}

Status NewerFormat(uint32_t version) {
  return Fail(Failure::kOther,
              absl::StrCat("it has the newer format ", version, ", and this program reads format ",
                           kFormatVersion, "; upgrade cipherfs"));
}

void AppendSignature(const SigningKey& key, std::string& bytes) {
  const Signature signature = key.Sign(bytes);
  bytes.append(signature.view());
}

bool EndsWithSignatureOf(const VerifyingKey& key, std::string_view bytes) {
  if (bytes.size() < Signature::kSize) return false;
  const std::string_view message = bytes.substr(0, bytes.size() - Signature::kSize);
  Signature signature;
  return ReadField(bytes.substr(message.size()), signature) && IsSignedBy(key, message, signature);
}

}  // namespace cipherfs
