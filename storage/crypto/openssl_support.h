#pragma once

#include <openssl/evp.h>

#include <memory>
#include <string_view>

// For the .cc files that call OpenSSL. No header includes it.

namespace cipherfs {

[[noreturn]] void AbortOnOpenSslFailure(std::string_view action);

// For calls that no input can make fail: only exhausted memory or a broken installation does, and
// going on could store something unprotected.
inline void RequireOpenSsl(bool succeeded, std::string_view action) {
  if (!succeeded) AbortOnOpenSslFailure(action);
}

inline const unsigned char* Unsigned(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}
inline unsigned char* Unsigned(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }

template <class T>
using OpenSslPointer = std::unique_ptr<T, void (*)(T*)>;

// `type` is EVP_PKEY_ED25519 or EVP_PKEY_X25519, for which any 32 bytes load.
OpenSslPointer<EVP_PKEY> LoadPrivateKey(int type, std::string_view bytes);
OpenSslPointer<EVP_PKEY> LoadPublicKey(int type, std::string_view bytes);

template <class PublicKey>
PublicKey PublicHalfOf(const EVP_PKEY& key) {
  PublicKey result;
  size_t size = PublicKey::kSize;
  RequireOpenSsl(EVP_PKEY_get_raw_public_key(&key, Unsigned(result.bytes.data()), &size) == 1,
                 "export a public key");
  return result;
}

}  // namespace cipherfs
