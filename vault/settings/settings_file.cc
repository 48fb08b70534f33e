#include "vault/settings/settings_file.h"

#include <absl/strings/str_cat.h>

#include "storage/crypto/aead.h"
#include "storage/crypto/kdf.h"
#include "vault/keys/envelope.h"
#include "vault/parse_message.h"
#include "vault/settings/settings_file.pb.h"

namespace cipherfs {
namespace {

constexpr size_t kClearBytes = kPreambleBytes + kSaltBytes;

Aead SettingsCipher(const SecretKey& local_key, std::string_view clear) {
  return Aead(DeriveKey(local_key, clear.substr(kPreambleBytes), "cipherfs settings"));
}

}  // namespace

StatusOr<SettingsFile> SettingsFile::Open(std::string_view bytes, const SecretKey& local_key) {
  if (bytes.size() > kMaxBytes) return Damage("it is too long");
  CFS_ASSIGN_OR_RETURN(const std::string_view body, BodyOf(bytes, kMagic, Aead::kTagBytes));
  if (body.size() < kSaltBytes) return Damage("it is cut short");
  const std::string_view clear = bytes.substr(0, kClearBytes);
  std::string plaintext(body.size() - kSaltBytes, '\0');
  if (!SettingsCipher(local_key, clear)
           .Open({}, clear, bytes.substr(kClearBytes), plaintext.data())) {
    return Damage("it is damaged, or is another device's");
  }
  pb::SettingsFile message;
  if (!ParseMessage(plaintext, message)) return Damage("it is malformed");
  SettingsFile file{.generation = message.generation()};
  for (const auto& entry : message.entries()) file.values[entry.name()] = entry.value();
  return file;
}

StatusOr<std::string> SettingsFile::Seal(const SecretKey& local_key, Random& random) const {
  pb::SettingsFile message;
  message.set_generation(generation);
  for (const auto& [name, value] : values) {
    pb::SettingsFile::Entry& entry = *message.add_entries();
    entry.set_name(name);
    entry.set_value(value);
  }
  const size_t size = kClearBytes + message.ByteSizeLong() + Aead::kTagBytes;
  if (size > kMaxBytes) {
    return Fail(Failure::kBadInput,
                absl::StrCat("the settings would take more than ", kMaxBytes / kKiB, " KiB"));
  }
  const std::string clear = Preamble(kMagic) + random.NewSalt();
  std::string bytes = clear;
  bytes.resize(size);
  SettingsCipher(local_key, clear)
      .Seal({}, clear, message.SerializeAsString(), &bytes[kClearBytes]);
  return bytes;
}

}  // namespace cipherfs
