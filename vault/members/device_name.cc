#include "vault/members/device_name.h"

#include <absl/strings/str_cat.h>
#include <utf8proc.h>

#include <algorithm>
#include <optional>

#include "storage/crypto/kdf.h"
#include "vault/keys/utf8.h"

namespace cipherfs {
namespace {

Aead NameCipher(const SealedName& name, const SecretKey& epoch_key) {
  return Aead(DeriveKey(epoch_key, name.salt, "cipherfs device name"));
}

Status Refuse(std::string_view cause) {
  return Fail(Failure::kBadInput,
              absl::StrCat("the device name ", ToAbsl(cause), "; choose another"));
}

}  // namespace

Status CheckDeviceName(std::string_view name) {
  if (name.empty()) return Refuse("is empty");
  if (name.size() > kMaxDeviceNameBytes) {
    return Refuse(absl::StrCat("is longer than ", kMaxDeviceNameBytes, " bytes"));
  }
  while (!name.empty()) {
    const std::optional<int32_t> code_point = TakeCodePoint(name);
    if (!code_point) return Refuse("is not valid UTF-8");
    if (*code_point == '/' || utf8proc_category(*code_point) == UTF8PROC_CATEGORY_CC) {
      return Refuse("has a slash or a control character");
    }
  }
  return Ok();
}

StatusOr<SealedName> SealedName::Seal(std::string_view name, const SecretKey& epoch_key,
                                      Random& random) {
  CFS_RETURN_IF_ERROR(CheckDeviceName(name));
  std::string padded(name);
  padded.resize(kMaxDeviceNameBytes);
  SealedName sealed{.epoch = EpochIdOf(epoch_key), .salt = random.NewSalt()};
  NameCipher(sealed, epoch_key).Seal({}, {}, padded, sealed.ciphertext.bytes.data());
  return sealed;
}

StatusOr<std::string> SealedName::Open(const SecretKey& epoch_key) const {
  std::string name(kMaxDeviceNameBytes, '\0');
  const bool authentic = NameCipher(*this, epoch_key).Open({}, {}, ciphertext.view(), name.data());
  name.erase(std::ranges::find(name, '\0'), name.end());
  if (!authentic || !CheckDeviceName(name).ok()) return Damage("a grant's device name is damaged");
  return name;
}

}  // namespace cipherfs
