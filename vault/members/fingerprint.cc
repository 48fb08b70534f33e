#include "vault/members/fingerprint.h"

#include <absl/strings/str_cat.h>

#include <cstddef>
#include <cstdint>

namespace cipherfs {

std::string FingerprintOf(const Digest& vault_id, const PublicKeys& device) {
  // Nearly 100 bits, as whoever intercepts a request can search at leisure for keys that match.
  constexpr size_t kGroups = 6;
  constexpr uint32_t kGroupValues = 100'000;

  Sha256 hash;
  hash.Update("cipherfs fingerprint");
  hash.Update(vault_id.view());
  hash.Update(device.signing.view());
  hash.Update(device.agreement.view());
  const Digest digest = hash.Finish();
  std::string text;
  for (size_t i = 0; i < kGroups; ++i) {
    const auto word = LoadBigEndian<uint32_t>(&digest.bytes[i * sizeof(uint32_t)]);
    absl::StrAppend(&text, i == 0 ? "" : " ", absl::Dec(word % kGroupValues, absl::kZeroPad5));
  }
  return text;
}

}  // namespace cipherfs
